use std::fmt;

use anyhow::{Result, ensure};
use lanefold::{Device, Gpu};
use lanefold_conformance::{Case, Outcome, cases, quick_cases};
use lanefold_kernels::{Call, Caps};
use pollster::block_on;
use serde::Serialize;

use crate::parallel;
use crate::report::{Format, Origin, progress, table};
use crate::target::Target;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the cases whose names contain one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Force every valid variant of each case, not only the one that the planner picks
    #[arg(long)]
    variants: bool,
    /// Run a small sample of the cases, of every family of ops
    #[arg(long)]
    quick: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    origin: Origin,
    #[serde(skip_serializing_if = "Option::is_none")]
    caps: Option<Caps>,
    quick: bool,
    passed: usize,
    failed: usize,
    unsupported: usize,
    results: Vec<Row>,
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
    Passed { relative_error: f64 },
    Failed { error: String },
    Unsupported { error: String },
}

pub(crate) fn main(args: &Args, target: &Target, format: Format) -> Result<()> {
    let mut cases = if args.quick { quick_cases()? } else { cases()? };
    for filter in &args.filters {
        ensure!(
            cases.iter().any(|case| case.name().contains(filter)),
            "no case has `{filter}` in its name, which has the form op/what/dtype"
        );
    }
    if !args.filters.is_empty() {
        cases.retain(|case| args.filters.iter().any(|filter| case.name().contains(filter)));
    }
    let device = target.open()?;

    let progress = progress(cases.len())?;
    let rows = parallel::map(&cases, |case| {
        check(case, &device, args.variants).inspect(|_| progress.inc(1))
    })?;
    drop(progress);

    let results = Vec::from_iter(Result::<Vec<_>>::from_iter(rows)?.into_iter().flatten());
    let count = |is: fn(&Status) -> bool| results.iter().filter(|row| is(&row.status)).count();
    let report = Report {
        origin: Origin::new(&device, target.profile),
        caps: device.downcast::<Gpu>().map(|gpu| gpu.caps().clone()),
        quick: args.quick,
        passed: count(|status| matches!(status, Status::Passed { .. })),
        failed: count(|status| matches!(status, Status::Failed { .. })),
        unsupported: count(|status| matches!(status, Status::Unsupported { .. })),
        results,
    };
    format.print(&report)?;
    ensure!(report.failed == 0, "{} of {} checks failed", report.failed, report.results.len());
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

impl Row {
    fn new(case: &Case, variant: Option<String>, outcome: Outcome) -> Self {
        let status = match outcome {
            Outcome::Passed(relative_error) => Status::Passed { relative_error },
            Outcome::Failed(error) => Status::Failed { error },
            Outcome::Unsupported(error) => Status::Unsupported { error },
        };
        Self { name: case.name().into(), variant, status }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.results.iter().map(|Row { name, variant, status }| {
            let (verdict, detail) = match status {
                Status::Passed { relative_error } => ("ok", format!("{relative_error:.1e}")),
                Status::Failed { error } => ("FAILED", error.clone()),
                Status::Unsupported { error } => ("unsupported", error.clone()),
            };
            [verdict.into(), format!("{name} {}", variant.as_deref().unwrap_or_default()), detail]
        });
        writeln!(f, "{}\n", table().add_rows(rows).trim_fmt())?;
        let Self { origin, passed, failed, unsupported, .. } = self;
        writeln!(f, "{passed} passed, {failed} failed, {unsupported} unsupported on {origin}")
    }
}
