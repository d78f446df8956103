//! The tensors of a transformers checkpoint, in one file or in shards.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use lanefold::DType;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::Deserialize;

use super::bytes::LFS_POINTER;
use super::stored::{Encoding, Index, Stored, about};
use super::{Bytes, Checkpoint, printable};
use crate::{Error, Result};

const SINGLE: &str = "model.safetensors";
pub(super) const SHARDS: &str = "model.safetensors.index.json";

#[derive(Deserialize)]
struct Shards {
    weight_map: BTreeMap<String, String>,
}

pub(super) fn index(checkpoint: &Checkpoint) -> Result<Index> {
    let folder = checkpoint.path();
    if let Some(file) = checkpoint.file(SINGLE)? {
        let path = folder.join(SINGLE);
        return Ok(Index { tensors: parse(&path, &file)?, path });
    }
    let Some(Shards { weight_map }) = checkpoint.optional_json(SHARDS)? else {
        return Err(Error::file(folder, format!("has neither {SINGLE} nor {SHARDS}")));
    };

    let mut tensors = BTreeMap::new();
    for shard in weight_map.values().collect::<BTreeSet<_>>() {
        let path = folder.join(shard);
        let missing = || Error::file(&path, format!("is missing, though {SHARDS} lists it"));
        let mut held = parse(&path, &checkpoint.file(shard)?.ok_or_else(missing)?)?;
        for (name, _) in weight_map.iter().filter(|(_, place)| *place == shard) {
            let problem = || about(name, format!("is missing, though {SHARDS} puts it here"));
            tensors
                .extend([held.remove_entry(name).ok_or_else(|| Error::file(&path, problem()))?]);
        }
    }
    Ok(Index { path: folder.join(SHARDS), tensors })
}

pub(super) fn parse(path: &Path, file: &Bytes) -> Result<BTreeMap<String, Stored>> {
    if file.is_lfs_pointer() {
        return Err(Error::file(path, LFS_POINTER));
    }
    let (_, header) = SafeTensors::read_metadata(file).map_err(|error| {
        use SafeTensorError::{HeaderTooSmall, InvalidHeaderLength, MetadataIncompleteBuffer};
        let verdict = match error {
            HeaderTooSmall | InvalidHeaderLength => "is truncated, or is not a safetensors file",
            MetadataIncompleteBuffer => "is truncated, or longer than its header says",
            _ => "is not a valid safetensors file",
        };
        Error::file(path, format!("{verdict} ({})", printable(&error.to_string())))
    })?;

    let (path, data) = (Arc::<Path>::from(path), file.len() - header.data_len());
    let tensors = header.tensors().into_iter().map(|(name, info)| {
        let stored = Stored {
            path: Arc::clone(&path),
            file: file.clone(),
            range: data + info.data_offsets.0..data + info.data_offsets.1,
            shape: info.shape.clone(),
            encoding: dtype(info.dtype).map(Encoding::Dense).ok_or_else(|| info.dtype.to_string()),
        };
        (name, stored)
    });
    Ok(tensors.collect())
}

fn dtype(stored: Dtype) -> Option<DType> {
    Some(match stored {
        Dtype::F32 => DType::F32,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::I32 => DType::I32,
        Dtype::U32 => DType::U32,
        Dtype::I64 => DType::I64,
        Dtype::U8 => DType::U8,
        Dtype::BOOL => DType::Bool,
        _ => return None,
    })
}
