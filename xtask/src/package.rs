//! The crates as they would be published.

use anyhow::Result;
use xshell::{Shell, cmd};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const CRATES: &[&str] = &[
    "lanefold",
    "lanefold-cli",
    "lanefold-conformance",
    "lanefold-core",
    "lanefold-cpu",
    "lanefold-kernels",
    "lanefold-models",
    "lanefold-templates",
    "lanefold-wgpu",
];

/// Packs them into `target/package`, and compiles what the archives hold, away from the checkout.
///
/// They are compiled together, as Cargo's own check would build wgpu again for each.
pub(crate) fn main(sh: &Shell) -> Result<()> {
    let packages = CRATES.iter().flat_map(|name| ["--package", name]);
    cmd!(sh, "cargo package --allow-dirty --no-verify {packages...}").run()?;

    let (archives, stage) = (crate::work_dir(sh, "package")?, sh.create_temp_dir()?);
    let mut manifest = String::from(
        "[workspace]\nresolver = '3'\nmembers = ['lanefold-*']\n\n[patch.crates-io]\n",
    );
    let stage = stage.path();
    for name in CRATES {
        cmd!(sh, "tar -xzmf {archives}/{name}-{VERSION}.crate -C {stage}").quiet().run()?;
        manifest += &format!("{name}.path = '{name}-{VERSION}'\n");
    }
    sh.write_file(stage.join("Cargo.toml"), manifest)?;
    sh.copy_file("Cargo.lock", stage)?;
    let check = cmd!(sh, "cargo check --workspace --lib --bins --examples");
    Ok((check.arg("--manifest-path").arg(stage.join("Cargo.toml")))
        .arg("--target-dir")
        .arg(archives.join("checked"))
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_INCREMENTAL", "0")
        .run()?)
}
