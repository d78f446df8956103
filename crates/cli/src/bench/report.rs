use std::fmt;

use comfy_table::CellAlignment::{self, Left, Right};
use serde::Serialize;

use super::workload::{Measure, Workload};
use crate::report::{Origin, table};

/// A table leaves out those in which no row has anything.
const COLUMNS: [(&str, CellAlignment); 8] = [
    ("benchmark", Left),
    ("µs", Right),
    ("GB/s", Right),
    ("of copy", Right),
    ("TFLOP/s", Right),
    ("tokens/s", Right),
    ("precision", Left),
    ("variant", Left),
];

#[derive(Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    pub origin: Origin,
    /// A CPU did the work, on shrunken sizes.
    pub software: bool,
    pub quick: bool,
    pub copy_gb_per_s: f64,
    pub results: Vec<Row>,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<&'static str>,
    /// Of a whole model, so that a peer can build the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<serde_json::Value>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Outcome {
    Timed {
        us: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        gb_per_s: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        share_of_copy: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        tflop_per_s: Option<f64>,
    },
    Model {
        us: f64,
        tokens_per_s: f64,
    },
    Failed {
        error: String,
    },
}

impl Outcome {
    pub(super) fn timed(workload: &Workload, seconds: f64) -> Self {
        let speed = workload.traffic as f64 / seconds / 1e9;
        let gb_per_s = (workload.measure == Measure::Bandwidth).then_some(speed);
        let rate = workload.flops / seconds / 1e12;
        let tflop_per_s = (workload.measure == Measure::Arithmetic).then_some(rate);
        Self::Timed { us: seconds * 1e6, gb_per_s, share_of_copy: None, tflop_per_s }
    }

    pub(super) fn of_tokens(tokens: usize, seconds: f64) -> Self {
        Self::Model { us: seconds * 1e6, tokens_per_s: tokens as f64 / seconds }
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

    fn cells(&self) -> [String; COLUMNS.len()] {
        let cell = |figure: Option<f64>, digits| {
            figure.map(|figure| format!("{figure:.digits$}")).unwrap_or_default()
        };
        let (us, [speed, share, rate, tokens]) = match self.outcome {
            Outcome::Timed { us, gb_per_s, share_of_copy, tflop_per_s } => {
                (Some(us), [gb_per_s, share_of_copy, tflop_per_s, None])
            }
            Outcome::Model { us, tokens_per_s } => {
                (Some(us), [None, None, None, Some(tokens_per_s)])
            }
            Outcome::Failed { .. } => (None, [None; 4]),
        };
        [
            self.name.clone(),
            us.map_or("failed".into(), |us| format!("{us:.2}")),
            cell(speed, 1),
            cell(share, 3),
            cell(rate, 3),
            cell(tokens, 0),
            self.precision.unwrap_or_default().into(),
            self.variant.clone().unwrap_or_default(),
        ]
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
        let Self { origin, copy_gb_per_s, .. } = self;
        writeln!(f, "{origin}: a copy moves {copy_gb_per_s:.1} GB/s")?;
        if self.software {
            writeln!(
                f,
                "A CPU does the work here, so the built-in sizes are shrunk and the times say nothing about a GPU."
            )?;
        }
        if self.quick {
            writeln!(f, "This is a quick run of few batches: good for tuning, not for quoting.")?;
        }
        let rows: Vec<_> = self.results.iter().map(Row::cells).collect();
        let is_used = |&column: &usize| rows.iter().any(|cells| !cells[column].is_empty());
        let used: Vec<_> = (0..COLUMNS.len()).filter(is_used).collect();
        let mut table = table();
        table.set_header(used.iter().map(|&column| COLUMNS[column].0));
        table.add_rows(rows.iter().map(|cells| used.iter().map(|&column| &cells[column])));
        for (shown, &column) in table.column_iter_mut().zip(&used) {
            shown.set_cell_alignment(COLUMNS[column].1);
        }
        writeln!(f, "\n{}", table.trim_fmt())
    }
}
