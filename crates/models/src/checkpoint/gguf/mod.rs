//! The header of a GGUF file, versions 2 and 3.
//!
//! No number in the file is trusted: each count is held to a limit and to the bytes that remain before
//! anything is made from it.

mod cursor;
mod metadata;
mod tensors;

use std::path::Path;

use super::Bytes;
use super::bytes::LFS_POINTER;
use super::stored::Index;
use crate::{Error, Result};
use cursor::Cursor;
pub use metadata::{Metadata, MetadataValue};

const MAX_HEADER_BYTES: usize = 256 << 20;
const MAX_KEYS: usize = 1 << 16;
const MAX_TENSORS: usize = 1 << 16;
const MAX_NAME_BYTES: usize = 1 << 10;
const MAX_ARRAY_LEN: usize = 1 << 21;
const MAX_RANK: u32 = 4;

const DEFAULT_ALIGNMENT: u64 = 32;

/// What is wrong with the file, as the rest of a sentence that starts with its name.
type Parsed<T> = Result<T, String>;

pub(super) struct Gguf {
    pub metadata: Metadata,
    pub tensors: Index,
}

impl Gguf {
    pub(super) fn parse(path: &Path, file: Bytes) -> Result<Self> {
        let fail = |problem: String| Error::file(path, problem);
        if file.is_lfs_pointer() {
            return Err(fail(LFS_POINTER.into()));
        }
        let mut cursor = Cursor::new(&file, 0);
        let (tensors, keys) = preamble(&mut cursor).map_err(fail)?;
        let metadata = Metadata::parse(path, &file, &mut cursor, keys).map_err(fail)?;

        if let Some(parts @ 2..) = metadata.get::<u64>("split.count")? {
            let advice = "join them with `llama-gguf-split --merge`";
            return Err(fail(format!("is one of {parts} parts of a model: {advice}")));
        }
        let alignment = metadata.get("general.alignment")?.unwrap_or(DEFAULT_ALIGNMENT);
        if !alignment.is_power_of_two() {
            return Err(fail(format!("has an alignment of {alignment}, expected a power of two")));
        }
        let tensors = tensors::parse(path, &file, &mut cursor, tensors, alignment).map_err(fail)?;
        Ok(Self { metadata, tensors })
    }
}

/// The numbers of tensors and of keys.
fn preamble(cursor: &mut Cursor<'_>) -> Parsed<(usize, usize)> {
    if cursor.array().ok() != Some(*b"GGUF") {
        return Err("is not a GGUF file".into());
    }
    match cursor.u32()? {
        2 | 3 => {}
        version if matches!(version.swap_bytes(), 2 | 3) => {
            return Err("is a big-endian GGUF, which is not supported".into());
        }
        version => return Err(format!("has GGUF version {version}, expected 2 or 3")),
    }
    // The least that each can take: an empty name, and then no axes or a value of one byte.
    Ok((cursor.count("tensors", 24, MAX_TENSORS)?, cursor.count("metadata keys", 13, MAX_KEYS)?))
}
