//! The tests of real models, and the GGUF files that they read.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use crate::llama_cpp::GGUF_PACKAGE;

const CONVERTER_NEEDS: &[&str] = &[GGUF_PACKAGE, "huggingface_hub", "ml_dtypes", "safetensors"];

pub(crate) fn main(sh: &Shell) -> Result<()> {
    crate::vulkan::ensure_driver(sh)?;
    let folder = gguf_files(sh)?;
    // One at a time, as each fills a software device's cores and a good part of memory.
    let options = ["--ignored", "--nocapture", "--test-threads=1"];
    let tests = crate::test::suite(sh).args(options).arg("models::");
    Ok(tests.env("LANEFOLD_TEST_GGUF_DIR", folder).run()?)
}

/// A folder that holds SmolLM2 in f16, and as llama.cpp quantises it.
fn gguf_files(sh: &Shell) -> Result<PathBuf> {
    let folder = crate::work_dir(sh, "gguf")?;
    let [whole, draft] = ["smollm2-f16.gguf", "draft.gguf"].map(|name| folder.join(name));
    // A run that is interrupted must not leave a file that the next would trust.
    let make = |command: Cmd<'_>, file: &Path| -> Result<()> {
        command.run()?;
        Ok(std::fs::rename(&draft, file)?)
    };
    if !whole.exists() {
        let python = crate::python::with_packages(sh, "gguf-venv", CONVERTER_NEEDS)?;
        make(cmd!(sh, "{python} tests/data/models/make_smollm2_gguf.py {draft}"), &whole)?;
    }
    for format in ["q8_0", "q4_0", "q4_k_m"] {
        let file = folder.join(format!("smollm2-{format}.gguf"));
        if !file.exists() {
            let bin = crate::llama_cpp::programs(sh)?;
            make(cmd!(sh, "{bin}/llama-quantize {whole} {draft} {format}"), &file)?;
        }
    }
    Ok(folder)
}
