//! TCP through the ring.
//!
//! Every wait is an operation on the ring. Sockets are non-blocking so that the two calls which the ring does
//! worse can be made directly: taking bytes that are known to be there, and `sendfile`.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use io_uring::types::Fd;
use io_uring::{opcode, squeue};
use rustix::event::epoll;
use rustix::io::Errno;
use rustix::net::RecvFlags;

use super::file::MAX_SLICES;
use super::ring::Op;
use super::{File, inbox, yield_now};

/// `IORING_RECVSEND_POLL_FIRST`: wait for bytes without first trying a socket that was just drained.
const POLL_FIRST: u16 = 1;

/// How much of a file goes out between two turns of the shard's loop.
const SENDFILE_STEP: u64 = 1 << 20;

async fn ready(socket: &(impl AsRawFd + Clone + Unpin + 'static), events: libc::c_short) -> io::Result<()> {
    let poll = opcode::PollAdd::new(Fd(socket.as_raw_fd()), events as u32).build();
    // SAFETY: the entry names only the descriptor, which the operation owns.
    unsafe { Op::submit(poll, socket.clone()) }.await.0.result().map(drop)
}

/// The kernel takes a dead process's ring apart at leisure, and keeps open what the ring refers to. So the ring waits on
/// an epoll descriptor, which does not keep the socket open, and the port is free as soon as the process has ended.
pub struct Listener {
    socket: TcpListener,
    arrivals: Arc<OwnedFd>,
}

impl Listener {
    pub fn new(non_blocking: TcpListener) -> io::Result<Self> {
        let arrivals = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&arrivals, &non_blocking, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        Ok(Self { socket: non_blocking, arrivals: arrivals.into() })
    }

    /// The next connection, not yet tied to a shard.
    pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        loop {
            match self.socket.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    ready(&self.arrivals, libc::POLLIN).await?
                }
                accepted => return accepted,
            }
        }
    }
}

pub(super) struct Tcp(pub Rc<TcpStream>);

/// Takes `count` bytes off the front of `parts`.
pub(super) fn advance(parts: &mut Vec<Bytes>, mut count: usize) {
    parts.retain_mut(|part| {
        let gone = count.min(part.len());
        part.advance(gone);
        count -= gone;
        !part.is_empty()
    });
}

impl Tcp {
    pub async fn writable(&self) -> io::Result<()> {
        ready(&self.0, libc::POLLOUT).await
    }

    fn fd(&self) -> Fd {
        Fd(self.0.as_raw_fd())
    }

    pub async fn receive(&self) -> io::Result<BytesMut> {
        loop {
            let receive = opcode::Recv::new(self.fd(), std::ptr::null_mut(), inbox::BUFFER_LEN as u32)
                .ioprio(POLL_FIRST)
                .buf_group(inbox::GROUP)
                .build()
                .flags(squeue::Flags::BUFFER_SELECT);
            // SAFETY: the operation owns the descriptor, and the ring owns the buffers.
            let (completion, _) = unsafe { Op::submit(receive, self.0.clone()) }.await;
            match completion.result() {
                // More connections had bytes in this turn than there are buffers. All are free again by now.
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => {}
                result => return result.map(|_| completion.received.unwrap_or_default()),
            }
        }
    }

    pub async fn arrived(&self) -> io::Result<usize> {
        let count = || rustix::io::ioctl_fionread(&*self.0).map(|count| count as usize);
        match count()? {
            0 => ready(&self.0, libc::POLLIN).await.and_then(|()| Ok(count()?)),
            count => Ok(count),
        }
    }

    pub fn take_arrived(&self, buffer: &mut BytesMut) -> io::Result<()> {
        let ((received, _), _) =
            rustix::net::recv(&*self.0, buffer.spare_capacity_mut(), RecvFlags::empty())?;
        let count = received.len();
        // SAFETY: the kernel has filled that many bytes of the spare capacity.
        unsafe { buffer.set_len(buffer.len() + count) };
        Ok(())
    }

    pub async fn hung_up(&self) {
        drop(ready(&self.0, libc::POLLRDHUP).await);
    }

    pub async fn send(&self, parts: &mut Vec<Bytes>, more: bool) -> io::Result<()> {
        let slice =
            |part: &Bytes| libc::iovec { iov_base: part.as_ptr().cast_mut().cast(), iov_len: part.len() };
        let mut slices: Vec<_> = parts.iter().take(MAX_SLICES).map(slice).collect();
        // SAFETY: all zeros is a message with no address, data or control part.
        let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
        (message.msg_iov, message.msg_iovlen) = (slices.as_mut_ptr(), slices.len() as _);
        let message = Rc::new(message);
        let flags = libc::MSG_NOSIGNAL | if more { libc::MSG_MORE } else { 0 };
        let send = opcode::SendMsg::new(self.fd(), Rc::as_ptr(&message)).flags(flags as u32).build();
        let held = (std::mem::take(parts), slices, message, self.0.clone());
        // SAFETY: the operation owns the bytes, the slices, the message and the descriptor, all on the heap.
        let (completion, held) = unsafe { Op::submit(send, held) }.await;
        *parts = held.0;
        advance(parts, completion.result()?);
        Ok(())
    }

    pub async fn send_file(&self, file: &File, position: u64, len: u64) -> io::Result<u64> {
        let len = len.min(SENDFILE_STEP);
        loop {
            file.warm(position, len).await?;
            match rustix::fs::sendfile(&*self.0, file, Some(&mut { position }), len as usize) {
                Err(Errno::AGAIN) => self.writable().await?,
                Err(error) => return Err(error.into()),
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(sent) => {
                    yield_now().await;
                    return Ok(sent as u64);
                }
            }
        }
    }
}
