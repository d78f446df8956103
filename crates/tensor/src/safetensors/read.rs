use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use safetensors::tensor::Metadata;

use super::header;
use crate::{Device, Error, Result, Tensor};

/// A mapped file, from which tensors load one at a time. The file must not change while it is open.
#[derive(Debug)]
pub struct Reader {
    path: PathBuf,
    map: Mmap,
    metadata: Metadata,
}

impl Reader {
    /// Maps the file and checks its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let map = map(path).map_err(|error| Error::file(path, error))?;
        let metadata = header::parse(path, &map)?;
        Ok(Self { path: path.into(), map, metadata })
    }

    /// The names of the tensors, in the file's order.
    pub fn names(&self) -> Vec<String> {
        self.metadata.offset_keys()
    }

    /// Uploads the tensor called `name`.
    pub fn load(&self, name: &str, device: &Device) -> Result<Tensor> {
        let fail = |problem: String| Error::file(&self.path, problem);
        let info = self.metadata.info(name).ok_or_else(|| {
            let mut names = self.names();
            if names.len() > 12 {
                names.splice(12.., ["...".into()]);
            }
            fail(format!("tensor `{name}` is missing; the file has {names:?}"))
        })?;
        let dtype = header::dtype(info.dtype).ok_or_else(|| {
            fail(format!(
                "tensor `{name}` has dtype {}, which Lanefold does not support",
                info.dtype
            ))
        })?;
        let data = &self.map[self.map.len() - self.metadata.data_len()..];
        let bytes = &data[info.data_offsets.0..info.data_offsets.1];
        Tensor::from_bytes(device, dtype, &info.shape, bytes).map_err(|error| match error {
            Error::Invalid(problem) => fail(format!("tensor `{name}`: {problem}")),
            error => error,
        })
    }
}

#[allow(unsafe_code)]
fn map(path: &Path) -> io::Result<Mmap> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("is not a regular file"));
    }
    // SAFETY: sound unless the file is rewritten in place while mapped, which `Reader` forbids and
    // `save` never does.
    unsafe { Mmap::map(&File::open(path)?) }
}

/// Uploads every tensor in the file. To take only some, use a [`Reader`].
pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<BTreeMap<String, Tensor>> {
    let reader = Reader::open(path)?;
    let load = |name: String| reader.load(&name, device).map(|tensor| (name, tensor));
    reader.names().into_iter().map(load).collect()
}
