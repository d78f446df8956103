//! Workloads are measured in rounds: all the slow preparation first, and then the timings back to back,
//! so that the GPU idles, and needs warming up, once a round and not once a row.

use anyhow::Result;
use indicatif::ProgressBar;

use super::report::{Outcome, Row};
use super::staged::{REUSE_BYTES, Staged, compile};
use super::stock::Stock;
use super::timer::Timer;
use super::workload::{Measure, Workload};

/// A round takes no more workloads once its buffers pass this size.
const ROUND_BYTES: u64 = 3 << 30;

pub(super) struct Rounds<'a> {
    pub stock: Stock,
    pub timer: &'a mut Timer,
    pub progress: &'a ProgressBar,
    pub shrink: u64,
    pub max_variants: usize,
}

impl Rounds<'_> {
    /// A row for each variant of each workload. One that fails does not stop the others.
    pub(super) fn measure(mut self, workloads: &[Workload]) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut pending = workloads.iter().peekable();
        while pending.peek().is_some() {
            let mut round = Vec::new();
            while self.stock.bytes() < ROUND_BYTES / self.shrink
                && let Some(workload) = pending.next()
            {
                self.progress.set_message(format!("preparing {}", workload.name));
                let staged = Staged::new(workload, &mut self.stock, REUSE_BYTES / self.shrink);
                round.push((workload, staged));
            }
            self.run(&round, &mut rows);
            self.stock.drop_buffers();
        }
        rows
    }

    fn run(&mut self, round: &[(&Workload, Result<Staged<'_>>)], rows: &mut Vec<Row>) {
        let mut calls = Vec::new();
        for (workload, staged) in round {
            let Ok(staged) = staged else { continue };
            calls.extend((0..self.variants(workload, staged)).map(|rank| (staged, rank)));
        }
        self.progress.set_message("compiling and checking");
        compile(&calls);
        let checks: Vec<_> = calls.iter().map(|&(staged, rank)| staged.check(rank)).collect();

        let mut checks = checks.into_iter();
        for (workload, staged) in round {
            self.progress.set_message(workload.name.clone());
            let mut add = |variant, outcome| {
                let (name, precision) = (workload.name.clone(), workload.precision());
                rows.push(Row { name, variant, precision, config: None, outcome });
            };
            match staged {
                Err(error) => add(None, Outcome::failed(error)),
                Ok(staged) => {
                    for (rank, check) in (0..self.variants(workload, staged)).zip(&mut checks) {
                        let outcome = match check.and_then(|()| staged.time(rank, self.timer)) {
                            Ok(seconds) => Outcome::timed(workload, seconds),
                            Err(error) => Outcome::failed(&error),
                        };
                        add(staged.variants.get(rank).cloned(), outcome);
                    }
                }
            }
            self.progress.inc(1);
        }
    }

    /// How many of its variants to time.
    fn variants(&self, workload: &Workload, staged: &Staged<'_>) -> usize {
        match workload.measure {
            Measure::Bandwidth | Measure::Arithmetic => {
                staged.variants.len().clamp(1, self.max_variants)
            }
            Measure::HostTime => 1,
        }
    }
}
