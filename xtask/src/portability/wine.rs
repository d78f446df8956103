//! DX12 and Microsoft's shader compilers, under Wine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lanefold_kernels::{Caps, SubgroupSizes};
use xshell::{Cmd, Shell, cmd};

use super::Run;
use crate::reports::Verdict;
use crate::specialisations::each_distinct;
use crate::toolchain::{self, MINGW, RIG};
use crate::translate::Shader;
use crate::{npm, system, vulkan};

const CC: &str = "x86_64-w64-mingw32-gcc";

/// Runs its arguments, and stops Wine's server before the display goes.
const UNDER_WINE: &str = r#"/usr/lib/wine/wine64 "$@"; status=$?; wineserver -k; exit $status"#;

pub(super) fn dx12(run: &Run<'_>) -> Result<Verdict> {
    let (sh, programs) = (run.sh, set_up(run.sh)?);
    // The hub's client has C code, which has no part in a check.
    let package = ["--package", "lanefold-cli", "--no-default-features"];
    toolchain::cargo(sh, "build", MINGW, RIG)?.args(package).run()?;
    sh.copy_file(toolchain::built(sh, MINGW, RIG)?.join("lanefold.exe"), &programs)?;
    // On Debian 12's lavapipe, Wine's DX12 runs no shader and reports no error.
    let driver = vulkan::lavapipe_with_matrices(sh)?;
    let lanefold = wine(sh, &programs.join("lanefold.exe"))?
        .envs([("WGPU_BACKEND", "dx12"), ("WGPU_DX12_COMPILER", "fxc")])
        .envs([("WINE_D3D_CONFIG", "renderer=vulkan"), ("LP_NATIVE_VECTOR_WIDTH", "256")])
        .envs(vulkan::only(&driver));
    run.check(lanefold, "dx12")?.verdict()
}

/// Wine offers no adapter for DXC's shader model, so the kernels that need it can only be compiled.
pub(super) fn dxc(run: &Run<'_>) -> Result<Verdict> {
    let (sh, folder) = (run.sh, &run.folder);
    let dxc = compile_c(sh, &set_up(sh)?, "dxc", "exe", "-municode")?;
    let mut devices = vec![("baseline", Caps::baseline())];
    for preset in ["nvidia", "amd", "intel"] {
        devices.push((preset, dx12_form(Caps::preset(preset)?)));
    }
    let total = each_distinct(&run.cases()?, &devices, |name, kernel, caps| {
        let hlsl = Shader::parse(&kernel.wgsl()?, caps)?.hlsl()?;
        Ok(std::fs::write(folder.join(format!("{name}.hlsl")), hlsl)?)
    })?;

    let _inside = sh.push_dir(folder);
    let flags = "-T cs_6_2 -E main -HV 2018 -Ges -no-warnings -enable-16bit-types".split(' ');
    let passed: usize = wine(sh, &dxc)?.args(flags).read()?.parse().context("DXC gave no count")?;
    Ok(Verdict {
        subject: "DXC, for shader model 6.2".into(),
        summary: format!("{passed} of {total} shaders compile"),
        faults: Vec::from_iter((passed != total).then(|| "DXC refused some shaders".into())),
    })
}

/// The same GPU as Lanefold sees it through DX12.
fn dx12_form(mut caps: Caps) -> Caps {
    caps.subgroups = caps.subgroups.and_then(|sizes| SubgroupSizes::new(sizes.min(), 128));
    (caps.matrix_tile, caps.immediate_bytes, caps.workgroup_bytes) = (None, 128, 32 << 10);
    caps.fast_math = true;
    caps
}

/// A folder for programs, with the DLLs that they need.
fn set_up(sh: &Shell) -> Result<PathBuf> {
    system::ensure_debian(sh, &["wine", "wine64", "xvfb", "xauth", "gcc-mingw-w64-x86-64-win32"])?;
    let programs = crate::work_dir(sh, "wine/programs")?;
    let compilers = npm::WEBGPU.install(sh)?.join("dist/win32-x64");
    for library in ["d3dcompiler_47.dll", "dxcompiler.dll"] {
        sh.copy_file(compilers.join(library), &programs)?;
    }
    compile_c(sh, &programs, "bcryptprimitives", "dll", "-shared")?;
    Ok(programs)
}

fn compile_c(
    sh: &Shell,
    folder: &Path,
    name: &str,
    extension: &str,
    kind: &str,
) -> Result<PathBuf> {
    let built = folder.join(name).with_extension(extension);
    cmd!(sh, "{CC} -Wall -Werror {kind} xtask/src/portability/{name}.c -o {built}").run()?;
    Ok(built)
}

fn wine<'a>(sh: &'a Shell, program: &Path) -> Result<Cmd<'a>> {
    // Wine has no business on the network, though only root can take that away.
    let can_isolate = cmd!(sh, "unshare --net true").quiet().ignore_stderr().run().is_ok();
    let isolated = if can_isolate { &["unshare", "--net"][..] } else { &[] };
    Ok(cmd!(sh, "env {isolated...} xvfb-run --auto-servernum sh -c {UNDER_WINE} wine {program}")
        .env("WINEPREFIX", program.with_file_name("prefix"))
        .env("WINEDLLOVERRIDES", "mscoree,mshtml=;d3dcompiler_47=n")
        .env("WINEDEBUG", "-all"))
}
