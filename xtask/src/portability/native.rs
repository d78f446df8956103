//! Drivers that run on Linux itself.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::Shell;

use super::Run;
use crate::reports::Verdict;
use crate::{conda, system, vulkan};

pub(super) fn lanefold(sh: &Shell) -> Result<PathBuf> {
    Ok(crate::test::build(sh)?.join("lanefold"))
}

pub(super) fn lavapipe(run: &Run<'_>, subgroup: u32) -> Result<Verdict> {
    // Debian's layer reports a false error on every shader.
    let layer = conda::install(run.sh, "vulkan-validation-layers", "1.4.341")?;
    let log = run.folder.join("validation.log");
    let lanefold = (run.sh.cmd(lanefold(run.sh)?))
        .env("WGPU_BACKEND", "vulkan")
        .env("LP_NATIVE_VECTOR_WIDTH", (32 * subgroup).to_string())
        .env("VK_LAYER_PATH", layer.join("share/vulkan/explicit_layer.d"))
        .env("LD_LIBRARY_PATH", layer.join("lib"))
        .env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
        .env("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true")
        .env("VK_KHRONOS_VALIDATION_REPORT_FLAGS", "error,info")
        // naga gives arrays in workgroup memory a stride, which the rule forbids and drivers ignore.
        .env("VK_KHRONOS_VALIDATION_MESSAGE_ID_FILTER", "VUID-StandaloneSpirv-None-10684")
        .env("VK_KHRONOS_VALIDATION_LOG_FILENAME", &log);
    let report = run.check(lanefold, "llvmpipe")?;
    let sizes = &report.caps["subgroups"];
    ensure!(sizes["min"] == subgroup && sizes["max"] == subgroup, "its subgroups are {sizes}");

    let messages = run.sh.read_file(&log)?;
    ensure!(messages.contains("Validation Information"), "the validation layer did not start");
    let mut verdict = report.verdict()?;
    if messages.contains("Validation Error") {
        verdict.faults.push(format!("Vulkan's validation found errors, in {}", log.display()));
    }
    Ok(verdict)
}

pub(super) fn swiftshader(run: &Run<'_>) -> Result<Verdict> {
    system::ensure_debian(run.sh, &["chromium"])?;
    let driver = vulkan::only(Path::new("/usr/lib/chromium/vk_swiftshader_icd.json"));
    let lanefold = run.sh.cmd(lanefold(run.sh)?).env("WGPU_BACKEND", "vulkan").envs(driver);
    run.check(lanefold, "swiftshader")?.verdict()
}

pub(super) fn gl(run: &Run<'_>) -> Result<Verdict> {
    system::ensure_debian(run.sh, &["libegl1", "libegl-mesa0", "libgl1-mesa-dri"])?;
    let settings =
        [("WGPU_BACKEND", "gl"), ("EGL_PLATFORM", "surfaceless"), ("LIBGL_ALWAYS_SOFTWARE", "1")];
    run.check(run.sh.cmd(lanefold(run.sh)?).envs(settings), "gl")?.verdict()
}
