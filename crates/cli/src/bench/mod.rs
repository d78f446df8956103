mod attention;
mod copy;
mod data;
mod engram;
mod experts;
mod images;
mod matmul;
mod models;
mod report;
mod round;
mod sample;
mod selection;
mod serving;
mod shape;
mod staged;
mod stock;
mod timer;
mod workload;
mod workloads;

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use lanefold::Gpu;
use lanefold_wgpu::AdapterKind;

use crate::report::{Format, Origin, progress};
use crate::target::Target;
#[cfg(test)]
pub(crate) use models::catalogue;
use report::{Report, Row};
use round::Rounds;
use selection::Selection;
pub(crate) use shape::Shape;
pub(crate) use staged::{REUSE_BYTES, Staged, compile};
pub(crate) use stock::Stock;
pub(crate) use timer::{Pace, Timer};
pub(crate) use workload::Workload;

/// Far above any cache, so that the copy shows the speed of memory.
const COPY_BYTES: u64 = 1 << 30;

/// Sizes shrink by this much where a CPU does the work.
pub(crate) const SOFTWARE_SHRINK: u64 = 256;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the benchmarks whose names contain one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Time a call of your own, such as matmul/512x2048x8192/f16; may be repeated
    #[arg(long = "shape", value_name = "NAME")]
    shapes: Vec<Shape>,
    /// Time every valid variant: the one in use, and then the rest in the planner's order
    #[arg(long)]
    variants: bool,
    /// Like --variants, but only the first N of each benchmark
    #[arg(long, value_name = "N")]
    max_variants: Option<NonZeroUsize>,
    /// Time fewer batches: good for tuning, not for quoting
    #[arg(long)]
    quick: bool,
}

pub(crate) fn main(args: &Args, target: &Target, format: Format) -> Result<()> {
    let own = Selection::of_shapes(&args.shapes)?;
    let device = target.open()?;
    let adapter = device.downcast::<Gpu>().map(Gpu::adapter);
    let software = adapter.is_none_or(|adapter| adapter.kind() == AdapterKind::Software);
    let (shrink, pace) = match (software, args.quick) {
        (true, _) => (SOFTWARE_SHRINK, Pace::BRIEF),
        (false, true) => (1, Pace::QUICK),
        (false, false) => (1, Pace::STEADY),
    };
    let Selection { kernels, models } = match args.filters.is_empty() && !args.shapes.is_empty() {
        true => own,
        false => Selection::of_filters(&args.filters, shrink as usize)?.followed_by(own),
    };
    let uncapped = if args.variants { usize::MAX } else { 1 };
    let max_variants = args.max_variants.map_or(uncapped, NonZeroUsize::get);

    let (timer, progress) =
        (&mut Timer::new(&device, pace), &progress(kernels.len() + models.len())?);
    let copy_before = copy::speed(&device, COPY_BYTES / shrink, timer)?;
    let rounds = Rounds { stock: Stock::new(&device), timer, progress, shrink, max_variants };
    let mut results = rounds.measure(&kernels);
    results.extend(models.iter().map(|model| model.measure(&device, timer, progress)));
    progress.finish_and_clear();
    let failures: Vec<_> = results.iter().filter_map(Row::failure).collect();
    let copy_after = copy::speed(&device, COPY_BYTES / shrink, timer);
    // The faster of two, so that a slow moment cannot flatter the kernels.
    let copy_gb_per_s = copy_after.as_ref().map_or(copy_before, |after| after.max(copy_before));
    results.iter_mut().for_each(|row| row.set_against(copy_gb_per_s));

    format.print(&Report {
        origin: Origin::new(&device, target.profile),
        software,
        quick: args.quick,
        copy_gb_per_s,
        results,
    })?;
    // These come first, as they say why a device that was lost could not copy.
    ensure!(failures.is_empty(), "some benchmarks failed\n{}", failures.join("\n"));
    copy_after.map(drop)
}
