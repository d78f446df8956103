use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use comfy_table::Table;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

/// How a command prints its report.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON instead of text
    #[arg(long, global = true)]
    json: bool,
}

impl Format {
    pub(crate) fn is_json(self) -> bool {
        self.json
    }

    pub(crate) fn print(self, report: &(impl Display + Serialize)) -> Result<()> {
        let text =
            if self.json { serde_json::to_string_pretty(report)? } else { report.to_string() };
        match writeln!(io::stdout(), "{}", text.trim_end()) {
            // The reader has seen all that it wants, as `head` does.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write to standard output"),
        }
    }
}

/// Aligned columns with no rules.
pub(crate) fn table() -> Table {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table
}

/// Shown on standard error, and only if that is a terminal.
pub(crate) fn progress(steps: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?;
    Ok(ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear))
}
