//! Checkpoints and tokenizers, on files that the tests make.

mod gguf;
mod hub;
mod safetensors;
mod tokenizers;

use std::fmt::Debug;

use anyhow::Result;
use lanefold::{DType, Tensor};

fn floats(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.to_dtype(DType::F32)?.to_vec()?)
}

/// The error must name both the file and the cause.
#[track_caller]
pub(super) fn assert_refused<T: Debug>(result: lanefold::Result<T>, file: &str, cause: &str) {
    let message = crate::support::message(result);
    let (path, problem) = message.split_once(": ").unwrap_or_default();
    assert!(
        path.ends_with(file) && problem.contains(cause),
        "expected {file}, `{cause}`: {message}"
    );
}
