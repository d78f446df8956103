//! Tensors in [safetensors](https://huggingface.co/docs/safetensors) files.
//!
//! ```
//! use lanefold::{Device, Tensor, safetensors};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.safetensors");
//! let device = Device::cpu();
//! safetensors::save(&path, [("bias", &Tensor::from_slice(&device, &[2], &[0.5, 2.0])?)])?;
//! let tensors = safetensors::load(&path, &device)?;
//! assert_eq!(tensors["bias"].to_vec::<f32>()?, [0.5, 2.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ::safetensors::tensor::{Metadata, TensorView};
use ::safetensors::{Dtype, SafeTensorError, SafeTensors};
use memmap2::Mmap;

use crate::{DType, Device, Error, Result, Tensor};

const DTYPES: &[(DType, Dtype)] = &[
    (DType::F32, Dtype::F32),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::I32, Dtype::I32),
    (DType::U32, Dtype::U32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::Bool, Dtype::BOOL),
];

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
        let (_, metadata) = SafeTensors::read_metadata(&map).map_err(|error| {
            use SafeTensorError::{HeaderTooSmall, InvalidHeaderLength, MetadataIncompleteBuffer};
            let verdict = match error {
                HeaderTooSmall | InvalidHeaderLength => {
                    "is truncated, or is not a safetensors file"
                }
                MetadataIncompleteBuffer => "is truncated, or longer than its header says",
                _ => "is not a valid safetensors file",
            };
            Error::file(path, format!("{verdict} ({error})"))
        })?;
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
        let &(dtype, _) =
            DTYPES.iter().find(|(_, stored)| *stored == info.dtype).ok_or_else(|| {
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

/// Writes `tensors` to `path`, where the file appears whole or not at all.
pub fn save<'a, Name: AsRef<str> + ?Sized + 'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (&'a Name, &'a Tensor)>,
) -> Result<()> {
    let path = path.as_ref();
    let mut arrays = BTreeMap::new();
    for (name, tensor) in tensors {
        let name = name.as_ref();
        if arrays.insert(name, tensor.read().wait()?).is_some() {
            return Err(Error::file(path, format!("two tensors are called `{name}`")));
        }
    }
    let views = arrays.iter().map(|(name, array)| {
        let found = DTYPES.iter().find(|(dtype, _)| *dtype == array.dtype());
        let &(_, dtype) =
            found.ok_or_else(|| Error::file(path, format!("cannot store {}", array.dtype())))?;
        let view = TensorView::new(dtype, array.shape().into(), array.bytes());
        Ok((name, view.map_err(|error| Error::file(path, error))?))
    });
    let views = views.collect::<Result<Vec<_>>>()?;
    let bytes = ::safetensors::serialize(views, None).map_err(|error| Error::file(path, error))?;
    replace(path, &bytes).map_err(|error| Error::file(path, format!("cannot be written: {error}")))
}

/// Writes beside the file, then renames over it.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A link to a file is followed, and a device or folder is never renamed over.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let existing = fs::metadata(&path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    // tempfile's own files are private to their owner, and an output should have the usual permissions.
    let folder = path.parent().unwrap_or(&path);
    let mut draft = tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft))?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
