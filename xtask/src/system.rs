//! Packages of a Linux distribution.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

pub(crate) fn has_program(sh: &Shell, program: &str) -> bool {
    cmd!(sh, "{program} --version").quiet().ignore_status().output().is_ok()
}

pub(crate) fn is_root(sh: &Shell) -> Result<bool> {
    Ok(cmd!(sh, "id -u").read()? == "0")
}

/// Runs a package manager as root, once for each step.
pub(crate) fn manage(sh: &Shell, manager: &str, steps: &[&str]) -> Result<()> {
    let is_root = is_root(sh)?;
    ensure!(
        is_root || has_program(sh, "sudo"),
        "as root, run `{manager} {}`",
        steps[steps.len() - 1]
    );
    for step in steps {
        let command = if is_root { sh.cmd(manager) } else { sh.cmd("sudo").arg(manager) };
        command.args(step.split(' ')).env("DEBIAN_FRONTEND", "noninteractive").run()?;
    }
    Ok(())
}

/// Installs whichever of these packages of Debian's are missing.
pub(crate) fn ensure_debian(sh: &Shell, packages: &[&str]) -> Result<()> {
    let mut missing = Vec::new();
    for &package in packages {
        let status =
            cmd!(sh, "dpkg --status {package}").quiet().ignore_status().ignore_stderr().read();
        let status =
            status.with_context(|| format!("this needs Debian, for its package {package}"))?;
        missing.extend((!status.contains("install ok installed")).then_some(package));
    }
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing {} with apt-get.", missing.join(", "));
    let install = format!("install -y -qq --no-install-recommends {}", missing.join(" "));
    manage(sh, "apt-get", &["update -qq", &install])
}
