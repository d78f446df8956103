mod attention;
mod copy;
mod data;
mod matmul;
mod report;
mod round;
mod sample;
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

use crate::report::{Format, progress};
use crate::target::Target;
use report::{Report, Row};
use round::Rounds;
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
    let own = args.shapes.iter().map(Shape::workload).collect::<Result<Vec<_>>>()?;
    let device = target.open()?;
    let adapter = device.downcast::<Gpu>().map(Gpu::adapter);
    let software = adapter.is_none_or(|adapter| adapter.kind() == AdapterKind::Software);
    let (shrink, pace) = match (software, args.quick) {
        (true, _) => (SOFTWARE_SHRINK, Pace::BRIEF),
        (false, true) => (1, Pace::QUICK),
        (false, false) => (1, Pace::STEADY),
    };
    let only_own = args.filters.is_empty() && !own.is_empty();
    let mut workloads = if only_own { vec![] } else { select(&args.filters, shrink as usize)? };
    workloads.extend(own);
    let uncapped = if args.variants { usize::MAX } else { 1 };
    let max_variants = args.max_variants.map_or(uncapped, NonZeroUsize::get);

    let (timer, progress) = (&mut Timer::new(&device, pace), progress(workloads.len())?);
    let copy_before = copy::speed(&device, COPY_BYTES / shrink, timer)?;
    let rounds = Rounds { stock: Stock::new(&device), timer, progress, shrink, max_variants };
    let mut results = rounds.measure(&workloads);
    let failures: Vec<_> = results.iter().filter_map(Row::failure).collect();
    let copy_after = copy::speed(&device, COPY_BYTES / shrink, timer);
    // The faster of two, so that a slow moment cannot flatter the kernels.
    let copy_gb_per_s = copy_after.as_ref().map_or(copy_before, |after| after.max(copy_before));
    results.iter_mut().for_each(|row| row.set_against(copy_gb_per_s));

    format.print(&Report {
        device: device.to_string(),
        driver: adapter.map(|adapter| adapter.driver()),
        profile: target.profile.name(),
        software,
        quick: args.quick,
        copy_gb_per_s,
        results,
    })?;
    // These come first, as they say why a device that was lost could not copy.
    ensure!(failures.is_empty(), "some benchmarks failed\n{}", failures.join("\n"));
    copy_after.map(drop)
}

/// The workloads that a filter matches, by their full or their shrunken names.
fn select(filters: &[String], shrink: usize) -> Result<Vec<Workload>> {
    let matches = |(full, shrunk): &(Workload, Workload), filter: &String| {
        full.name.contains(filter) || shrunk.name.contains(filter)
    };
    let mut pairs: Vec<_> = workloads::all(1)?.into_iter().zip(workloads::all(shrink)?).collect();
    for filter in filters {
        ensure!(
            pairs.iter().any(|pair| matches(pair, filter)),
            "no benchmark has `{filter}` in its name, which has the form what/shape/dtype"
        );
    }
    pairs.retain(|pair| filters.is_empty() || filters.iter().any(|filter| matches(pair, filter)));
    Ok(pairs.into_iter().map(|(_, shrunk)| shrunk).collect())
}
