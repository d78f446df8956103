use std::fmt;

use comfy_table::CellAlignment;
use serde::Serialize;

use crate::report::{Origin, table};

#[derive(Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    pub origin: Origin,
    /// A CPU did the work, and the built-in sizes were shrunk.
    pub software: bool,
    pub file: String,
    pub results: Vec<Row>,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub name: String,
    pub key: String,
    /// The default is the first.
    pub variants: Vec<Timing>,
    /// The variant that is now in the file, unless the default stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved: Option<String>,
    /// Why nothing could be chosen. The file's entry is then left alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Timing {
    pub variant: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Row {
    fn cells(&self) -> [String; 4] {
        let cell = |timing: Option<&Timing>| match timing.and_then(|timing| timing.us) {
            Some(us) => format!("{us:.2}"),
            None => "failed".into(),
        };
        let saved = self.variants.iter().find(|it| Some(&it.variant) == self.saved.as_ref());
        let (time, variant) = match (saved, &self.error) {
            (Some(timing), _) => (cell(saved), timing.variant.as_str()),
            (None, None) => (String::new(), "the default"),
            (None, Some(_)) => (cell(None), ""),
        };
        [self.name.clone(), cell(self.variants.first()), time, variant.into()]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { origin, file, results, .. } = self;
        writeln!(f, "{origin}")?;
        if self.software {
            writeln!(f, "A CPU does the work here, so the built-in shapes are fewer, and shrunk.")?;
        }
        let mut table = table();
        table.set_header(["shape", "default, µs", "tuned, µs", "variant"]);
        table.add_rows(results.iter().map(Row::cells));
        for column in table.column_iter_mut().skip(1).take(2) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        writeln!(f, "\n{}\n", table.trim_fmt())?;
        for Row { name, variants, .. } in results {
            for Timing { variant, error, .. } in variants {
                if let Some(error) = error {
                    writeln!(f, "Passed over {variant} for {name}: {error}")?;
                }
            }
        }
        let saved = results.iter().filter(|row| row.saved.is_some()).count();
        writeln!(f, "Saved a variant for {saved} of {} shapes in {file}", results.len())
    }
}
