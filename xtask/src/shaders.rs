use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use lanefold_kernels::{Caps, Kernel};
use xshell::{Shell, cmd};

use crate::specialisations::{browser_form, native_form, reached};
use crate::translate::Shader;

/// Dawn's bindings for Node, which hold Tint.
const TINT_PACKAGE: &str = "webgpu@0.6.2";

pub(crate) fn main(sh: &Shell) -> Result<()> {
    let tint = install_tint(sh)?;
    let for_tint = tint.join("shaders");
    sh.remove_path(&for_tint)?;

    let (mut native, mut browser) = (HashSet::new(), HashSet::new());
    for (preset, caps) in Caps::presets() {
        let native_caps = native_form(caps.clone());
        for (name, kernel) in reached(&native_caps)? {
            if native.insert(kernel.clone()) {
                translate(&kernel, &native_caps).with_context(|| format!("{preset}: {name}"))?;
            }
        }
        for (name, kernel) in reached(&browser_form(caps))? {
            if browser.insert(kernel.clone()) {
                sh.write_file(for_tint.join(format!("{preset}.{name}.wgsl")), kernel.wgsl()?)?;
            }
        }
    }
    println!("naga: {} shaders are valid, and translate to SPIR-V, MSL and HLSL", native.len());
    run_tint(sh, &tint, &for_tint)
}

fn translate(kernel: &Kernel, caps: &Caps) -> Result<()> {
    let shader = Shader::parse(&kernel.wgsl()?, caps)?;
    shader.check_workgroup_memory(caps.workgroup_bytes)?;
    shader.spirv().context("SPIR-V")?;
    shader.msl().context("MSL")?;
    if !kernel.uses_matrices() {
        shader.hlsl().context("HLSL")?;
    }
    Ok(())
}

fn install_tint(sh: &Shell) -> Result<std::path::PathBuf> {
    let version = cmd!(sh, "node --version").quiet().read().unwrap_or_default();
    let major =
        version.trim_start_matches('v').split('.').next().and_then(|major| major.parse().ok());
    anyhow::ensure!(
        major >= Some(18),
        "checking shaders with Tint needs Node.js 18 or later, and npm"
    );
    let dir = crate::work_dir(sh, TINT_PACKAGE)?;
    if !dir.join("node_modules/webgpu").exists() {
        eprintln!("Installing Tint, from the npm package {TINT_PACKAGE}.");
        let npm = if cfg!(windows) { "npm.cmd" } else { "npm" };
        let installed =
            cmd!(sh, "{npm} install --silent --no-save --prefix {dir} {TINT_PACKAGE}").run();
        installed.context("npm could not install Tint")?;
    }
    Ok(dir)
}

fn run_tint(sh: &Shell, tint: &Path, shaders: &Path) -> Result<()> {
    // Node looks for packages beside the script.
    let script = tint.join("tint.mjs");
    sh.write_file(&script, include_str!("tint.mjs"))?;
    cmd!(sh, "node {script} {shaders}").quiet().run().context("Tint rejected some shaders")
}
