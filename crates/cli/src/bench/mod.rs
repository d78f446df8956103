mod staged;
mod timer;
mod workloads;

use std::fmt;

use anyhow::{Context, Result, ensure};
use comfy_table::CellAlignment;
use lanefold::{DType, Device, Gpu, Tensor};
use lanefold_wgpu::AdapterKind;
use serde::Serialize;

use crate::report::{Format, progress, table};
use crate::target::Target;
use staged::{Staged, random_tensor};
use timer::Timer;
use workloads::{Measure, Workload};

/// Far above any cache, so that the copy shows the speed of memory.
const COPY_BYTES: usize = 1 << 30;

/// Sizes shrink by this much where a CPU does the work.
const SOFTWARE_SHRINK: usize = 256;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the benchmarks whose names contain this
    filter: Option<String>,
    /// Time every valid variant, in the planner's order
    #[arg(long)]
    variants: bool,
}

#[derive(Serialize)]
struct Report {
    device: String,
    driver: Option<String>,
    profile: &'static str,
    /// A CPU did the work, on shrunken sizes.
    software: bool,
    copy_gb_per_s: f64,
    results: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    variant: Option<String>,
    us: f64,
    gb_per_s: Option<f64>,
    share_of_copy: Option<f64>,
}

pub(crate) fn main(args: &Args, target: &Target, format: Format) -> Result<()> {
    let device = target.open()?;
    let adapter = device.downcast::<Gpu>().map(Gpu::adapter);
    let software = adapter.is_none_or(|adapter| adapter.kind() == AdapterKind::Software);
    let (shrink, timer) =
        if software { (SOFTWARE_SHRINK, Timer::BRIEF) } else { (1, Timer::STEADY) };

    let filter = args.filter.as_deref().unwrap_or_default();
    let mut workloads = workloads::all();
    workloads.retain(|workload| {
        workload.name().contains(filter) || workload.shrunk(shrink).name().contains(filter)
    });
    ensure!(
        !workloads.is_empty(),
        "no benchmark has `{filter}` in its name, which has the form op/shape/dtype"
    );

    let progress = progress(workloads.len())?;
    let copy_before = copy_speed(&device, COPY_BYTES / shrink, timer)?;
    let mut results = Vec::new();
    for workload in progress.wrap_iter(workloads.iter().map(|workload| workload.shrunk(shrink))) {
        progress.set_message(workload.name());
        results.extend(
            measure(&workload, &device, timer, args.variants).with_context(|| workload.name())?,
        );
    }
    // The faster of two, so that a slow moment cannot flatter the kernels.
    let copy_gb_per_s = copy_before.max(copy_speed(&device, COPY_BYTES / shrink, timer)?);
    for row in &mut results {
        row.share_of_copy = row.gb_per_s.map(|speed| speed / copy_gb_per_s);
    }
    drop(progress);

    let (driver, profile) = (adapter.map(|adapter| adapter.driver()), target.profile.name());
    format.print(&Report {
        device: device.to_string(),
        driver,
        profile,
        software,
        copy_gb_per_s,
        results,
    })
}

fn measure(
    workload: &Workload,
    device: &Device,
    timer: Timer,
    every_variant: bool,
) -> Result<Vec<Row>> {
    let staged = Staged::new(workload, device)?;
    let valid = staged.variants()?;
    let row = |variant: Option<&String>, seconds: f64, bytes: Option<u64>| Row {
        name: workload.name(),
        variant: variant.or(valid.first()).cloned(),
        us: seconds * 1e6,
        gb_per_s: bytes.map(|bytes| bytes as f64 / seconds / 1e9),
        share_of_copy: None,
    };
    // The first is not forced, so that it is timed the way that users reach it.
    let mut variants = vec![None];
    if every_variant && workload.measure == Measure::Bandwidth {
        variants.extend(valid.iter().skip(1).map(Some));
    }
    // Checking compiles each variant too, so the GPU need not idle between the timings.
    variants.iter().try_for_each(|&variant| staged.check(variant))?;
    timer.warm_up(device, || staged.run(None))?;

    let time = |variant| match workload.measure {
        Measure::Bandwidth => Ok(row(
            variant,
            timer.on_device(device, || staged.run(variant))?,
            Some(staged.traffic()),
        )),
        Measure::HostTime => {
            Ok(row(variant, timer.on_host(device, || staged.run_allocating())?, None))
        }
    };
    variants.into_iter().map(time).collect()
}

/// In GB/s, of bytes read plus bytes written.
fn copy_speed(device: &Device, bytes: usize, timer: Timer) -> Result<f64> {
    let gpu = device.downcast::<Gpu>();
    let bytes = gpu
        .map_or(bytes, |gpu| (1_u64 << gpu.caps().buffer_bytes.ilog2()).min(bytes as u64) as usize);
    let source = random_tensor(device, DType::F32, &[bytes / 4], 0)?;
    let target = Tensor::empty(device, DType::F32, &[bytes / 4])?;
    let (backend, source, target) =
        (device.backend(), source.view().buffer(), target.view().buffer());
    let copy = || match gpu {
        Some(gpu) => gpu.copy(source, target),
        None => backend.write(target, 0, &backend.read(source, 0..source.len()).wait()?),
    };
    timer.warm_up(device, copy)?;
    let seconds = timer.on_device(device, copy)?;
    let tail = |buffer| backend.read(buffer, bytes as u64 - 4096..bytes as u64).wait();
    ensure!(tail(source)? == tail(target)?, "the copy gave a wrong result");
    Ok(2.0 * bytes as f64 / seconds / 1e9)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, profile, copy_gb_per_s, .. } = self;
        writeln!(f, "{device} ({profile} profile): a copy moves {copy_gb_per_s:.1} GB/s")?;
        if self.software {
            writeln!(
                f,
                "A CPU does the work here, so sizes are shrunk and the times say nothing about a GPU."
            )?;
        }
        let mut table = table();
        table.set_header(["benchmark", "µs", "GB/s", "of copy", "variant"]);
        for Row { name, variant, us, gb_per_s, share_of_copy } in &self.results {
            let speed = gb_per_s.map(|speed| format!("{speed:.1}")).unwrap_or_default();
            let share = share_of_copy.map(|share| format!("{share:.3}")).unwrap_or_default();
            table.add_row([
                name.clone(),
                format!("{us:.2}"),
                speed,
                share,
                variant.clone().unwrap_or_default(),
            ]);
        }
        table
            .column_iter_mut()
            .skip(1)
            .take(3)
            .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        writeln!(f, "\n{}", table.trim_fmt())
    }
}
