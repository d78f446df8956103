//! Building for another platform.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

pub(crate) const WASM: &str = "wasm32-unknown-unknown";
pub(crate) const APPLE: &str = "aarch64-apple-darwin";
pub(crate) const MSVC: &str = "x86_64-pc-windows-msvc";
pub(crate) const MINGW: &str = "x86_64-pc-windows-gnu";

/// The oldest since the workspace's `rust-version` that conda-forge has for all of those.
const CONDA_RUST: &str = "1.96.0";

/// `cargo TASK` for `target`, in which a warning is an error.
///
/// It uses the machine's Rust if rustup can add the target, and else conda-forge's.
pub(crate) fn cargo<'a>(sh: &'a Shell, task: &str, target: &str) -> Result<Cmd<'a>> {
    let libraries = cmd!(sh, "rustc --print target-libdir --target {target}").quiet().read()?;
    let add = || cmd!(sh, "rustup target add {target}").ignore_stderr().run().is_ok();
    let is_conda_here = crate::work_dir(sh, "conda")?.join(format!("rust-{CONDA_RUST}")).exists();
    let cargo = match Path::new(&libraries).exists() || !is_conda_here && add() {
        true => cmd!(sh, "cargo {task}").env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver"),
        false => from_conda(sh, task, target)?,
    };
    let flags = format!("target.{target}.rustflags=['--deny=warnings']");
    Ok(cargo.args(["--target", target, "--config", &flags, "--target-dir"]).arg(folder(sh)?))
}

/// Where a build of that profile leaves its files.
pub(crate) fn built(sh: &Shell, target: &str, profile: &str) -> Result<PathBuf> {
    Ok(folder(sh)?.join(target).join(profile))
}

/// Apart from the machine's own builds, which another compiler would throw away.
fn folder(sh: &Shell) -> Result<PathBuf> {
    crate::work_dir(sh, "cross")
}

fn from_conda<'a>(sh: &'a Shell, task: &str, target: &str) -> Result<Cmd<'a>> {
    let host = cmd!(sh, "rustc --print host-tuple").quiet().read()?;
    let libraries = [&host, WASM, APPLE, MSVC].map(|target| format!("rust-std-{target}"));
    let packages: Vec<_> =
        ["rust", "rust-src"].into_iter().chain(libraries.iter().map(String::as_str)).collect();
    let bin = crate::conda::install_alone(sh, &packages, CONDA_RUST)?.join("bin");
    // There is no built library for MinGW, and building one is a feature of the nightly compiler.
    let build_std = (target == MINGW).then_some("-Zbuild-std=std,panic_unwind");
    let linker = format!("target.{host}.linker='cc'");
    Ok(cmd!(sh, "{bin}/cargo {task} {build_std...} --config {linker}")
        .env("RUSTC", bin.join("rustc"))
        .env("RUSTC_WORKSPACE_WRAPPER", bin.join("clippy-driver"))
        // For every target, or the macros that they share would be built again.
        .env("RUSTC_BOOTSTRAP", "1"))
}
