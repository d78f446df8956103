use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use safetensors::tensor::TensorView;

use super::header::DTYPES;
use crate::{Error, Result, Tensor};

/// Writes `tensors` to `path`, where the file appears whole or not at all.
pub fn save(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
) -> Result<()> {
    let path = path.as_ref();
    let mut arrays = BTreeMap::new();
    for (name, tensor) in tensors {
        let name = name.as_ref();
        if arrays.insert(name.to_owned(), tensor.borrow().read().wait()?).is_some() {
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
    let bytes = safetensors::serialize(views, None).map_err(|error| Error::file(path, error))?;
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
