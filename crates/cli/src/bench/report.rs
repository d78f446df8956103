use std::fmt;

use comfy_table::CellAlignment;
use serde::Serialize;

use super::workload::{Measure, Workload};
use crate::report::table;

#[derive(Serialize)]
pub(super) struct Report {
    pub device: String,
    pub driver: Option<String>,
    pub profile: &'static str,
    /// A CPU did the work, on shrunken sizes.
    pub software: bool,
    pub quick: bool,
    pub copy_gb_per_s: f64,
    pub results: Vec<Row>,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub name: String,
    pub variant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<&'static str>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Outcome {
    Timed { us: f64, gb_per_s: Option<f64>, share_of_copy: Option<f64>, tflop_per_s: Option<f64> },
    Failed { error: String },
}

impl Outcome {
    pub(super) fn timed(workload: &Workload, seconds: f64) -> Self {
        let speed = workload.traffic as f64 / seconds / 1e9;
        let gb_per_s = (workload.measure == Measure::Bandwidth).then_some(speed);
        let rate = workload.flops / seconds / 1e12;
        let tflop_per_s = (workload.measure == Measure::Arithmetic).then_some(rate);
        Self::Timed { us: seconds * 1e6, gb_per_s, share_of_copy: None, tflop_per_s }
    }

    pub(super) fn failed(error: &anyhow::Error) -> Self {
        Self::Failed { error: format!("{error:#}") }
    }
}

impl Row {
    pub(super) fn set_against(&mut self, copy_gb_per_s: f64) {
        if let Outcome::Timed { gb_per_s, share_of_copy, .. } = &mut self.outcome {
            *share_of_copy = gb_per_s.map(|speed| speed / copy_gb_per_s);
        }
    }

    /// What went wrong and where, if anything did.
    pub(super) fn failure(&self) -> Option<String> {
        let Outcome::Failed { error } = &self.outcome else { return None };
        let variant = self.variant.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        Some(format!("{}{variant}: {error}", self.name))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, profile, copy_gb_per_s, .. } = self;
        writeln!(f, "{device} ({profile} profile): a copy moves {copy_gb_per_s:.1} GB/s")?;
        if self.software {
            writeln!(
                f,
                "A CPU does the work here, so the built-in sizes are shrunk and the times say nothing about a GPU."
            )?;
        }
        if self.quick {
            writeln!(f, "This is a quick run of few batches: good for tuning, not for quoting.")?;
        }
        let mut table = table();
        table.set_header(["benchmark", "µs", "GB/s", "of copy", "TFLOP/s", "precision", "variant"]);
        for Row { name, variant, precision, outcome } in &self.results {
            let [us, speed, share, rate] = match outcome {
                Outcome::Timed { us, gb_per_s, share_of_copy, tflop_per_s } => [
                    format!("{us:.2}"),
                    gb_per_s.map(|speed| format!("{speed:.1}")).unwrap_or_default(),
                    share_of_copy.map(|share| format!("{share:.3}")).unwrap_or_default(),
                    tflop_per_s.map(|rate| format!("{rate:.3}")).unwrap_or_default(),
                ],
                Outcome::Failed { .. } => ["failed", "", "", ""].map(String::from),
            };
            let (precision, variant) = (precision.unwrap_or_default(), variant.as_deref());
            let variant = variant.unwrap_or_default();
            table.add_row([name.as_str(), &us, &speed, &share, &rate, precision, variant]);
        }
        table
            .column_iter_mut()
            .skip(1)
            .take(4)
            .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        writeln!(f, "\n{}", table.trim_fmt())
    }
}
