use anyhow::{Context, Result};
use lanefold::{Device, Gpu, Tensor};
use lanefold_core::View;
use lanefold_kernels::Call;

use super::sample::Sample;
use super::stock::{Operands, Stock};
use super::timer::Timer;
use super::workload::{Measure, Workload};
use crate::parallel;

/// Traffic between two uses of a byte: about ten times the largest cache of a GPU.
pub(crate) const REUSE_BYTES: u64 = 500_000_000;

/// A call that would need more sets is so small that its launch sets the pace, and not memory.
const MAX_SETS: u64 = 2048;

/// A workload's operands on a device.
pub(crate) struct Staged<'a> {
    workload: &'a Workload,
    device: Device,
    /// Calls take these in turn, so that none finds its operands in the cache.
    sets: Vec<Operands>,
    /// Of the first set.
    samples: Vec<Sample>,
    /// The valid ones: the one in use, and then the rest, best first. The CPU has none.
    pub variants: Vec<String>,
}

impl<'a> Staged<'a> {
    /// At least `reuse_bytes` of traffic will pass between two uses of a byte.
    pub(crate) fn new(workload: &'a Workload, stock: &mut Stock, reuse_bytes: u64) -> Result<Self> {
        let count = match workload.measure {
            Measure::HostTime => 1,
            _ => reuse_bytes.div_ceil(workload.traffic).min(MAX_SETS),
        };
        let (sets, device) = (stock.sets(workload, count)?, stock.device().clone());
        let mut variants = Vec::new();
        if let Some(gpu) = device.downcast::<Gpu>() {
            let call = Call::on_views(&workload.op, &sets[0].inputs, &sets[0].outputs);
            let all = call.variants(gpu.caps())?.into_iter();
            variants.extend(all.filter(|it| it.rejection.is_none()).map(|it| it.name));
            let in_use = gpu.variant_of(&call)?;
            variants.sort_by_key(|name| *name != in_use);
        }
        Ok(Self { workload, device, samples: Sample::all(workload, &sets[0])?, sets, variants })
    }

    /// Runs the variant of this rank on the operands whose turn it is.
    pub(crate) fn run(&self, rank: usize, turn: usize) -> lanefold::Result<()> {
        let (op, Operands { inputs, outputs, .. }) =
            (&self.workload.op, &self.sets[turn % self.sets.len()]);
        // The first is not forced, so that it is timed the way that users reach it.
        match self.device.downcast::<Gpu>().filter(|_| rank > 0) {
            Some(gpu) => gpu.run_variant(&self.variants[rank], op, inputs, outputs),
            None => self.device.backend().run(op, inputs, outputs),
        }
    }

    pub(crate) fn check(&self, rank: usize) -> Result<()> {
        self.samples.iter().try_for_each(|sample| sample.poison(&self.device))?;
        self.run(rank, 0)?;
        let compare = |sample: &Sample| sample.compare(&self.device);
        self.samples.iter().try_for_each(compare).context("the result is wrong")
    }

    /// Seconds a call.
    pub(crate) fn time(&self, rank: usize, timer: &mut Timer) -> Result<f64> {
        if self.workload.measure == Measure::HostTime {
            let tensor = |view: &View| Tensor::from_view(&self.device, view.clone());
            let inputs: Vec<_> = self.sets[0].inputs.iter().map(tensor).collect();
            let inputs: Vec<_> = inputs.iter().collect();
            return Ok(timer.on_host(|| Tensor::apply(&self.workload.op, &inputs).map(drop))?);
        }
        let mut turn = 0;
        Ok(timer.on_device(self.workload.measure, || {
            turn += 1;
            self.run(rank, turn)
        })?)
    }
}

/// Runs each call once, as a pipeline can take longer to compile than to time.
pub(crate) fn compile(calls: &[(&Staged<'_>, usize)]) {
    // The check will meet any error again, and report it.
    _ = parallel::map(calls, |&(staged, rank)| {
        !staged.variants.is_empty() && staged.run(rank, 0).is_ok()
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::workloads;

    #[test]
    fn operands_rotate_through_enough_separate_memory() -> Result<()> {
        const REUSE_BYTES: u64 = 1 << 20;
        let mut stock = Stock::new(&Device::cpu());
        for workload in workloads::all(4096)?.iter().filter(|it| it.measure != Measure::HostTime) {
            let sets = Staged::new(workload, &mut stock, REUSE_BYTES)?.sets;
            assert!(sets.len() as u64 * workload.traffic >= REUSE_BYTES, "{}", workload.name);
            let views: Vec<_> = (sets.iter().enumerate())
                .flat_map(|(at, set)| set.inputs.iter().chain(&set.outputs).map(move |it| (at, it)))
                .collect();
            for (set, view) in &views {
                let mut sharers = views.iter().filter(|(_, it)| it.buffer().is(view.buffer()));
                assert!(sharers.all(|(other, _)| other == set), "{}", workload.name);
            }
        }
        Ok(())
    }
}
