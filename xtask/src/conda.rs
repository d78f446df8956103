//! Programs from conda-forge, for when a system's own are too old.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// They take the same arguments.
const CLIENTS: &[&str] = &["micromamba", "mamba", "conda"];

pub(crate) fn client(sh: &Shell) -> Option<&'static str> {
    CLIENTS.iter().copied().find(|client| crate::system::has_program(sh, client))
}

/// The prefix of an environment under the target folder that holds this version of a package.
pub(crate) fn install(sh: &Shell, package: &str, version: &str) -> Result<PathBuf> {
    install_with(sh, &[package], version, &[])
}

/// The same for packages of one version, without what they depend on. The first names the environment.
pub(crate) fn install_alone(sh: &Shell, packages: &[&str], version: &str) -> Result<PathBuf> {
    install_with(sh, packages, version, &["--no-deps"])
}

fn install_with(sh: &Shell, packages: &[&str], version: &str, flags: &[&str]) -> Result<PathBuf> {
    let (root, package) = (crate::work_dir(sh, "conda")?, packages[0]);
    let prefix = root.join(format!("{package}-{version}"));
    // It holds the prefix, as an environment that is moved or copied still points at its old place.
    let stamp = prefix.join("installed");
    if sh.read_file(&stamp).is_ok_and(|text| prefix == *text) {
        return Ok(prefix);
    }
    let client = client(sh).with_context(|| {
        format!(
            "{package} {version} comes from conda-forge, so put micromamba, mamba or conda on PATH"
        )
    })?;
    eprintln!("Installing {package} {version} from conda-forge, under {}.", root.display());
    sh.remove_path(&prefix)?;
    let specs = packages.iter().map(|package| format!("{package}={version}"));
    cmd!(sh, "{client} create --yes --quiet --prefix {prefix} --override-channels --channel conda-forge {flags...} {specs...}").run()?;
    sh.write_file(stamp, prefix.to_string_lossy().as_bytes())?;
    Ok(prefix)
}
