//! The page under examples/web, driven as a visitor would.

use anyhow::{Result, ensure};
use serde::Deserialize;
use xshell::cmd;

use super::{Run, native};
use crate::reports::{Report, Verdict};
use crate::toolchain::RIG;
use crate::{npm, system, web};

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// It stands in for the real model in a quick run, which downloads none.
const SMALL_MODEL: &str = "tests/data/models/bert";

const MAX_EMBEDDING_ERROR: f64 = 1e-5;

#[derive(Deserialize)]
struct Embedding {
    text: String,
    embedding: Vec<f64>,
}

pub(super) fn chromium(run: &Run<'_>) -> Result<Verdict> {
    system::ensure_debian(run.sh, &["chromium"])?;
    let site = web::build(run.sh, RIG)?;
    let drive =
        npm::PLAYWRIGHT.script(run.sh, include_str!("drive.mjs"))?.args([&site, &run.folder]);
    drive.args(if run.quick { &["quick", SMALL_MODEL][..] } else { &["all"] }).run()?;
    eprintln!("Screenshots are in {}", run.folder.display());

    let mut verdict = Report::read(&run.report_file())?.verdict()?;
    let error = embedding_error(run)?;
    verdict.summary += &format!(", and embeddings are within {error:.0e} of the CPU's");
    if error > MAX_EMBEDDING_ERROR {
        verdict.faults.push(format!("an embedding is off by {error:.1e}"));
    }
    Ok(verdict)
}

fn embedding_error(run: &Run<'_>) -> Result<f64> {
    let got: Vec<Embedding> =
        serde_json::from_str(&run.sh.read_file(run.folder.join("embeddings.json"))?)?;
    let (lanefold, texts) = (native::lanefold(run.sh)?, got.iter().map(|row| &row.text));
    let model = if run.quick { SMALL_MODEL } else { MODEL };
    let lines = cmd!(run.sh, "{lanefold} embed {model} --device cpu --json {texts...}").read()?;
    let want = lines.lines().map(serde_json::from_str).collect::<Result<Vec<Embedding>, _>>()?;
    let [got, want] =
        [got, want].map(|rows| Vec::from_iter(rows.into_iter().flat_map(|row| row.embedding)));
    ensure!(
        got.len() == want.len(),
        "the page gave {} values, and the CPU {}",
        got.len(),
        want.len()
    );
    Ok(got.iter().zip(want).map(|(got, want)| (got - want).abs()).fold(0.0, f64::max))
}
