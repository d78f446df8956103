use std::ops::{Deref, Range};
use std::sync::Arc;

/// The contents of a file, mapped or in memory. Clones share them.
#[derive(Clone)]
pub(super) enum Bytes {
    Owned(Arc<Vec<u8>>),
    #[cfg(not(target_family = "wasm"))]
    Mapped(Arc<memmap2::Mmap>),
}

impl Bytes {
    #[cfg(not(target_family = "wasm"))]
    #[allow(unsafe_code)]
    pub(super) fn map(path: &std::path::Path) -> std::io::Result<Self> {
        // Opening a pipe would wait for its writer.
        if !path.metadata()?.is_file() {
            return Err(std::io::Error::other("is not a regular file"));
        }
        // SAFETY: sound unless the file is rewritten in place while mapped, which `Checkpoint::open`
        // forbids.
        let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(path)?) }?;
        Ok(Self::Mapped(Arc::new(map)))
    }

    /// Says that `range` has been read, so that its pages stop counting as this process's memory.
    #[allow(unsafe_code)]
    pub(super) fn release(&self, range: Range<usize>) {
        #[cfg(unix)]
        if let Self::Mapped(map) = self {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the map is shared and read-only, so a page that is dropped comes back from the
            // file unchanged. Failure only leaves the pages in place.
            let _ = unsafe { map.unchecked_advise_range(advice, range.start, range.len()) };
        }
        #[cfg(not(unix))]
        let _ = (self, range);
    }

    /// Says that `range` will be read a little here and there, so that nothing is read ahead of a fault.
    pub(super) fn expect_scattered_reads(&self, range: Range<usize>) {
        #[cfg(unix)]
        self.advise(memmap2::Advice::Random, range);
        #[cfg(not(unix))]
        let _ = (self, range);
    }

    /// Starts to read `range` from the disk, and does not wait for it.
    pub(super) fn prefetch(&self, range: Range<usize>) {
        #[cfg(unix)]
        self.advise(memmap2::Advice::WillNeed, range);
        #[cfg(not(unix))]
        let _ = (self, range);
    }

    /// Advice that fails costs only time.
    #[cfg(unix)]
    fn advise(&self, advice: memmap2::Advice, range: Range<usize>) {
        if let Self::Mapped(map) = self {
            let _ = map.advise_range(advice, range.start, range.len());
        }
    }

    /// Whether this is the stub that a clone without Git LFS leaves in place of a large file.
    pub(super) fn is_lfs_pointer(&self) -> bool {
        self.starts_with(b"version https://git-lfs")
    }
}

pub(super) const LFS_POINTER: &str = "is a Git LFS pointer, not the weights: run `git lfs pull`";

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Owned(Arc::new(bytes))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            #[cfg(not(target_family = "wasm"))]
            Self::Mapped(map) => map,
        }
    }
}
