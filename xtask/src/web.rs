//! The page under examples/web.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::toolchain::{self, WASM};

pub(crate) fn main(sh: &Shell) -> Result<()> {
    let (site, python) = (build(sh, "release")?, crate::python::SYSTEM);
    println!("Serve it from localhost or over HTTPS, as with:");
    println!("{python} -m http.server --bind 127.0.0.1 --directory {}", site.display());
    Ok(())
}

/// Builds it into `target/web`, a folder of static files.
pub(crate) fn build(sh: &Shell, profile: &str) -> Result<PathBuf> {
    toolchain::cargo(sh, "build", WASM, profile)?.args(["--package", "lanefold-web"]).run()?;
    let module = toolchain::built(sh, WASM, profile)?.join("lanefold_web.wasm");
    let site = crate::work_dir(sh, "web")?;
    cmd!(sh, "cargo run --quiet --package xtask-bindgen -- {module} {site}").run()?;
    for file in sh.read_dir("examples/web/page")? {
        sh.copy_file(file, &site)?;
    }
    Ok(site)
}
