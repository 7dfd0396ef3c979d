//! A data directory that can be read and not changed. It needs neither io_uring nor the right to write.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IoSlice, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Disk;
use crate::runtime::Pace;

/// Every change succeeds and does nothing. Every call blocks.
#[derive(Clone)]
pub struct ReadOnlyDisk(pub PathBuf);

/// A file that was to be created has no handle.
#[derive(Clone)]
pub struct Opened(Option<Rc<(File, PathBuf)>>);

fn named(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{path:?}: {error}"))
}

impl Disk for ReadOnlyDisk {
    type File = Opened;

    fn show(&self, path: &Path) -> PathBuf {
        self.0.join(path)
    }

    async fn open(&self, path: &Path) -> io::Result<Opened> {
        let path = self.show(path);
        let file = File::open(&path).map_err(named(&path))?;
        Ok(Opened(Some(Rc::new((file, path)))))
    }

    async fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let folder = self.show(folder);
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        match fs::read_dir(&folder).and_then(|entries| entries.map(name).collect()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(named(&folder)),
        }
    }

    fn size(&self, file: &Opened) -> io::Result<u64> {
        file.0.as_ref().map_or(Ok(0), |opened| Ok(opened.0.metadata()?.len()))
    }

    async fn read(&self, file: &Opened, position: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len);
        if let Some((mut file, path)) = file.0.as_deref().map(|(file, path)| (file, path)) {
            file.seek(SeekFrom::Start(position))?;
            file.take(len as u64).read_to_end(&mut bytes).map_err(named(path))?;
        }
        Ok(bytes)
    }

    async fn read_into(&self, file: &Opened, position: u64, into: &mut [u8]) -> io::Result<usize> {
        self.read(file, position, into.len()).await?.as_slice().read(into)
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(0)
    }

    async fn create(&self, _: &Path) -> io::Result<Opened> {
        Ok(Opened(None))
    }

    fn write(&self, _: &Opened, _: u64, _: &mut [IoSlice<'_>]) -> io::Result<()> {
        Ok(())
    }

    async fn truncate(&self, _: &Opened, _: u64) -> io::Result<()> {
        Ok(())
    }

    async fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Ok(())
    }

    async fn remove(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    async fn allocate(&self, _: &Opened, _: Range<u32>) -> io::Result<()> {
        Ok(())
    }

    async fn start_writeback(&self, _: &Opened, _: u32) -> io::Result<()> {
        Ok(())
    }

    async fn sync(&self, _: &Opened) -> io::Result<()> {
        Ok(())
    }

    async fn sync_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    async fn sync_everything(&self) -> io::Result<()> {
        Ok(())
    }

    async fn step(&self, _: &mut Pace) {}

    async fn offload<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        work()
    }

    async fn back_off(&self) {}
}
