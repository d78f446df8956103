use std::time::{Duration, Instant};

use lanefold::{Device, Result};

use super::workload::Measure;

/// Long enough that the jitter of one wake-up is lost in it.
const BATCH: Duration = Duration::from_millis(10);

/// The fewest that have a median.
const MIN_BATCHES: u32 = 3;

/// A GPU keeps its clocks through a pause this short.
const SHORT_PAUSE: Duration = Duration::from_millis(30);

/// Calls in a batch of host timing: enough for many submits.
const HOST_CALLS: u32 = 4096;

/// How long a [`Timer`] spends on a call.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    warm_up: Duration,
    /// The warm-up for arithmetic, which takes seconds to bring a card to its power limit.
    heat_up: Duration,
    batches: u32,
}

impl Pace {
    /// An idle GPU drops its clocks, and takes about half a second of work to raise them. One at its
    /// power limit dips for a quarter of a second at a time, which the batches must outlast.
    pub(super) const STEADY: Self =
        Self { warm_up: Duration::from_millis(600), heat_up: Duration::from_secs(2), batches: 51 };

    /// For a sweep of many variants. It does not outlast a dip.
    pub(crate) const QUICK: Self =
        Self { heat_up: Self::STEADY.warm_up, batches: 7, ..Self::STEADY };

    /// For a CPU, which has no clocks to raise.
    pub(crate) const BRIEF: Self =
        Self { warm_up: Duration::ZERO, heat_up: Duration::ZERO, batches: MIN_BATCHES };
}

/// Times calls by the wall clock, as the median over batches.
pub(crate) struct Timer {
    device: Device,
    pace: Pace,
    /// When the device last ended a spell of steady work, and of which kind.
    busy_until: Option<(Instant, Measure)>,
}

impl Timer {
    pub(crate) fn new(device: &Device, pace: Pace) -> Self {
        Self { device: device.clone(), pace, busy_until: None }
    }

    /// Seconds a call, with the device never idle: each batch is queued before the last is awaited.
    pub(super) fn on_device(
        &mut self,
        measure: Measure,
        mut call: impl FnMut() -> Result<()>,
    ) -> Result<f64> {
        self.warm_up(measure, &mut call)?;
        let mut queue = |calls| (0..calls).try_for_each(|_| call()).map(|()| self.device.sync());
        let mut trial = |calls| {
            let started = Instant::now();
            queue(calls)?.wait().map(|()| started.elapsed())
        };
        let mut calls = 1_u32;
        let batch = loop {
            // The faster of two, so that one stall cannot leave the batches too short.
            let elapsed = trial(calls)?.min(trial(calls)?);
            if elapsed >= BATCH {
                break elapsed;
            }
            calls = (f64::from(calls) * 1.05 * BATCH.div_duration_f64(elapsed)).ceil() as u32;
        };
        // A call that is longer than a batch needs fewer of them to cover the same time.
        let batches = if calls > 1 {
            self.pace.batches
        } else {
            ((BATCH * self.pace.batches).div_duration_f64(batch) as u32).max(MIN_BATCHES)
        };

        let (mut running, mut ends) = (queue(calls)?, Vec::new());
        for _ in 0..=batches {
            std::mem::replace(&mut running, queue(calls)?).wait()?;
            ends.push(Instant::now());
        }
        running.wait()?;
        self.busy_until = Some((Instant::now(), measure));
        Ok(median(ends.windows(2).map(|pair| pair[1] - pair[0]).collect()) / f64::from(calls))
    }

    /// Seconds a call, from the first call until the last has been encoded and submitted.
    pub(super) fn on_host(&mut self, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
        self.warm_up(Measure::Bandwidth, &mut call)?;
        let batch = |_| {
            let started = Instant::now();
            (0..HOST_CALLS).try_for_each(|_| call())?;
            let (done, elapsed) = (self.device.sync(), started.elapsed());
            done.wait().map(|()| elapsed)
        };
        let batches = (0..self.pace.batches).map(batch).collect::<Result<_>>()?;
        Ok(median(batches) / f64::from(HOST_CALLS))
    }

    /// Seconds a call that waits for its own answer, as a user of a model does.
    pub(super) fn of_whole_runs(&mut self, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
        let mut runs = |spell: Duration, least: u32| {
            let (started, mut times) = (Instant::now(), Vec::new());
            while started.elapsed() < spell || times.len() < least as usize {
                let start = Instant::now();
                call()?;
                times.push(start.elapsed());
            }
            Result::Ok(times)
        };
        // The first call may compile.
        runs(Duration::ZERO, 1)?;
        runs(self.pace.heat_up, 0)?;
        Ok(median(runs(BATCH * self.pace.batches, MIN_BATCHES)?))
    }

    /// Raises the device's clocks, if it has idled, or lets them settle under another kind of work.
    fn warm_up(&self, measure: Measure, call: &mut impl FnMut() -> Result<()>) -> Result<()> {
        // The first call may compile, which counts as a pause.
        call()?;
        if self.busy_until.is_none_or(|(at, last)| at.elapsed() > SHORT_PAUSE || last != measure) {
            let Pace { warm_up, heat_up, .. } = self.pace;
            let spell = if measure == Measure::Arithmetic { heat_up } else { warm_up };
            // Waiting as it goes keeps slow calls from queueing far more work than is needed.
            let (started, mut running) = (Instant::now(), self.device.sync());
            while started.elapsed() < spell {
                (0..8).try_for_each(|_| call())?;
                std::mem::replace(&mut running, self.device.sync()).wait()?;
            }
            running.wait()?;
        }
        self.device.sync().wait()
    }
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}
