mod contest;
mod report;
mod shapes;
mod store;

use anyhow::{Context, Result, ensure};
use lanefold::Device;
use lanefold_wgpu::{AdapterKind, TunedDevice};

use crate::bench::{
    Pace, REUSE_BYTES, SOFTWARE_SHRINK, Shape, Staged, Stock, Timer, Workload, compile,
};
use crate::report::{Format, Origin, progress};
use crate::target::Target;
use report::{Report, Row, Timing};
use store::Store;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Tune only the built-in shapes whose names contain one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Tune a call of your own, such as matmul/512x2048x8192/f16; may be repeated
    #[arg(long = "shape", value_name = "NAME")]
    shapes: Vec<Shape>,
    /// Replace a tuning file that is damaged, or of another version
    #[arg(long)]
    overwrite: bool,
}

pub(crate) fn main(args: &Args, target: &Target, format: Format) -> Result<()> {
    ensure!(!target.is_cpu(), "the CPU back end has no variants to tune");
    let path = target.options().tuning_path().context(
        "tuning is off, or there is no home folder; say where to save with --tuning FILE or --tuning default",
    )?;
    // Untuned, so that each variant is set against the planner's own choice.
    let gpu = target.options().untuned().open_blocking()?;
    let adapter = gpu.adapter().clone();
    let software = adapter.kind() == AdapterKind::Software;
    let (shrink, pace) = if software { (SOFTWARE_SHRINK, Pace::BRIEF) } else { (1, Pace::QUICK) };
    let workloads = select(args, shrink as usize)?;
    let key = |it: &Workload| {
        it.call().tuning_key().with_context(|| format!("{} cannot be tuned", it.name))
    };
    let keys = workloads.iter().map(key).collect::<Result<Vec<_>>>()?;
    let store = Store::open(&path, TunedDevice::new(&adapter, target.profile), args.overwrite)?;

    let device = Device::new(gpu);
    let (mut stock, mut timer) = (Stock::new(&device), Timer::new(&device, pace));
    let (progress, mut results) = (progress(workloads.len())?, Vec::new());
    for (workload, key) in workloads.iter().zip(keys) {
        let name = workload.name.clone();
        progress.set_message(name.clone());
        let mut row = Row { name, key, variants: Vec::new(), saved: None, error: None };
        let staged = Staged::new(workload, &mut stock, REUSE_BYTES / shrink);
        let tuned = staged.and_then(|staged| tune(&staged, &mut timer, &mut row));
        // A device that is lost fails the variants that remain, which says nothing of them.
        let sound = device.sync().wait();
        match sound.clone().map_err(Into::into).and(tuned) {
            // Saving as it goes leaves a run that is interrupted with what it had found.
            Ok(variant) => store.set(&row.key, variant.as_deref()).map(|()| row.saved = variant)?,
            Err(error) => row.error = Some(format!("{error:#}")),
        }
        results.push(row);
        if sound.is_err() {
            break;
        }
        stock.drop_buffers();
        progress.inc(1);
    }
    drop(progress);

    let failure = |row: &Row| Some(format!("{}: {}", row.name, row.error.as_ref()?));
    let failures: Vec<_> = results.iter().filter_map(failure).collect();
    format.print(&Report {
        origin: Origin::new(&device, target.profile),
        software,
        file: store.path.display().to_string(),
        results,
    })?;
    ensure!(failures.is_empty(), "some shapes could not be tuned\n{}", failures.join("\n"));
    Ok(())
}

/// The variant to save, unless the default stands. Each one's time or fault goes into `row`.
fn tune(staged: &Staged<'_>, timer: &mut Timer, row: &mut Row) -> Result<Option<String>> {
    let ranks = 0..staged.variants.len();
    if ranks.is_empty() {
        // For the planner's reason, if it has one.
        return Ok(staged.run(0, 0).map(|()| None)?);
    }
    compile(&ranks.clone().map(|rank| (staged, rank)).collect::<Vec<_>>());
    // All checked before any is timed, as each pause would cost a warm-up.
    let checks: Vec<_> = ranks.map(|rank| staged.check(rank)).collect();
    let mut seconds = Vec::new();
    for (rank, (check, variant)) in checks.into_iter().zip(&staged.variants).enumerate() {
        let timed = check.and_then(|()| staged.time(rank, timer)).map_err(|it| format!("{it:#}"));
        let time = timed.as_ref().ok().copied();
        let (variant, us) = (variant.clone(), time.map(|seconds| seconds * 1e6));
        row.variants.push(Timing { variant, us, error: timed.err() });
        seconds.push(time);
    }
    let winner = contest::winner(&seconds, |rank| staged.time(rank, timer))?;
    Ok((winner > 0).then(|| staged.variants[winner].clone()))
}

/// The built-in shapes that are asked for, and then the user's own, which are never shrunk.
fn select(Args { filters, shapes, .. }: &Args, shrink: usize) -> Result<Vec<Workload>> {
    let mut names = shapes::built_in();
    for filter in filters {
        ensure!(
            names.iter().any(|name| name.contains(filter)),
            "no built-in shape has `{filter}` in its name; name a shape of your own with --shape"
        );
    }
    if !filters.is_empty() || !shapes.is_empty() {
        names.retain(|name| filters.iter().any(|filter| name.contains(filter)));
    } else if shrink > 1 {
        names.retain(|name| shapes::FEW.contains(&name.as_str()));
    }
    let built_in = names.iter().map(|name| name.parse::<Shape>()?.shrunk(shrink)?.workload());
    built_in.chain(shapes.iter().map(Shape::workload)).collect()
}
