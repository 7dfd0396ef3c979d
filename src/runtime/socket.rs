//! A connection, with or without TLS.

use std::io;
use std::net::TcpStream;
use std::rc::Rc;

use bytes::{Bytes, BytesMut};

use super::File;
use super::net::Tcp;
use super::tls::Tls;

/// Dropping a receive or a send that has begun leaves the stream at an unknown place.
///
/// The futures of TLS are boxed, so that those of plain connections stay small.
pub struct Socket {
    tcp: Tcp,
    tls: Option<Box<Tls>>,
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self { tcp: Tcp(Rc::new(stream)), tls: None })
    }

    /// From now on all bytes pass through `connection`, whose handshake must be done.
    pub fn with_tls(self, connection: rustls::Connection) -> io::Result<Self> {
        Ok(Self { tls: Some(Tls::new(self.tcp.0.clone(), connection)?.into()), ..self })
    }

    /// Waits, without holding a buffer, for the first few kilobytes. They are empty at the end of the stream.
    pub async fn receive(&self) -> io::Result<BytesMut> {
        match &self.tls {
            None => self.tcp.receive().await,
            Some(tls) => Box::pin(tls.receive(&self.tcp)).await,
        }
    }

    /// Waits until bytes have arrived and says how many at most, or zero at the end of the stream.
    pub async fn arrived(&self) -> io::Result<usize> {
        match &self.tls {
            None => self.tcp.arrived().await,
            Some(tls) => Box::pin(tls.arrived(&self.tcp)).await,
        }
    }

    /// Moves bytes that have arrived into the spare capacity of `buffer`. Half a TLS record gives none.
    pub fn take_arrived(&self, buffer: &mut BytesMut) -> io::Result<()> {
        match &self.tls {
            None => self.tcp.take_arrived(buffer),
            Some(tls) => tls.take_arrived(buffer),
        }
    }

    /// Waits until the peer has closed its side, even if bytes are still unread.
    pub async fn hung_up(&self) {
        self.tcp.hung_up().await;
    }

    /// Sends as much of `parts` as the socket takes, at least a byte, and leaves the rest in it.
    /// With `more`, a last short packet waits for the bytes that follow.
    pub async fn send(&self, parts: &mut Vec<Bytes>, more: bool) -> io::Result<()> {
        match &self.tls {
            None => self.tcp.send(parts, more).await,
            Some(tls) => Box::pin(tls.send(&self.tcp, parts, more)).await,
        }
    }

    /// Sends at least a byte of a file's range, and says how many went. Without TLS none is copied.
    pub async fn send_file(&self, file: &File, position: u64, len: u64) -> io::Result<u64> {
        match &self.tls {
            None => self.tcp.send_file(file, position, len).await,
            Some(tls) => Box::pin(tls.send_file(&self.tcp, file, position, len)).await,
        }
    }
}
