//! Building for another platform.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

pub(crate) const WASM: &str = "wasm32-unknown-unknown";
pub(crate) const APPLE: &str = "aarch64-apple-darwin";
pub(crate) const MSVC: &str = "x86_64-pc-windows-msvc";
pub(crate) const MINGW: &str = "x86_64-pc-windows-gnu";

/// The profile in Cargo.toml.
pub(crate) const RIG: &str = "rig";

/// The oldest since the workspace's `rust-version` that conda-forge has for all of those.
const CONDA_RUST: &str = "1.96.0";

/// `cargo TASK` for `target`, in a profile. In the rigs' own, clippy runs too, and a warning is an error.
///
/// It uses the machine's Rust if rustup can add the target, and else conda-forge's.
pub(crate) fn cargo<'a>(sh: &'a Shell, task: &str, target: &str, profile: &str) -> Result<Cmd<'a>> {
    let libraries = cmd!(sh, "rustc --print target-libdir --target {target}").quiet().read()?;
    let add = || cmd!(sh, "rustup target add {target}").ignore_stderr().run().is_ok();
    let is_conda_here = crate::work_dir(sh, "conda")?.join(format!("rust-{CONDA_RUST}")).exists();
    let (mut cargo, bin) = match Path::new(&libraries).exists() || !is_conda_here && add() {
        true => (cmd!(sh, "cargo {task}"), PathBuf::new()),
        false => from_conda(sh, task, target)?,
    };
    if profile == RIG {
        let flags = format!("target.{target}.rustflags=['--deny=warnings']");
        cargo = cargo
            .args(["--config", &flags])
            .env("RUSTC_WORKSPACE_WRAPPER", bin.join("clippy-driver"));
    }
    Ok(cargo.args(["--target", target, "--profile", profile, "--target-dir"]).arg(folder(sh)?))
}

/// Where a build of that profile leaves its files.
pub(crate) fn built(sh: &Shell, target: &str, profile: &str) -> Result<PathBuf> {
    Ok(folder(sh)?.join(target).join(profile))
}

/// Apart from the machine's own builds, which another compiler would throw away.
fn folder(sh: &Shell) -> Result<PathBuf> {
    crate::work_dir(sh, "cross")
}

/// The command, and the folder of its programs.
fn from_conda<'a>(sh: &'a Shell, task: &str, target: &str) -> Result<(Cmd<'a>, PathBuf)> {
    ensure!(cfg!(unix), "install Rust's target {target}, as with `rustup target add {target}`");
    let host = cmd!(sh, "rustc --print host-tuple").quiet().read()?;
    let libraries = [&host, WASM, APPLE, MSVC].map(|target| format!("rust-std-{target}"));
    let packages: Vec<_> =
        ["rust", "rust-src"].into_iter().chain(libraries.iter().map(String::as_str)).collect();
    let bin = crate::conda::install_alone(sh, &packages, CONDA_RUST)?.join("bin");
    // There is no built library for MinGW, and building one is a feature of the nightly compiler.
    let build_std = (target == MINGW).then_some("-Zbuild-std=std,panic_unwind");
    let linker = format!("target.{host}.linker='cc'");
    let cargo = cmd!(sh, "{bin}/cargo {task} {build_std...} --config {linker}")
        .env("RUSTC", bin.join("rustc"))
        // For every target, or the macros that they share would be built again.
        .env("RUSTC_BOOTSTRAP", "1");
    Ok((cargo, bin))
}
