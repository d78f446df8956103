//! Judges the reports of `lanefold check --json`, and joins them into one table.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Report {
    pub device: String,
    driver: Option<String>,
    #[serde(default)]
    pub caps: serde_json::Value,
    results: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    status: String,
    error: Option<String>,
}

/// Cases that a driver's own bug fails.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExpectedFailure {
    /// Any part of a report's `DEVICE, DRIVER`.
    adapter: String,
    cases: Vec<String>,
    reason: String,
}

/// A row of the table.
#[derive(Default)]
pub(crate) struct Verdict {
    pub subject: String,
    pub summary: String,
    /// It passes if there are none.
    pub faults: Vec<String>,
}

pub(crate) fn main(files: &[PathBuf]) -> Result<()> {
    let row = |file: &PathBuf| {
        let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        (name, Report::read(file).and_then(|report| report.verdict()))
    };
    conclude(files.iter().map(row).collect())
}

/// Prints the table in Markdown, and fails unless every row passes.
pub(crate) fn conclude(rows: Vec<(String, Result<Verdict>)>) -> Result<()> {
    let mut table = String::from("| rig | on | result | |\n| --- | --- | --- | --- |\n");
    let (mut failed, total) = (0, rows.len());
    for (name, verdict) in rows {
        let Verdict { subject, summary, faults } = verdict.unwrap_or_else(|error| Verdict {
            summary: "no result".into(),
            faults: vec![format!("{error:#}")],
            ..Verdict::default()
        });
        faults.iter().for_each(|fault| eprintln!("{name}: {fault}"));
        failed += usize::from(!faults.is_empty());
        let mark = if faults.is_empty() { "ok" } else { "FAILED" };
        writeln!(table, "| {} | {} | {summary} | {mark} |", cell(&name), cell(&subject))?;
    }
    print!("\n{table}");
    ensure!(failed == 0, "{failed} of {total} rigs failed");
    Ok(())
}

/// A driver's text, with nothing left that Markdown or HTML would act on.
fn cell(text: &str) -> String {
    text.replace(|it: char| !it.is_alphanumeric() && !" ,.()-+/_".contains(it), " ")
}

impl Report {
    pub(crate) fn read(file: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(file)
            .with_context(|| format!("cannot read {}", file.display()))?;
        serde_json::from_str(text.trim_start_matches('\u{feff}')).with_context(|| {
            format!("{} is not a report of `lanefold check --json` in UTF-8", file.display())
        })
    }

    pub(crate) fn verdict(&self) -> Result<Verdict> {
        let expected: Vec<ExpectedFailure> =
            serde_json::from_str(include_str!("../expected-failures.json"))
                .context("xtask/expected-failures.json")?;
        let suite = lanefold_conformance::cases()?;
        for name in expected.iter().flat_map(|it| &it.cases) {
            ensure!(
                suite.iter().any(|case| case.name() == name),
                "{name} is expected to fail, and is no case"
            );
        }
        Ok(self.judge(&expected))
    }

    fn judge(&self, expected: &[ExpectedFailure]) -> Verdict {
        let driver = self.driver.as_deref().filter(|driver| !driver.is_empty());
        let subject =
            driver.map_or(self.device.clone(), |driver| format!("{}, {driver}", self.device));
        let (mut passed, mut excused, mut faults) = (0, 0, Vec::new());
        for Case { name, status, error } in &self.results {
            let excuse =
                expected.iter().find(|it| subject.contains(&it.adapter) && it.cases.contains(name));
            match (status.as_str(), excuse) {
                ("passed", None) => passed += 1,
                ("passed", Some(excuse)) => {
                    faults
                        .push(format!("{name} passed, but is expected to fail: {}", excuse.reason));
                }
                ("failed", Some(_)) => excused += 1,
                _ => faults
                    .push(format!("{name} {status}: {}", error.as_deref().unwrap_or_default())),
            }
        }
        faults.extend(self.results.is_empty().then(|| "no case ran".into()));
        let mut summary = format!("{passed} of {} cases pass", self.results.len());
        if excused > 0 {
            summary += &format!(", and {excused} fail as expected");
        }
        Verdict { subject, summary, faults }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn judge(driver: &str, name: &str, status: &str) -> Verdict {
        let cases = [json!({ "name": name, "status": status, "error": "wrong" })];
        let report =
            json!({ "device": "Acme on gl", "driver": driver, "caps": null, "results": cases });
        let expected = json!({ "adapter": "gl, 1.0", "cases": ["sum/f32"], "reason": "a bug" });
        from_value::<Report>(report).unwrap().judge(&[from_value(expected).unwrap()])
    }

    #[test]
    fn a_failure_is_excused_only_for_its_own_adapter_and_case() {
        let excused = judge("1.0", "sum/f32", "failed");
        assert_eq!(excused.summary, "0 of 1 cases pass, and 1 fail as expected");
        assert_eq!(excused.faults, [""; 0]);
        assert_eq!(judge("2.0", "sum/f32", "failed").faults, ["sum/f32 failed: wrong"]);
        assert_eq!(judge("1.0", "sum/f16", "failed").faults, ["sum/f16 failed: wrong"]);
    }

    #[test]
    fn an_expected_failure_that_passes_is_an_error() {
        let faults = judge("1.0", "sum/f32", "passed").faults;
        assert_eq!(faults, ["sum/f32 passed, but is expected to fail: a bug"]);
        assert_eq!(judge("2.0", "sum/f32", "passed").faults, [""; 0]);
    }

    #[test]
    fn a_case_that_is_declined_is_no_pass() {
        assert_eq!(judge("1.0", "sum/f32", "unsupported").faults, ["sum/f32 unsupported: wrong"]);
    }

    #[test]
    fn a_drivers_name_cannot_become_markup() {
        assert_eq!(cell("A|<b>\n[x](y)"), "A  b   x (y)");
    }
}
