//! The profiler's flags, and its two reports.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use comfy_table::{CellAlignment, Table};
use lanefold::{Device, Gpu};
use lanefold_wgpu::Timing;
use serde_json::json;

use crate::report;

/// With more rows than this, as when every batch has another length, the table does not tell shapes apart.
const MAX_ROWS_WITH_SHAPES: usize = 48;

const TRACE_START: &str = r#"{"displayTimeUnit":"ns","traceEvents":["#;

/// What to report of the GPU's time.
#[derive(clap::Args)]
#[group(id = "profiler")]
pub(crate) struct Args {
    /// Print the GPU's time by kernel on standard error
    #[arg(long)]
    timings: bool,

    /// Write each kernel launch to a Chrome trace, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

impl Args {
    /// Whether either flag was given.
    pub(crate) fn wanted(&self) -> bool {
        self.timings || self.trace.is_some()
    }

    /// Runs `work`, and reports on its kernels as the flags ask.
    pub(crate) fn measure<T>(
        &self,
        device: &Device,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if !self.wanted() {
            return work();
        }
        let gpu: &Gpu =
            device.downcast().with_context(|| format!("{device} has no timestamp queries"))?;
        // A file that cannot be written is reported before the work, and an old one survives a failure of it.
        self.trace.as_deref().map(check_replaceable).transpose()?;
        gpu.start_timing()?;
        let (result, timings) = (work(), gpu.finish_timing().wait());
        let (result, timings) = (result?, timings?);
        if self.timings {
            writeln!(io::stderr(), "{}", table(&timings).trim_fmt())?;
        }
        if let Some(path) = &self.trace {
            // The work may have written there.
            check_replaceable(path)?;
            let written = File::create(path).and_then(|file| write_trace(file, &timings));
            written.with_context(|| cannot_write(path))?;
        }
        Ok(result)
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// A trace replaces only another, so that a slip cannot destroy a model, an input or an output.
fn check_replaceable(path: &Path) -> Result<()> {
    let file =
        File::options().create(true).append(true).open(path).with_context(|| cannot_write(path))?;
    let mut start = Vec::new();
    if file.metadata().is_ok_and(|it| it.is_file()) {
        let read = File::open(path)
            .and_then(|it| it.take(TRACE_START.len() as u64).read_to_end(&mut start));
        read.with_context(|| cannot_write(path))?;
    }
    let is_trace = TRACE_START.as_bytes().starts_with(&start);
    ensure!(is_trace, "{}: is not a trace, and the trace would replace it", path.display());
    Ok(())
}

/// The inputs that size the work, such as a matmul's factors.
fn shapes(timing: &Timing) -> String {
    let spell = |desc: &lanefold_core::Desc| {
        let lens: Vec<_> = desc.shape().iter().map(usize::to_string).collect();
        format!("{}[{}]", desc.dtype(), lens.join("x"))
    };
    timing.inputs().iter().take(2).map(spell).collect::<Vec<_>>().join(" ")
}

/// The launches and time of each kernel, by its op, template, variant and perhaps shapes. Slowest first.
fn totals(timings: &[Timing], with_shapes: bool) -> Vec<([String; 4], (u32, Duration))> {
    let mut totals = BTreeMap::<_, (u32, Duration)>::new();
    for timing in timings {
        let shapes = if with_shapes { shapes(timing) } else { String::new() };
        let key = [timing.op().into(), timing.kernel().into(), timing.variant().into(), shapes];
        let (launches, time) = totals.entry(key).or_default();
        *launches += 1;
        *time += timing.duration();
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|&(_, (_, time))| std::cmp::Reverse(time));
    totals
}

fn table(timings: &[Timing]) -> Table {
    let mut rows = totals(timings, true);
    if rows.len() > MAX_ROWS_WITH_SHAPES {
        rows = totals(timings, false);
    }
    let all: Duration = timings.iter().map(Timing::duration).sum();
    rows.push((["all", "", "", ""].map(String::from), (timings.len() as u32, all)));

    let mut table = report::table();
    table.set_header(["share", "ms", "launches", "µs each", "op", "kernel", "variant", "inputs"]);
    for (names, (launches, time)) in rows {
        let figures = [
            format!("{:.1}%", 100.0 * time.div_duration_f64(all.max(Duration::from_nanos(1)))),
            format!("{:.3}", microseconds(time) / 1e3),
            launches.to_string(),
            format!("{:.1}", microseconds(time / launches.max(1))),
        ];
        table.add_row(figures.into_iter().chain(names));
    }
    table.column_iter_mut().take(4).for_each(|it| it.set_cell_alignment(CellAlignment::Right));
    table
}

/// One event at a time, as a long run has millions.
fn write_trace(file: File, timings: &[Timing]) -> io::Result<()> {
    let mut file = BufWriter::new(file);
    write!(file, "{TRACE_START}")?;
    for (index, timing) in timings.iter().enumerate() {
        let event = json!({
            "name": timing.kernel(),
            "cat": timing.op(),
            "ph": "X",
            "pid": 0,
            "tid": 0,
            "ts": microseconds(timing.start()),
            "dur": microseconds(timing.duration()),
            "args": { "variant": timing.variant(), "inputs": shapes(timing) },
        });
        write!(file, "{}\n{event}", if index == 0 { "" } else { "," })?;
    }
    writeln!(file, "\n]}}")?;
    file.flush()
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}
