use std::path::PathBuf;
use std::process::{Command, Output};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use xshell::{Cmd, Shell, cmd};

use crate::{conda, vulkan, wheel};

/// Each build takes all of these, or Cargo would build their dependencies again with other features.
/// xtask is left out, as Windows cannot replace a program that is running.
const PACKAGES: &[&str] = &["--workspace", "--exclude", "xtask*"];

/// Builds all that is tested, and gives the folder that it is in.
pub(crate) fn build(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo build {PACKAGES...} --all-targets").run()?;
    crate::work_dir(sh, "debug")
}

/// The tests under tests/suite, for the arguments of the harness to be added.
pub(crate) fn suite(sh: &Shell) -> Cmd<'_> {
    cmd!(sh, "cargo test {PACKAGES...} --test suite --")
}

pub(crate) fn main(sh: &Shell) -> Result<()> {
    vulkan::ensure_lavapipe(sh)?;
    cmd!(sh, "cargo test --package xtask").run()?;
    cmd!(sh, "cargo test {PACKAGES...} --no-fail-fast").run()?;
    wheel::test(sh, false)?;
    if !cfg!(target_os = "linux") {
        eprintln!("note: other subgroup sizes and 8 x 8 matrices are tested on lavapipe, on Linux");
        return Ok(());
    }
    let mut repeats = Vec::new();
    let has_conda = conda::client(sh).is_some();
    if has_conda {
        let driver = vulkan::lavapipe_with_matrices(sh)?;
        let listing = suite(sh).args(["matrices::", "--list"]).read()?;
        // This lavapipe compiles one shader at a time in a process, so each test gets its own.
        for test in listing.lines().filter_map(|line| line.strip_suffix(": test")) {
            let matrices = (suite(sh).args(["--exact", test]))
                .envs(vulkan::only(&driver))
                // The default follows the CPU, and the subgroup size with it.
                .env("LP_NATIVE_VECTOR_WIDTH", "256")
                .env("LANEFOLD_TEST_LAVAPIPE_MATRICES", "8");
            repeats.push(("8 x 8 cooperative matrices".to_owned(), Command::from(matrices)));
        }
        ensure!(!repeats.is_empty(), "the suite lists no test of matrices");
    }
    // At 1,024 bits lavapipe claims subgroups of 32 and computes them wrongly, as a broken driver would.
    for (vector_bits, subgroups) in [("128", "4"), ("256", "8"), ("512", "16"), ("1024", "broken")]
    {
        let lanes = (suite(sh).arg("lanes::"))
            .env("LP_NATIVE_VECTOR_WIDTH", vector_bits)
            .env("LANEFOLD_TEST_LAVAPIPE_SUBGROUPS", subgroups);
        repeats.push((format!("subgroups: {subgroups}"), lanes.into()));
    }
    eprintln!("\nRepeating some tests on lavapipe. Each run is shown when it ends.");
    // Each spends most of its time compiling on one core.
    repeats.into_iter().par_bridge().try_for_each(|(what, mut tests)| {
        let Output { status, stdout, stderr } = tests.output()?;
        let [stdout, stderr] = [&stdout, &stderr].map(|it| String::from_utf8_lossy(it));
        eprintln!("\nOn lavapipe, with {what}\n{stderr}{stdout}");
        ensure!(status.success(), "the tests failed on lavapipe, with {what}");
        Ok(())
    })?;
    if !has_conda {
        eprintln!(
            "note: 8 x 8 matrices were NOT tested; their driver needs micromamba, mamba or conda"
        );
    }
    Ok(())
}

pub(crate) fn soak(sh: &Shell, parts: &[String]) -> Result<()> {
    vulkan::ensure_driver(sh)?;
    sh.cmd(build(sh)?.join("examples").join("soak")).args(parts).run()?;
    if parts.is_empty() {
        suite(sh)
            .args(["stress::parsers", "a_damaged_file"])
            .env("PROPTEST_CASES", "50000")
            .run()?;
        suite(sh).arg("stress::programs").env("PROPTEST_CASES", "100").run()?;
    }
    Ok(())
}
