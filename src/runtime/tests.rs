use std::cell::Cell;
use std::collections::HashSet;
use std::io::{IoSlice, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use bytes::Bytes;
use futures_executor::block_on;
use futures_util::future::{join, join_all};

use super::*;

fn on_shard<F: Future<Output: Send> + 'static>(main: impl FnOnce() -> F + Send + 'static) -> F::Output {
    start("test".into(), None, main).unwrap().join().unwrap().unwrap()
}

fn connected() -> (Socket, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let peer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (Socket::new(listener.accept().unwrap().0).unwrap(), peer)
}

#[test]
fn no_wakeup_between_sleeping_shards_is_lost() {
    let (there, back) = (Arc::new(Mailbox::default()), Arc::new(Mailbox::default()));
    let (inbound, outbound) = (there.clone(), back.clone());
    let echo = start("echo".into(), None, || async move {
        while let Some(number) = inbound.receive().await {
            outbound.send(number);
        }
    });
    on_shard(|| async move {
        for number in 0..5_000 {
            there.send(Some(number));
            assert_eq!(timeout(Duration::from_secs(30), back.receive()).await, Some(number));
        }
        there.send(None);
    });
    echo.unwrap().join().unwrap().unwrap();
}

#[test]
fn timers_fire_in_order_beside_a_task_that_never_rests() {
    on_shard(|| async {
        spawn(async {
            loop {
                yield_now().await;
            }
        });
        let late = timeout(Duration::from_millis(1), sleep(Duration::MAX));
        let early = timeout(Duration::MAX, sleep(Duration::from_millis(1)));
        assert_eq!(join(late, early).await, (None, Some(())));
    });
}

#[test]
fn more_connections_than_buffers_all_receive_their_own_bytes() {
    on_shard(|| async {
        let mut pairs: Vec<_> = (0..300).map(|_| connected()).collect();
        for (number, (_, peer)) in pairs.iter_mut().enumerate() {
            peer.write_all(number.to_string().as_bytes()).unwrap();
        }
        let received = join_all(pairs.iter().map(|(socket, _)| socket.receive())).await;
        for (number, bytes) in received.into_iter().enumerate() {
            assert_eq!(bytes.unwrap(), number.to_string());
        }
    });
}

#[test]
fn an_abandoned_receive_lets_the_socket_close() {
    on_shard(|| async {
        let (socket, mut peer) = connected();
        assert!(timeout(Duration::from_millis(1), socket.receive()).await.is_none());
        drop(socket);
        assert_eq!(unblock(move || peer.read(&mut [0]).unwrap()).await, 0);
    });
}

/// Gives up on a send that the kernel holds, since the socket is full. Its bytes are lent by `loans`.
async fn abandon_a_send(socket: &Socket, loans: &Loans) {
    loop {
        let mut parts = vec![loans.lend(vec![0; 1 << 20].into())];
        if timeout(Duration::from_millis(5), socket.send(&mut parts, false)).await.is_none() {
            return;
        }
    }
}

#[test]
fn the_bytes_of_an_abandoned_send_are_kept_until_the_kernel_lets_go() {
    on_shard(|| async {
        let ((socket, _peer), loans) = (connected(), Loans::new(1 << 20));
        abandon_a_send(&socket, &loans).await;
        assert_eq!(loans.left(), 0);
        while loans.left() == 0 {
            yield_now().await;
        }
    });
}

#[test]
fn a_shard_that_ends_takes_back_all_that_the_kernel_holds() {
    let loans = Arc::new(Loans::new(1 << 30));
    let lender = loans.clone();
    let mut peer = on_shard(|| async move {
        let (socket, peer) = connected();
        abandon_a_send(&socket, &lender).await;
        let mut parts = vec![lender.lend(vec![0; 64 << 20].into())];
        spawn(async move {
            let send = async { while socket.send(&mut parts, false).await.is_ok() {} };
            drop(join(socket.receive(), send).await);
        });
        sleep(Duration::from_millis(5)).await;
        assert!(lender.left() < 1 << 30);
        peer
    });
    assert_eq!(loans.left(), 1 << 30);
    std::io::copy(&mut peer, &mut std::io::sink()).expect("the socket has been closed");
}

#[test]
fn bytes_and_file_ranges_arrive_whole_through_a_full_socket() {
    on_shard(|| async {
        let folder = tempfile::tempdir().unwrap();
        let content: Vec<u8> = (0..8 << 20).map(|index: u32| (index % 251) as u8).collect();
        let file = File::open(&folder.path().join("file"), true).unwrap();
        file.write(0, &mut [IoSlice::new(&content)]).unwrap();
        file.sync().await.unwrap();
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();

        let (socket, peer) = connected();
        let reading = unblock(move || std::io::BufReader::new(peer).bytes().collect::<Result<Vec<u8>, _>>());
        let mut parts: Vec<Bytes> = content.chunks(3000).map(Bytes::copy_from_slice).collect();
        while !parts.is_empty() {
            socket.send(&mut parts, true).await.unwrap();
        }
        let mut position = 5;
        while position < 8 << 20 {
            position += socket.send_file(&file, position, (8 << 20) - position).await.unwrap();
        }
        drop(socket);
        assert!(reading.await.unwrap() == [&content[..], &content[5..]].concat());
    });
}

#[test]
fn a_spent_budget_holds_tasks_until_it_is_given_back() {
    on_shard(|| async {
        let (budget, admitted) = (Budget::new(10), Rc::new(Cell::new(false)));
        let overdraft = budget.charge(25);
        let release = async {
            yield_now().await;
            assert!(!admitted.get());
            drop(overdraft);
        };
        join(async { (budget.room().await, admitted.set(true)) }, release).await;
        assert_eq!(budget.left(), 10);
    });
}

#[test]
fn each_refusal_of_io_uring_names_its_own_cure() {
    let cure = |code, sysctl| probe::explain(&std::io::Error::from_raw_os_error(code), sysctl).help.unwrap();
    assert!(cure(libc::EPERM, true).contains("kernel.io_uring_disabled=0"));
    assert!(cure(libc::EPERM, false).contains("seccomp"));
    assert!(cure(libc::EINVAL, false).contains("Linux 6.1"));
    assert!(cure(libc::ENOMEM, false).contains("ulimit -l"));
}

#[test]
fn computing_stays_on_a_few_threads_however_many_have_waited() {
    const WAITING: usize = 20;
    let thread = || std::thread::current().id();
    let all_there = Arc::new(Barrier::new(WAITING));
    let wait = |all_there: Arc<Barrier>| unblock(move || (all_there.wait(), thread()).1);
    let waiters = block_on(join_all(std::iter::repeat_n(all_there, WAITING).map(wait)));
    let workers: HashSet<_> = block_on(join_all((0..1000).map(|_| compute(thread)))).into_iter().collect();
    assert!(workers.len() <= 2 * cpu::allowed().count().max(2));
    assert!(waiters.iter().all(|waiter| !workers.contains(waiter)));
}
