use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use lanefold::{Array, DType, Device, QTensor, Tensor};

use super::stored::{Encoding, Found, Index};
use super::{Matrix, Observer, Stage, StoredRows};
use crate::Result;

/// The most of a file that is resident at once, and about the most scratch that a conversion takes.
const PIECE_BYTES: usize = 8 << 20;

/// A checkpoint's tensors, which stream to a device as they are asked for.
///
/// Each is checked against the shape that its model expects. Shapes are row-major, in a GGUF too.
pub struct Weights {
    device: Device,
    index: Index,
    observer: Observer,
    loaded: AtomicU64,
    total: u64,
}

impl Weights {
    pub(super) fn new(device: &Device, index: Index, observer: Observer) -> Self {
        let total = index.tensors.values().map(|stored| stored.range.len() as u64).sum();
        Self { device: device.clone(), index, observer, loaded: AtomicU64::new(0), total }
    }

    /// Maps one safetensors file, which must not change while it or a table in it is in use.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(path: impl AsRef<std::path::Path>, device: &Device) -> Result<Self> {
        let path = path.as_ref();
        let file = super::Bytes::map(path).map_err(|error| crate::Error::file(path, error))?;
        let index = Index { tensors: super::safetensors::parse(path, &file)?, path: path.into() };
        Ok(Self::new(device, index, Observer::default()))
    }

    /// Where the tensors go.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The names of the tensors, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.index.tensors.keys().map(String::as_str)
    }

    /// Whether there is a tensor called `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.index.tensors.contains_key(name)
    }

    /// The shape of the tensor called `name`.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(&self.index.get(name)?.shape)
    }

    /// The dtype that the tensor called `name` is stored in. `None` if it has none, as when it is quantised.
    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        Ok(match self.index.get(name)?.encoding {
            Ok(Encoding::Dense(dtype)) => Some(dtype),
            _ => None,
        })
    }

    /// A small tensor of floats, on the host.
    pub fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let found @ Found { stored, encoding, .. } = self.index.expect(name, shape)?;
        match encoding {
            Encoding::Dense(dtype) if dtype.is_float() => {
                let array = Array::new(dtype, shape, stored.file[stored.range.clone()].into())?;
                Ok(array.values().map(|value| value.to_f64() as f32).collect())
            }
            _ => Err(found.type_error("a plain float")),
        }
    }

    /// Loads a tensor as `dtype`. Floats and quantised values convert to any float; others must match.
    pub fn tensor(&self, name: &str, shape: &[usize], dtype: DType) -> Result<Tensor> {
        self.dense(&[self.index.expect(name, shape)?], shape, dtype)
    }

    /// Loads a matrix, as it is if it is quantised, and otherwise as `dtype`.
    pub fn matrix(&self, name: &str, shape: [usize; 2], dtype: DType) -> Result<Matrix> {
        self.stacked(&[self.index.expect(name, &shape)?], shape[1], dtype)
    }

    /// [`Weights::tensor`] of several, one below another. Each of `parts` is a name and a number of rows,
    /// and `row` is the shape of a row.
    pub fn joined_tensor(
        &self,
        parts: &[(impl AsRef<str>, usize)],
        row: &[usize],
        dtype: DType,
    ) -> Result<Tensor> {
        let parts = self.expect_rows(parts, row)?;
        self.dense(&parts, &[&[rows(&parts)], row].concat(), dtype)
    }

    /// [`Weights::matrix`] of several, one below another, so that one product serves them all.
    ///
    /// Different quantised formats cannot share a matrix, so there is one for each run of parts that can.
    pub fn joined_matrices(
        &self,
        parts: &[(impl AsRef<str>, usize)],
        width: usize,
        dtype: DType,
    ) -> Result<Vec<Matrix>> {
        let parts = self.expect_rows(parts, &[width])?;
        let runs = parts.chunk_by(|above, below| match (above.encoding, below.encoding) {
            (Encoding::Dense(_), Encoding::Dense(_)) => true,
            (above, below) => above == below,
        });
        runs.map(|run| self.stacked(run, width, dtype)).collect()
    }

    /// A matrix, left in its file. One whose type the file calls `fp8` is taken as bytes.
    pub(crate) fn stored_rows(&self, name: &str, fp8: &str) -> Result<StoredRows> {
        StoredRows::new(&self.index, name, fp8)
    }

    /// Loads all of [`Weights::stored_rows`], in the dtype that it has.
    pub(crate) fn load_rows(&self, name: &str, fp8: &str) -> Result<Tensor> {
        let rows = self.stored_rows(name, fp8)?;
        self.dense(&[rows.whole(name)], &rows.shape, rows.dtype)
    }

    fn expect_rows<'a>(
        &'a self,
        parts: &'a [(impl AsRef<str>, usize)],
        row: &[usize],
    ) -> Result<Vec<Found<'a>>> {
        let shape = |rows: usize| [&[rows], row].concat();
        parts.iter().map(|(name, rows)| self.index.expect(name.as_ref(), &shape(*rows))).collect()
    }

    fn stacked(&self, parts: &[Found<'_>], width: usize, dtype: DType) -> Result<Matrix> {
        let Encoding::Quantised(format) = parts[0].encoding else {
            return self.dense(parts, &[rows(parts), width], dtype).map(Matrix::Dense);
        };
        let shape = [rows(parts), width / format.block_len() * format.block_bytes()];
        let (data, mut offset) = (Tensor::empty(&self.device, DType::U8, &shape)?, 0);
        self.stream(parts, |_, bytes| {
            self.device.backend().write(data.as_view().buffer(), offset, bytes)?;
            offset += bytes.len() as u64;
            Ok(())
        })?;
        QTensor::new(format, &data, None).map(Matrix::Quantized)
    }

    fn dense(&self, parts: &[Found<'_>], shape: &[usize], dtype: DType) -> Result<Tensor> {
        if let Some(part) = parts.iter().find(|part| !part.encoding.converts_to(dtype)) {
            return Err(part.type_error(if dtype.is_float() { "a float" } else { dtype.name() }));
        }
        let (device, mut start) = (&self.device, 0);
        let output = Tensor::empty(device, dtype, shape)?;
        self.stream(parts, |encoding, bytes| {
            let (block_len, block_bytes) = encoding.block();
            let blocks = bytes.len() / block_bytes;
            let (first, len) = (start, blocks * block_len);
            start += len;
            let piece = match encoding {
                Encoding::Dense(stored) if stored == dtype => {
                    let offset = first as u64 * dtype.size() as u64;
                    return device.backend().write(output.as_view().buffer(), offset, bytes);
                }
                Encoding::Dense(stored) => Tensor::from_bytes(device, stored, &[len], bytes)?,
                Encoding::Quantised(format) => {
                    let blocks = QTensor::from_bytes(device, format, &[blocks, block_len], bytes)?;
                    blocks.dequantize(dtype)?.flatten_all()?
                }
            };
            let place = output.flatten_all()?.narrow(0, first, len)?;
            Tensor::fuse_into([&piece], |[piece]| piece.cast(dtype), &place)
        })?;
        Ok(output)
    }

    /// Hands `upload` the bytes of `parts` in order, in pieces of whole blocks.
    fn stream(
        &self,
        parts: &[Found<'_>],
        mut upload: impl FnMut(Encoding, &[u8]) -> Result<()>,
    ) -> Result<()> {
        for &Found { name, stored, encoding } in parts {
            // Sixteen blocks are a whole number of the widest words.
            let unit = 16 * encoding.block().1;
            let step = PIECE_BYTES / unit * unit;
            for start in stored.range.clone().step_by(step) {
                let piece = start..stored.range.end.min(start + step);
                upload(encoding, &stored.file[piece.clone()])?;
                let len = piece.len() as u64;
                stored.file.release(piece);
                let done = self.loaded.fetch_add(len, Ordering::Relaxed) + len;
                self.observer.report(Stage::Load, name, done, self.total);
            }
        }
        Ok(())
    }
}

/// A model need not load every tensor, so only this marks the end.
impl Drop for Weights {
    fn drop(&mut self) {
        self.observer.report(Stage::Load, "", self.total, self.total);
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Weights").field(&self.index.path).finish()
    }
}

fn rows(parts: &[Found<'_>]) -> usize {
    parts.iter().fold(0, |rows, part| rows.saturating_add(part.stored.shape[0]))
}
