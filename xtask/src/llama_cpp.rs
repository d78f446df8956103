//! conda-forge's llama.cpp, which quantises test models and is a peer in benchmarks.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

const VERSION: &str = "9222";

/// Its Python package, which writes GGUF files.
pub(crate) const GGUF_PACKAGE: &str = "gguf==0.19.0";

/// Stands in for the BLAS back end, which a run on the GPU never uses, and whose MKL is very large.
const NO_BLAS: &str = "void *ggml_backend_blas_reg(void) { return 0; }";

/// The starts of the names of the libraries that a pack leaves out. It has a Vulkan loader of its own.
const LEFT_OUT: &[&str] = &["libggml-blas.", "libmkl_", "libvulkan."];

/// The folder of its programs.
pub(crate) fn programs(sh: &Shell) -> Result<PathBuf> {
    let prefix = crate::conda::install(sh, "llama.cpp", VERSION)?;
    Ok(prefix.join(if cfg!(windows) { "Library/bin" } else { "bin" }))
}

/// Writes a `.tar.xz` of `bin/llama-bench` and the libraries that it needs, for Linux.
pub(crate) fn pack(sh: &Shell, archive: &Path) -> Result<()> {
    let (programs, staged) = (programs(sh)?, sh.create_temp_dir()?);
    let (bench, staged) = (programs.join("llama-bench"), staged.path());
    sh.copy_file(&bench, sh.create_dir(staged.join("bin"))?)?;
    let libraries = sh.create_dir(staged.join("lib"))?;
    for line in cmd!(sh, "ldd {bench}").read()?.lines() {
        let Some((name, place)) = line.trim().split_once(" => ") else { continue };
        let path = Path::new(place.rsplit_once(" (").map_or(place, |(path, _)| path));
        // Its own are found as `bin/../lib`, and the rest are the system's.
        if path.starts_with(&programs) && !LEFT_OUT.iter().any(|it| name.starts_with(it)) {
            sh.copy_file(path, libraries.join(name))?;
        }
    }
    cmd!(sh, "cc -shared -fPIC -x c - -o {libraries}/libggml-blas.so.0").stdin(NO_BLAS).run()?;
    Ok(cmd!(sh, "tar --create --xz --file {archive} --directory {staged} bin lib").run()?)
}
