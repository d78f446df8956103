use std::time::{Duration, Instant};

use lanefold::{Device, Result};

/// Long enough that the jitter of one wake-up is lost in it.
const BATCH: Duration = Duration::from_millis(10);

/// Calls in a batch of host timing: enough for many submits.
const HOST_CALLS: u32 = 4096;

/// Times a call by the wall clock, as the median over batches.
#[derive(Clone, Copy)]
pub(super) struct Timer {
    warm_up: Duration,
    batches: usize,
}

impl Timer {
    /// An idle GPU drops its clocks, and takes about half a second of work to raise them. One at its
    /// power limit dips for a quarter of a second at a time, which the batches must outlast.
    pub(super) const STEADY: Self = Self { warm_up: Duration::from_millis(600), batches: 51 };

    /// For a CPU, which has no clocks to raise.
    pub(super) const BRIEF: Self = Self { warm_up: Duration::ZERO, batches: 3 };

    pub(super) fn warm_up(self, device: &Device, call: impl Fn() -> Result<()>) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < self.warm_up {
            call()?;
        }
        device.sync().wait()
    }

    /// Seconds a call, with the device never idle: each batch is queued before the last is awaited.
    pub(super) fn on_device(self, device: &Device, call: impl Fn() -> Result<()>) -> Result<f64> {
        let queue = |calls| (0..calls).try_for_each(|_| call()).map(|()| device.sync());
        let mut calls = 1_u32;
        loop {
            let started = Instant::now();
            queue(calls)?.wait()?;
            if started.elapsed() >= BATCH {
                break;
            }
            calls *= 2;
        }

        let (mut running, mut ends) = (queue(calls)?, Vec::new());
        for _ in 0..=self.batches {
            std::mem::replace(&mut running, queue(calls)?).wait()?;
            ends.push(Instant::now());
        }
        running.wait()?;
        Ok(median(ends.windows(2).map(|pair| pair[1] - pair[0]).collect()) / f64::from(calls))
    }

    /// Seconds a call, from the first call until the last has been encoded and submitted.
    pub(super) fn on_host(self, device: &Device, call: impl Fn() -> Result<()>) -> Result<f64> {
        let batch = |_| {
            let started = Instant::now();
            (0..HOST_CALLS).try_for_each(|_| call())?;
            let (done, elapsed) = (device.sync(), started.elapsed());
            done.wait().map(|()| elapsed)
        };
        Ok(median((0..self.batches).map(batch).collect::<Result<_>>()?) / f64::from(HOST_CALLS))
    }
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}
