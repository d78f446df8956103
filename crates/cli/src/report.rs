use std::fmt::{self, Display};
use std::io::{self, Write};

use anyhow::{Context, Result};
use comfy_table::Table;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lanefold::{Device, Gpu, Profile};
use serde::Serialize;

/// Of the JSON. Fields may be added within a version, and none is removed or changed.
const VERSION: u32 = 1;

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
        let versioned = Versioned { version: VERSION, report };
        let text =
            if self.json { serde_json::to_string_pretty(&versioned)? } else { report.to_string() };
        match writeln!(io::stdout(), "{}", text.trim_end()) {
            // The reader has seen all that it wants, as `head` does.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write to standard output"),
        }
    }
}

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    report: T,
}

/// What a report's work ran on. The CPU back end has no driver or profile.
#[derive(Serialize)]
pub(crate) struct Origin {
    device: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    driver: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<&'static str>,
}

impl Origin {
    pub(crate) fn new(device: &Device, profile: Profile) -> Self {
        let gpu = device.downcast::<Gpu>();
        let driver = gpu.map(|gpu| gpu.adapter().driver());
        Self { device: device.to_string(), driver, profile: gpu.map(|_| profile.name()) }
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.device)?;
        self.profile.map_or(Ok(()), |profile| write!(f, " ({profile} profile)"))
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
