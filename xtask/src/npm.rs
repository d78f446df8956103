//! Scripts for Node, and the packages that they import.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

/// Dawn's bindings for Node, which hold Tint, and Microsoft's shader compilers for Windows.
pub(crate) const WEBGPU: Package = Package { name: "webgpu", version: "0.6.2" };

/// Later ones refuse Debian 12's Node.js.
pub(crate) const PLAYWRIGHT: Package = Package { name: "playwright-core", version: "1.60.0" };

pub(crate) struct Package {
    name: &'static str,
    version: &'static str,
}

impl Package {
    /// Installs it under the target folder, and gives its own folder.
    pub(crate) fn install(&self, sh: &Shell) -> Result<PathBuf> {
        let spec = format!("{}@{}", self.name, self.version);
        let version = cmd!(sh, "node --version").quiet().read().unwrap_or_default();
        let major =
            version.trim_start_matches('v').split('.').next().and_then(|it| it.parse().ok());
        ensure!(major >= Some(18), "{spec} needs Node.js 18 or later, and npm");
        let prefix = crate::work_dir(sh, &spec)?;
        let folder = prefix.join("node_modules").join(self.name);
        if !folder.exists() {
            eprintln!("Installing the npm package {spec}, under {}.", prefix.display());
            let npm = if cfg!(windows) { "npm.cmd" } else { "npm" };
            let installed =
                cmd!(sh, "{npm} install --silent --no-save --prefix {prefix} {spec}").run();
            installed.with_context(|| format!("npm could not install {spec}"))?;
        }
        Ok(folder)
    }

    /// A command that runs a script which imports this package.
    pub(crate) fn script<'a>(&self, sh: &'a Shell, source: &str) -> Result<Cmd<'a>> {
        // Node looks for packages from the script's own folder.
        let script = self.install(sh)?.with_file_name("script.mjs");
        sh.write_file(&script, source)?;
        Ok(cmd!(sh, "node {script}").quiet())
    }
}
