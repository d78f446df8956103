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
use std::io::{self, Read, Seek, SeekFrom, Write};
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
    replace(path, |file| file.write_all(&bytes)).map_err(|error| unwritable(path, error))
}

/// Writes a file of one f32 matrix, whose rows come a few at a time and need not fit in memory.
///
/// The file appears whole at [`RowWriter::finish`], or not at all.
#[derive(Debug)]
pub struct RowWriter {
    path: PathBuf,
    name: String,
    shape: [usize; 2],
    /// It has no name, so nothing is left behind however the process ends.
    spool: File,
}

impl RowWriter {
    /// Starts a matrix called `name`. A `path` that cannot be written fails now, before any work is done.
    pub fn create(path: impl AsRef<Path>, name: &str, width: usize) -> Result<Self> {
        let path = path.as_ref();
        let spool = destination(path)
            .and_then(|(file, _)| tempfile::tempfile_in(file.parent().unwrap_or(&file)))
            .map_err(|error| unwritable(path, error))?;
        Ok(Self { path: path.into(), name: name.into(), shape: [0, width], spool })
    }

    /// Adds whole rows.
    pub fn append(&mut self, values: &[f32]) -> Result<()> {
        let [rows, width] = self.shape;
        if !values.len().is_multiple_of(width) {
            let problem = format!("has length {}, expected whole rows of {width}", values.len());
            return Err(Error::argument("append", "values", problem));
        }
        // From the end of the last whole row, in case an earlier call failed part way.
        (self.spool.seek(SeekFrom::Start(self.bytes())))
            .and_then(|_| self.spool.write_all(bytemuck::cast_slice(values)))
            .map_err(|error| unwritable(&self.path, error))?;
        self.shape[0] = rows + values.len() / width.max(1);
        Ok(())
    }

    /// Writes the file.
    pub fn finish(mut self) -> Result<()> {
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        let name: String = self.name.encode_utf16().map(escape).collect();
        let (shape, bytes) = (self.shape, self.bytes());
        let header = format!(
            r#"{{"{name}":{{"dtype":"F32","shape":{shape:?},"data_offsets":[0,{bytes}]}}}}"#
        );
        let len = header.len().next_multiple_of(8);
        let write = |file: &mut File| {
            file.write_all(&(len as u64).to_le_bytes())?;
            file.write_all(format!("{header:len$}").as_bytes())?;
            self.spool.rewind()?;
            io::copy(&mut (&self.spool).take(bytes), file).map(drop)
        };
        replace(&self.path, write).map_err(|error| unwritable(&self.path, error))
    }

    fn bytes(&self) -> u64 {
        self.shape[0] as u64 * self.shape[1] as u64 * size_of::<f32>() as u64
    }
}

fn unwritable(path: &Path, error: io::Error) -> Error {
    Error::file(path, format!("cannot be written: {error}"))
}

/// The file that `path` stands for, and its metadata if it exists.
fn destination(path: &Path) -> io::Result<(PathBuf, Option<fs::Metadata>)> {
    // A link to a file is followed, and a device or folder is never renamed over.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let existing = fs::metadata(&path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((path, existing))
}

/// Writes beside the file, then renames over it.
fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let (path, existing) = destination(path)?;
    // tempfile's own files are private to their owner, and an output should have the usual permissions.
    let folder = path.parent().unwrap_or(&path);
    let mut draft = tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft))?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    write(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
