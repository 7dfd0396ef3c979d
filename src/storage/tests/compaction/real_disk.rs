//! One pass on a real directory and a real shard, for what the simulated disk stands in for.

use rustix::fs::{Advice, fadvise};

use super::*;
use crate::runtime;
use crate::types::NodeId;

async fn open(disk: &HostDisk) -> Store<HostDisk> {
    let limits = Limits::new(1, 1 << 20, 1 << 30, 1 << 30, 16);
    Store::open(disk.clone(), limits, recover(disk, limits, 1, NOW).await.unwrap().remove(0)).await.unwrap()
}

/// Returns the records from before the pass.
async fn fill_and_compact(store: &Store<HostDisk>) -> Vec<Stored> {
    let (log, rolling) = (store.log(partition(0)), Rolling { bytes: 600_000, ..ROLLING });
    log.set_ceiling(Offset::MAX);
    let mut before = Vec::new();
    for (nth, codec) in (0..150).zip(Codec::ALL.into_iter().cycle()) {
        let record = |key| if key % 9 == 0 { delete(key) } else { (Some(key), Some(5000)) };
        let mut batch = keyed((0..7).map(|each| record((nth * 11 + each * each) % 400)), codec);
        stamp(&mut batch, log.end(), LeaderEpoch(1));
        before.extend(records_of(&batch));
        store.append(&log, Append { batch, rolling, now: NOW });
    }
    store.checkpoint().await.unwrap();
    let first = log.state.borrow().sealed[0].clone();
    fadvise(store.files.handle(&first).await.unwrap(), 300_000, None, Advice::DontNeed).unwrap();
    let policy = Compaction { rolling, max_lag: Some(HOUR), ..POLICY };
    store.compact(&log, &policy, PLENTY, NOW + 2 * HOUR).await.unwrap();
    before
}

#[test]
fn the_files_hold_the_last_records_after_a_pass_over_cached_and_cold_segments() {
    let folder = tempfile::tempdir().unwrap();
    let directory = DataDirectory::open(folder.path(), NodeId(1)).unwrap();
    let disk = HostDisk::new(&directory.path).unwrap();
    let shard = runtime::start("compaction".into(), None, move || async move {
        let store = open(&disk).await;
        let before = match select(pin!(fill_and_compact(&store)), pin!(store.run())).await {
            Either::Left((before, _)) => before,
            Either::Right((failure, _)) => panic!("{failure}"),
        };
        assert_eq!(open(&disk).await.log(partition(0)).damage(), None);
        before
    });
    let before = shard.unwrap().join().unwrap().unwrap();

    let files = std::fs::read_dir(folder.path().join(partition_folder(partition(0)))).unwrap();
    let files: BTreeSet<_> = files.map(|file| file.unwrap().path()).collect();
    let logs = files.iter().filter(|path| path.extension().unwrap() == "log");
    let bytes: Vec<u8> = logs.flat_map(|path| std::fs::read(path).unwrap()).collect();
    assert!(records_of(&bytes) == last_of_each_key(&before));
}
