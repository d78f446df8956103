//! Platforms that can only be compiled for.

use anyhow::Result;
use lanefold_kernels::Caps;

use super::Run;
use crate::reports::Verdict;
use crate::specialisations::each_distinct;
use crate::toolchain::{self, APPLE, MSVC, RIG};
use crate::translate::Shader;

pub(super) fn windows(run: &Run<'_>) -> Result<Verdict> {
    check(run, MSVC)
}

pub(super) fn macos(run: &Run<'_>) -> Result<Verdict> {
    let devices = [("apple", Caps::preset("apple")?), ("metal", Caps::preset("metal")?)];
    let folder = &run.folder;
    let translated = each_distinct(&run.cases()?, &devices, |name, kernel, caps| {
        let msl = Shader::parse(&kernel.wgsl()?, caps)?.msl()?;
        Ok(std::fs::write(folder.join(format!("{name}.metal")), msl)?)
    })?;
    let mut verdict = check(run, APPLE)?;
    verdict.summary += &format!(", and {translated} shaders translate to MSL");
    Ok(verdict)
}

fn check(run: &Run<'_>, target: &str) -> Result<Verdict> {
    // The hub's client is most of the work, and has C code, which nothing here can compile for these.
    let packages =
        ["--workspace", "--exclude", "xtask-*", "--no-default-features", "--all-targets"];
    toolchain::cargo(run.sh, "check", target, RIG)?.args(packages).run()?;
    Ok(Verdict {
        subject: target.into(),
        summary: "`cargo check` passes".into(),
        faults: Vec::new(),
    })
}
