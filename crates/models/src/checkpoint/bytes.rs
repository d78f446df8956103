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

    /// Starts to read `ranges` from the disk, all at once, and waits for few of them if any.
    pub(super) fn prefetch(&self, ranges: impl Iterator<Item = Range<usize>>) {
        #[cfg(unix)]
        for range in skip_cached(self, ranges) {
            self.advise(memmap2::Advice::WillNeed, range);
        }
        #[cfg(not(unix))]
        let _ = (self, ranges);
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

/// Touches `ranges` for as long as that is quick, and gives the rest.
///
/// Advice is a system call, which costs ten times a read of a cached row. `mincore` cannot tell which
/// those are, as Linux calls every page of a file cached if the caller may not write it.
#[cfg(unix)]
fn skip_cached<I: Iterator<Item = Range<usize>>>(bytes: &[u8], mut ranges: I) -> I {
    use std::time::{Duration, Instant};

    /// A little more than advice costs.
    const EACH: Duration = Duration::from_micros(2);
    /// About one read of a disk.
    const SLACK: Duration = Duration::from_micros(100);
    /// Touches overlap between looks at the clock.
    const LONGEST_RUN: u32 = 64;

    let started = Instant::now();
    for (done, range) in (1..=u32::MAX).zip(&mut ranges) {
        std::hint::black_box(bytes[range].first().copied());
        let ends_a_run = done.is_power_of_two() || done.is_multiple_of(LONGEST_RUN);
        if ends_a_run && started.elapsed() > SLACK + EACH * done {
            break;
        }
    }
    ranges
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
