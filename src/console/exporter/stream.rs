//! A body that is written only as fast as it is read, so that a page of any length takes little memory.

use std::fmt::{self, Write};
use std::io;
use std::time::Duration;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

const CHUNK_BYTES: usize = 64 << 10;
/// A reader that takes longer for the whole body loses its connection.
const READING_TIME: Duration = Duration::from_secs(60);

pub struct Chunks {
    chunk: String,
    reader: mpsc::Sender<String>,
    deadline: Instant,
}

/// `write` runs on a thread that may block.
pub fn written_by(write: impl FnOnce(&mut Chunks) -> fmt::Result + Send + 'static) -> Body {
    let (reader, mut chunks) = mpsc::channel(2);
    let mut text = Chunks { chunk: String::new(), reader, deadline: Instant::now() + READING_TIME };
    let writing = spawn_blocking(move || write(&mut text).and_then(|()| text.flush()));
    // An error cuts the connection, so that a part is never taken for the whole.
    let end = async { writing.await?.map(|()| String::new()).map_err(io::Error::other) };
    Body::from_stream(stream::poll_fn(move |cx| chunks.poll_recv(cx)).map(Ok).chain(stream::once(end)))
}

impl Chunks {
    fn flush(&mut self) -> fmt::Result {
        let sent = timeout_at(self.deadline, self.reader.send(std::mem::take(&mut self.chunk)));
        Handle::current().block_on(sent).ok().and_then(Result::ok).ok_or(fmt::Error)
    }
}

impl Write for Chunks {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.chunk.push_str(text);
        if self.chunk.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }
}
