use std::ops::Range;

use lanefold::{DType, Device, Tensor};

use super::stored::{Encoding, Found, Index, Stored, about};
use crate::{Error, Result};

/// A matrix that stays in its file, from which rows are read as they are needed.
#[derive(Clone)]
pub(crate) struct StoredRows {
    stored: Stored,
    pub dtype: DType,
    pub shape: [usize; 2],
}

impl StoredRows {
    /// A tensor whose type the file calls `fp8` is taken as bytes.
    pub(super) fn new(index: &Index, name: &str, fp8: &str) -> Result<Self> {
        let stored = index.get(name)?.clone();
        let fail = |problem| Error::file(&*stored.path, about(name, problem));
        let wrong_type = |kind: &str| fail(format!("has type {kind}, expected a float or {fp8}"));
        let dtype = match &stored.encoding {
            &Ok(Encoding::Dense(dtype)) if dtype.is_float() || dtype == DType::U8 => dtype,
            Err(kind) if kind == fp8 => DType::U8,
            Ok(encoding) => return Err(wrong_type(&encoding.to_string())),
            Err(kind) => return Err(wrong_type(kind)),
        };
        let shape = stored.shape[..].try_into();
        let shape =
            shape.map_err(|_| fail(format!("has shape {:?}, expected 2 axes", stored.shape)))?;
        Ok(Self { stored, dtype, shape })
    }

    pub(super) fn whole<'a>(&'a self, name: &'a str) -> Found<'a> {
        Found { name, stored: &self.stored, encoding: Encoding::Dense(self.dtype) }
    }

    pub(crate) fn expect_scattered_reads(&self) {
        self.stored.file.expect_scattered_reads(self.stored.range.clone());
    }

    /// Starts to read `rows`, so that the disk has many requests at once and not one fault at a time.
    pub(crate) fn prefetch(&self, rows: &[i64]) {
        self.stored.file.prefetch(rows.iter().map(|&row| self.bytes_of(row)));
    }

    /// Uploads `rows`, which are in range.
    pub(crate) fn gather(&self, rows: &[i64], device: &Device) -> Result<Tensor> {
        let parts: Vec<_> = rows.iter().map(|&row| &self.stored.file[self.bytes_of(row)]).collect();
        Tensor::from_bytes(device, self.dtype, &[rows.len(), self.shape[1]], &parts.concat())
    }

    fn bytes_of(&self, row: i64) -> Range<usize> {
        let len = self.shape[1] * self.dtype.size();
        let start = self.stored.range.start + row as usize * len;
        start..start + len
    }
}
