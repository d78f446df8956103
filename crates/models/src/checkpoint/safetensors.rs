//! The tensors of a transformers checkpoint, in one file or in shards.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use lanefold::safetensors::header::{self, dtype};
use serde::Deserialize;

use super::bytes::LFS_POINTER;
use super::stored::{Encoding, Index, Stored, about};
use super::{Bytes, Checkpoint};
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

    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for (name, shard) in &weight_map {
        shards.entry(shard).or_default().push(name);
    }
    let mut tensors = BTreeMap::new();
    for (shard, names) in shards {
        let path = folder.join(shard);
        let missing = || Error::file(&path, format!("is missing, though {SHARDS} lists it"));
        let mut held = parse(&path, &checkpoint.file(shard)?.ok_or_else(missing)?)?;
        for name in names {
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
    let header = header::parse(path, file)?;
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
