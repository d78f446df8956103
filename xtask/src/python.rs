use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::system;

/// The machine's own interpreter.
pub(crate) const SYSTEM: &str = if cfg!(windows) { "python" } else { "python3" };

/// The interpreter of a virtual environment under the target folder, with `packages` installed.
///
/// It sees the machine's packages too, so that a PyTorch built for its GPU need not be fetched again.
pub(crate) fn with_packages(sh: &Shell, name: &str, packages: &[&str]) -> Result<PathBuf> {
    let venv = crate::work_dir(sh, name)?;
    let python = venv.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    if !python.exists() {
        // Debian ships Python without it.
        let has_venv =
            cmd!(sh, "{SYSTEM} -c 'import ensurepip'").quiet().ignore_stderr().run().is_ok();
        if !has_venv && system::has_program(sh, "apt-get") {
            system::ensure_debian(sh, &["python3-venv"])?;
        }
        let created = cmd!(sh, "{SYSTEM} -m venv --system-site-packages {venv}").run();
        if created.is_err() {
            // It may have left an interpreter with no pip.
            sh.remove_path(&venv)?;
        }
        created.context("this task needs Python 3 with its venv module")?;
    }
    cmd!(sh, "{python} -m pip install --quiet --disable-pip-version-check {packages...}").run()?;
    Ok(python)
}

/// Installs a wheel over any of the same version.
pub(crate) fn install_afresh(sh: &Shell, python: &Path, wheel: &Path) -> Result<()> {
    let flags = ["--quiet", "--disable-pip-version-check", "--force-reinstall"];
    Ok(cmd!(sh, "{python} -m pip install {flags...} {wheel}").run()?)
}
