//! What a file says of its tensors. Not for users: it may change in any release.

use std::path::Path;

use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::{DType, Error, Result};

pub(super) const DTYPES: &[(DType, Dtype)] = &[
    (DType::F32, Dtype::F32),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::I32, Dtype::I32),
    (DType::U32, Dtype::U32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::Bool, Dtype::BOOL),
];

pub fn parse(path: &Path, file: &[u8]) -> Result<Metadata> {
    use SafeTensorError::{HeaderTooSmall, InvalidHeaderLength, MetadataIncompleteBuffer};
    SafeTensors::read_metadata(file).map(|(_, header)| header).map_err(|error| {
        let verdict = match error {
            HeaderTooSmall | InvalidHeaderLength => "is truncated, or is not a safetensors file",
            MetadataIncompleteBuffer => "is truncated, or longer than its header says",
            _ => "is not a valid safetensors file",
        };
        Error::file(path, format!("{verdict} ({})", printable(&error.to_string())))
    })
}

pub fn dtype(stored: Dtype) -> Option<DType> {
    DTYPES.iter().find(|it| it.1 == stored).map(|it| it.0)
}

/// A file's own text, made short and safe to show in a terminal.
pub fn printable(text: &str) -> String {
    const MAX_CHARS: usize = 120;
    let mut chars = text.chars().map(|it| if it.is_control() { '\u{fffd}' } else { it });
    let start: String = chars.by_ref().take(MAX_CHARS).collect();
    if chars.next().is_some() { start + "..." } else { start }
}
