use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, thread};

use anyhow::{Result, anyhow, ensure};
use lanefold::{Device, Gpu};
use lanefold_conformance::{Case, Outcome, cases, quick_cases};
use lanefold_kernels::{Call, Caps};
use pollster::block_on;
use serde::Serialize;

use crate::report::{Format, progress, table};
use crate::target::Target;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the cases whose names contain this
    filter: Option<String>,
    /// Force every valid variant of each case, not only the one that the planner picks
    #[arg(long)]
    variants: bool,
    /// Run a small sample of the cases, of every family of ops
    #[arg(long)]
    quick: bool,
}

#[derive(Serialize)]
struct Report {
    device: String,
    driver: Option<String>,
    profile: &'static str,
    caps: Option<Caps>,
    passed: usize,
    failed: usize,
    unsupported: usize,
    cases: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<String>,
    #[serde(flatten)]
    status: Status,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Status {
    Passed { error: f64 },
    Failed { reason: String },
    Unsupported { reason: String },
}

pub(crate) fn main(args: &Args, target: &Target, format: Format) -> Result<()> {
    let filter = args.filter.as_deref().unwrap_or_default();
    let mut cases = if args.quick { quick_cases()? } else { cases()? };
    cases.retain(|case| case.name().contains(filter));
    ensure!(
        !cases.is_empty(),
        "no case has `{filter}` in its name, which has the form op/what/dtype"
    );
    let device = target.open()?;

    let progress = progress(cases.len())?;
    let rows = in_parallel(&cases, |case| {
        check(case, &device, args.variants).inspect(|_| progress.inc(1))
    })?;
    drop(progress);

    let cases: Vec<_> = rows.into_iter().flatten().collect();
    let count = |is: fn(&Status) -> bool| cases.iter().filter(|row| is(&row.status)).count();
    let gpu = device.downcast::<Gpu>();
    let report = Report {
        device: device.to_string(),
        driver: gpu.map(|gpu| gpu.adapter().driver()),
        profile: target.profile.name(),
        caps: gpu.map(|gpu| gpu.caps().clone()),
        passed: count(|status| matches!(status, Status::Passed { .. })),
        failed: count(|status| matches!(status, Status::Failed { .. })),
        unsupported: count(|status| matches!(status, Status::Unsupported { .. })),
        cases,
    };
    format.print(&report)?;
    ensure!(report.failed == 0, "{} of {} checks failed", report.failed, report.cases.len());
    Ok(())
}

fn check(case: &Case, device: &Device, every_variant: bool) -> Result<Vec<Row>> {
    let trial = case.prepare()?;
    let mut rows = Vec::new();
    if every_variant && let Some(gpu) = device.downcast::<Gpu>() {
        let (inputs, outputs) = case.views(gpu)?;
        let variants = Call::on_views(case.op(), &inputs, &outputs).variants(gpu.caps())?;
        for variant in variants.into_iter().filter(|variant| variant.rejection.is_none()) {
            let forced = trial.run_with(gpu, |op, inputs, outputs| {
                gpu.run_variant(&variant.name, op, inputs, outputs)
            });
            let outcome = block_on(forced);
            rows.push(Row::new(case, Some(variant.name), outcome));
        }
    }
    if rows.is_empty() {
        rows.push(Row::new(case, None, block_on(trial.run(device.backend()))));
    }
    Ok(rows)
}

/// Nearly all the time goes on compiling kernels, which each core can do apart.
fn in_parallel<T: Send>(cases: &[Case], run: impl Fn(&Case) -> Result<T> + Sync) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claims.map_while(|index| Some((index, run(cases.get(index)?)))).collect::<Vec<_>>()
    };
    let joined = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join()).collect::<Result<Vec<_>, _>>()
    });
    let mut results: Vec<_> =
        joined.map_err(|_| anyhow!("a check crashed"))?.into_iter().flatten().collect();
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

impl Row {
    fn new(case: &Case, variant: Option<String>, outcome: Outcome) -> Self {
        let status = match outcome {
            Outcome::Passed(error) => Status::Passed { error },
            Outcome::Failed(reason) => Status::Failed { reason },
            Outcome::Unsupported(reason) => Status::Unsupported { reason },
        };
        Self { name: case.name().into(), variant, status }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.cases.iter().map(|Row { name, variant, status }| {
            let (verdict, detail) = match status {
                Status::Passed { error } => ("ok", format!("{error:.1e}")),
                Status::Failed { reason } => ("FAILED", reason.clone()),
                Status::Unsupported { reason } => ("unsupported", reason.clone()),
            };
            [verdict.into(), format!("{name} {}", variant.as_deref().unwrap_or_default()), detail]
        });
        writeln!(f, "{}\n", table().add_rows(rows).trim_fmt())?;
        let Self { device, profile, passed, failed, unsupported, .. } = self;
        writeln!(
            f,
            "{passed} passed, {failed} failed, {unsupported} unsupported on {device} ({profile} profile)"
        )
    }
}
