//! TLS on a socket whose handshake is done.
//!
//! Ciphertext is received into one buffer for the whole shard and sent straight from rustls's records, so a
//! connection between requests holds no more than rustls's few kilobytes.

use std::cell::RefCell;
use std::io::{self, BufRead, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::rc::Rc;

use bytes::{Bytes, BytesMut};
use rustls::Connection;

use super::net::{Tcp, advance};
use super::{File, yield_now};

const RECORD: usize = 16 << 10;

/// How much is encrypted or decrypted at once. It stays in the processor's cache, and takes tens of microseconds.
const STEP: usize = 128 << 10;

thread_local! {
    static CIPHERTEXT: RefCell<Box<[u8]>> = RefCell::new(vec![0; STEP].into());
}

pub(super) struct Tls {
    stream: Rc<TcpStream>,
    state: RefCell<State>,
}

struct State {
    connection: Connection,
    /// Decrypted, with no room for it yet in the reader's buffer.
    spill: BytesMut,
    ended: bool,
}

impl State {
    /// Appends to `buffer` as far as its capacity goes.
    fn decrypt(&mut self, mut ciphertext: &[u8], buffer: &mut BytesMut) -> io::Result<()> {
        loop {
            let status = self.connection.process_new_packets().map_err(io::Error::other)?;
            let (mut reader, mut left) = (self.connection.reader(), status.plaintext_bytes_to_read());
            while left > 0 {
                let record = reader.fill_buf()?;
                let (fitting, rest) = record.split_at(record.len().min(buffer.capacity() - buffer.len()));
                buffer.extend_from_slice(fitting);
                self.spill.extend_from_slice(rest);
                let count = record.len();
                reader.consume(count);
                left -= count;
            }
            self.ended |= status.peer_has_closed();
            if ciphertext.is_empty() || self.ended {
                return Ok(());
            }
            self.connection.read_tls(&mut ciphertext)?;
        }
    }
}

impl Tls {
    pub fn new(stream: Rc<TcpStream>, mut connection: Connection) -> io::Result<Self> {
        connection.set_buffer_limit(None);
        let mut state = State { connection, spill: BytesMut::new(), ended: false };
        // The first bytes may have come with the end of the handshake.
        state.decrypt(&[], &mut BytesMut::new())?;
        Ok(Self { stream, state: state.into() })
    }

    pub async fn receive(&self, tcp: &Tcp) -> io::Result<BytesMut> {
        loop {
            if let Some(decrypted) = self.take_spill() {
                return Ok(decrypted);
            }
            let ciphertext = tcp.receive().await?;
            let state = &mut *self.state.borrow_mut();
            state.ended |= ciphertext.is_empty();
            state.decrypt(&ciphertext, &mut BytesMut::new())?;
            if state.spill.is_empty() {
                self.pull(state, RECORD, &mut BytesMut::new())?;
            }
        }
    }

    /// It is empty at the end of the stream.
    fn take_spill(&self) -> Option<BytesMut> {
        let mut state = self.state.borrow_mut();
        (state.ended || !state.spill.is_empty()).then(|| std::mem::take(&mut state.spill))
    }

    pub async fn arrived(&self, tcp: &Tcp) -> io::Result<usize> {
        let (spilt, ended) = {
            let state = self.state.borrow();
            (state.spill.len(), state.ended)
        };
        if spilt > 0 || ended {
            return Ok(spilt);
        }
        // They may complete a record that rustls holds the start of.
        tcp.arrived().await.map(|count| if count == 0 { 0 } else { count + RECORD })
    }

    pub fn take_arrived(&self, buffer: &mut BytesMut) -> io::Result<()> {
        let (state, room) = (&mut *self.state.borrow_mut(), buffer.capacity() - buffer.len());
        if state.spill.is_empty() {
            // Records have a little more ciphertext than text, and are of no use until they are whole.
            return self.pull(state, room + room / 64 + 64, buffer);
        }
        buffer.extend_from_slice(&state.spill.split_to(room.min(state.spill.len())));
        if state.spill.is_empty() {
            state.spill = BytesMut::new();
        }
        Ok(())
    }

    /// Decrypts up to `limit` of the bytes that are in the socket now.
    fn pull(&self, state: &mut State, limit: usize, buffer: &mut BytesMut) -> io::Result<()> {
        CIPHERTEXT.with_borrow_mut(|ciphertext| {
            match (&*self.stream).read(&mut ciphertext[..limit.min(STEP)]) {
                Ok(count) => state.decrypt(&ciphertext[..count], buffer),
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
                Err(error) => Err(error),
            }
        })
    }

    pub async fn send(&self, tcp: &Tcp, parts: &mut Vec<Bytes>, more: bool) -> io::Result<()> {
        let mut room = STEP;
        let slices = parts.iter().map_while(|part| {
            let piece = (room > 0).then(|| &part[..part.len().min(room)])?;
            room -= piece.len();
            Some(IoSlice::new(piece))
        });
        let taken = self.state.borrow_mut().connection.writer().write_vectored(&Vec::from_iter(slices))?;
        advance(parts, taken);
        if !more || !parts.is_empty() {
            self.flush(tcp).await?;
        }
        if !parts.is_empty() {
            yield_now().await;
        }
        Ok(())
    }

    pub async fn send_file(&self, tcp: &Tcp, file: &File, position: u64, len: u64) -> io::Result<u64> {
        let bytes = file.read(position, len.min(STEP as u64) as usize).await?;
        let count = bytes.len() as u64;
        if count == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.send(tcp, &mut vec![bytes.into()], false).await?;
        yield_now().await;
        Ok(count)
    }

    async fn flush(&self, tcp: &Tcp) -> io::Result<()> {
        while self.state.borrow().connection.wants_write() {
            let written = self.state.borrow_mut().connection.write_tls(&mut &*self.stream);
            match written {
                Err(error) if error.kind() == ErrorKind::WouldBlock => tcp.writable().await?,
                written => drop(written?),
            }
        }
        Ok(())
    }
}

impl Drop for Tls {
    fn drop(&mut self) {
        // A courtesy, which a full or broken socket does without.
        let connection = &mut self.state.get_mut().connection;
        connection.send_close_notify();
        drop(connection.write_tls(&mut &*self.stream));
    }
}
