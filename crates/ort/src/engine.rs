//! The one device that every session in a process shares, so that a value on it can go from one to another.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use lanefold::{Device, Error, Readback, Result};

use crate::space::Space;

pub(crate) struct Engine {
    pub device: Device,
    pub space: Space,
    /// How many times a wait has failed.
    failures: AtomicU64,
    /// How many times work has been queued, and how many of those some wait has covered.
    queued: AtomicU64,
    finished: AtomicU64,
}

thread_local! {
    /// The failures there had been when this thread's run started.
    static FAILURES_BEFORE: Cell<u64> = const { Cell::new(0) };
}

/// It is never closed, as a host may release the plug-in at exit, after the driver has gone.
pub(crate) fn engine() -> Result<&'static Engine> {
    static ENGINE: LazyLock<Result<Engine>> = LazyLock::new(|| {
        let device = Device::from_env()?;
        let [failures, queued, finished] = [0; 3].map(AtomicU64::new);
        Ok(Engine { space: Space::new(device.clone()), device, failures, queued, finished })
    });
    ENGINE.as_ref().map_err(Error::clone)
}

impl Engine {
    pub(crate) fn start_run(&self) {
        FAILURES_BEFORE.set(self.failures.load(Ordering::SeqCst));
    }

    /// Does work that may queue ops, or wait for them.
    pub(crate) fn queueing(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let done = work();
        self.queued.fetch_add(1, Ordering::SeqCst);
        done.or_else(|error| self.wait(|| self.device.sync()).and(Err(error)))
    }

    /// An index out of range fails every read until it is cleared, so it is reported once and then cleared.
    pub(crate) fn wait<T: Send + 'static>(&self, start: impl FnOnce() -> Readback<T>) -> Result<T> {
        let covered = self.queued.load(Ordering::SeqCst);
        let result = start().wait().or_else(|error| {
            self.failures.fetch_add(1, Ordering::SeqCst);
            self.device.clear_index_error().and(Err(error))
        });
        self.finished.fetch_max(covered, Ordering::SeqCst);
        result
    }

    /// The device does not say whose index was wrong, so every run that was under way fails.
    pub(crate) fn end_run(&self, waits: bool) -> Result<()> {
        if waits && self.queued.load(Ordering::SeqCst) > self.finished.load(Ordering::SeqCst) {
            self.wait(|| self.device.sync())?;
        }
        if self.failures.load(Ordering::SeqCst) != FAILURES_BEFORE.get() {
            return Err(Error::Invalid(
                "this run, or one beside it, had an index out of range or lost the device".into(),
            ));
        }
        Ok(())
    }
}
