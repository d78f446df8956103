//! The wheel of the ONNX Runtime plug-in, and its tests.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::python;

const MODULE: &str = "onnxruntime_ep_lanefold";
const VERSION: &str = env!("CARGO_PKG_VERSION");

const TEST_PACKAGES: &[&str] = &["onnxruntime==1.32.0", "onnx==1.24.0", "pytest==9.*"];
const MODEL_PACKAGES: &[&str] = &["huggingface_hub", "tokenizers==0.23.*", "timm"];

/// The library needs no newer glibc or macOS than it was built on.
const PLATFORM: &str = "import platform, sysconfig
tag, (libc, version) = sysconfig.get_platform(), platform.libc_ver()
if libc == 'glibc':
    tag = f'manylinux_{version}_{platform.machine()}'
elif tag.startswith('macosx'):
    tag = f'macosx_11_0_{platform.machine()}'
print(tag.replace('-', '_').replace('.', '_'))";

/// Builds it into `target/wheels`.
pub(crate) fn build(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo build --release --package lanefold-ort").run()?;
    pack(sh, "release", &crate::work_dir(sh, "wheels")?)
}

/// Installs a wheel of the development build in an environment of its own, and tests that.
pub(crate) fn test(sh: &Shell, real_models: bool) -> Result<()> {
    crate::test::build(sh)?;
    let wheel = pack(sh, "debug", &crate::work_dir(sh, "debug/wheels")?)?;
    let (name, extra) =
        if real_models { ("onnx-models-venv", MODEL_PACKAGES) } else { ("onnx-venv", &[][..]) };
    let python = python::with_packages(sh, name, &[TEST_PACKAGES, extra].concat())?;
    python::install_afresh(sh, &python, &wheel)?;
    let tests = if real_models { "tests/onnx/real_models.py" } else { "tests/onnx" };
    Ok(cmd!(sh, "{python} -m pytest --quiet {tests}").run()?)
}

fn pack(sh: &Shell, profile: &str, destination: &Path) -> Result<PathBuf> {
    let python = python::with_packages(sh, "wheel-venv", &["wheel==0.45.*"])?;
    let tag = format!("py3-none-{}", cmd!(sh, "{python} -c {PLATFORM}").quiet().read()?);
    let stage = sh.create_temp_dir()?;
    let [module, info] = [MODULE.into(), format!("{MODULE}-{VERSION}.dist-info")]
        .map(|it: String| stage.path().join(it));

    let library = format!("{DLL_PREFIX}onnxruntime_providers_lanefold{DLL_SUFFIX}");
    let sources = sh
        .read_dir(Path::new("crates/ort/python").join(MODULE))?
        .into_iter()
        .filter(|it| it.is_file());
    for file in sources.chain([crate::work_dir(sh, profile)?.join(library)]) {
        sh.copy_file(file, sh.create_dir(&module)?)?;
    }
    let mut metadata = format!(
        "Metadata-Version: 2.4\nName: onnxruntime-ep-lanefold\nVersion: {VERSION}\nRequires-Python: >=3.10\n\
         Summary: Lanefold as a plug-in execution provider of ONNX Runtime 1.24 and later\n\
         License-Expression: MIT OR Apache-2.0\n"
    );
    for licence in ["LICENSE-MIT", "LICENSE-APACHE"] {
        sh.copy_file(licence, sh.create_dir(info.join("licenses"))?)?;
        metadata += &format!("License-File: {licence}\n");
    }
    sh.write_file(info.join("METADATA"), metadata)?;
    sh.write_file(
        info.join("WHEEL"),
        format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n"),
    )?;

    let stage = stage.path();
    cmd!(sh, "{python} -m wheel pack {stage} --dest-dir {destination}").run()?;
    let wheel = destination.join(format!("{MODULE}-{VERSION}-{tag}.whl"));
    wheel.is_file().then_some(wheel).context("the wheel was not written")
}
