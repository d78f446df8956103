use std::fs;

use anyhow::{Context, Result};
use lanefold_kernels::{Caps, Kernel};
use xshell::Shell;

use crate::npm;
use crate::specialisations::{browser_form, each_distinct, native_form};
use crate::translate::Shader;

pub(crate) fn main(sh: &Shell) -> Result<()> {
    let tint = npm::WEBGPU.script(sh, include_str!("tint.mjs"))?;
    let cases = lanefold_conformance::cases()?;
    let presets = |form: fn(Caps) -> Caps| {
        Vec::from_iter(Caps::presets().map(|(name, caps)| (name, form(caps))))
    };

    let count =
        each_distinct(&cases, &presets(native_form), |_, kernel, caps| translate(kernel, caps))?;
    println!("naga: {count} shaders are valid, and translate to SPIR-V, MSL and HLSL");

    sh.remove_path(crate::work_dir(sh, "tint")?)?;
    let folder = crate::work_dir(sh, "tint")?;
    each_distinct(&cases, &presets(browser_form), |name, kernel, _| {
        Ok(fs::write(folder.join(format!("{name}.wgsl")), kernel.wgsl()?)?)
    })?;
    tint.arg(folder).run().context("Tint rejected some shaders")
}

fn translate(kernel: &Kernel, caps: &Caps) -> Result<()> {
    let shader = Shader::parse(&kernel.wgsl()?, caps)?;
    shader.check_workgroup_memory(caps.workgroup_bytes)?;
    shader.check_builtins()?;
    shader.check_stores()?;
    shader.spirv().context("SPIR-V")?;
    shader.msl().context("MSL")?;
    if !kernel.uses_matrices() {
        shader.hlsl().context("HLSL")?;
    }
    Ok(())
}
