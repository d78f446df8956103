//! The count of a device's memory, against the most that it may hold.

use lanefold_core::{Error, Result};
use parking_lot::Mutex;

pub(crate) struct Budget {
    limit: u64,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    held: u64,
    /// Freed, but perhaps not yet back with the driver, as queued work may use it.
    draining: u64,
}

impl Budget {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, counts: Mutex::default() }
    }

    /// Counts what `create` allocates, unless that would pass the limit.
    pub(crate) fn spend<T>(&self, bytes: u64, create: impl FnOnce() -> Result<T>) -> Result<T> {
        let counts = &mut *self.counts.lock();
        if counts.held.saturating_add(counts.draining).saturating_add(bytes) > self.limit {
            return Err(Error::over_budget(bytes, self.limit));
        }
        create().inspect(|_| counts.held += bytes)
    }

    pub(crate) fn release(&self, bytes: u64) {
        let counts = &mut *self.counts.lock();
        counts.held -= bytes;
        counts.draining = counts.draining.saturating_add(bytes);
    }

    /// `finish` must wait for all the work that is queued. No two threads may be in here at once.
    pub(crate) fn drain(&self, finish: impl FnOnce() -> Result<()>) -> Result<()> {
        let freed = self.counts.lock().draining;
        finish().map(|()| self.counts.lock().draining -= freed)
    }

    pub(crate) fn held(&self) -> u64 {
        self.counts.lock().held
    }
}
