//! The files that commands write tensors to.

use std::path::Path;

use anyhow::{Result, bail};
use lanefold::safetensors::Reader;

/// An output replaces only an earlier one, so that a slip cannot destroy a model or a text.
pub(crate) fn check_replaceable(path: &Path, is_output: impl Fn(&str) -> bool) -> Result<()> {
    if !path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) {
        return Ok(());
    }
    let problem = match Reader::open(path) {
        Ok(earlier) if earlier.names().iter().all(|name| is_output(name)) => return Ok(()),
        Ok(_) => format!("{}: holds other tensors", path.display()),
        Err(error) => error.to_string(),
    };
    bail!("{problem}, and the output would replace it")
}

pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
