use anyhow::Result;
use xshell::{Shell, cmd};

pub(crate) fn main(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo clippy --workspace --all-targets -- --deny warnings").run()?;
    cmd!(sh, "cargo clippy --package lanefold --no-default-features -- --deny warnings").run()?;
    api(sh, false)?;

    let actionlint = crate::conda::install(sh, "actionlint", "1.7.12")?;
    let actionlint =
        actionlint.join(if cfg!(windows) { "Library/bin" } else { "bin" }).join("actionlint");
    cmd!(sh, "{actionlint} .github/workflows/check.yml").run()?;

    let python = crate::python::with_packages(sh, "lint-venv", &["ruff==0.17.8", "mypy==2.5.0"])?;
    cmd!(sh, "{python} xtask/peers/chart.py --check docs/chart.json docs/chart.svg").run()?;
    cmd!(sh, "{python} -m ruff check").run()?;
    cmd!(sh, "{python} -m ruff format --check").run()?;
    Ok(cmd!(sh, "{python} -m mypy").run()?)
}

pub(crate) fn api(sh: &Shell, add: bool) -> Result<()> {
    let (docs, add) = (crate::work_dir(sh, "doc")?, add.then_some("--add"));
    Ok(cmd!(sh, "cargo run --quiet --package xtask-api -- {docs} {add...}").run()?)
}
