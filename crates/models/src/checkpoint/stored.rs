//! Tensors as a file holds them, whatever its format.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanefold::{DType, Quant};

use super::{Bytes, printable};
use crate::{Error, Result};

/// How a tensor's values are encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Dense(DType),
    Quantised(Quant),
}

impl Encoding {
    /// The values in a block, and its bytes.
    pub(super) fn block(self) -> (usize, usize) {
        match self {
            Self::Dense(dtype) => (1, dtype.size()),
            Self::Quantised(format) => (format.block_len(), format.block_bytes()),
        }
    }

    pub(super) fn converts_to(self, dtype: DType) -> bool {
        match self {
            Self::Dense(stored) => stored == dtype || stored.is_float() && dtype.is_float(),
            Self::Quantised(_) => dtype.is_float(),
        }
    }
}

impl Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dense(dtype) => dtype.fmt(f),
            Self::Quantised(format) => format.fmt(f),
        }
    }
}

/// One tensor. Its parser has checked that `range` is in the file, and has the length that the shape implies.
#[derive(Clone)]
pub(super) struct Stored {
    pub path: Arc<Path>,
    pub file: Bytes,
    pub range: Range<usize>,
    pub shape: Vec<usize>,
    /// Or the name of one that is unsupported, which matters only if the tensor is wanted.
    pub encoding: Result<Encoding, String>,
}

/// Every tensor of a checkpoint.
#[derive(Clone)]
pub(super) struct Index {
    /// The file that lists them.
    pub path: PathBuf,
    pub tensors: BTreeMap<String, Stored>,
}

impl Index {
    pub(super) fn get(&self, name: &str) -> Result<&Stored> {
        let missing = || Error::file(&self.path, about(name, "is missing"));
        self.tensors.get(name).ok_or_else(missing)
    }

    /// The tensor called `name`, if it has this shape and can be read.
    pub(super) fn expect<'a>(&'a self, name: &'a str, shape: &[usize]) -> Result<Found<'a>> {
        let stored = self.get(name)?;
        let fail = |problem: String| Error::file(&*stored.path, about(name, problem));
        if stored.shape != shape {
            return Err(fail(format!("has shape {:?}, expected {shape:?}", stored.shape)));
        }
        match &stored.encoding {
            &Ok(encoding) => Ok(Found { name, stored, encoding }),
            Err(kind) => Err(fail(format!("has type {kind}, which is not supported"))),
        }
    }
}

/// A tensor that is as its model expects.
#[derive(Clone, Copy)]
pub(super) struct Found<'a> {
    pub name: &'a str,
    pub stored: &'a Stored,
    pub encoding: Encoding,
}

impl Found<'_> {
    pub(super) fn type_error(&self, expected: impl Display) -> Error {
        let problem = format!("has type {}, expected {expected}", self.encoding);
        Error::file(&*self.stored.path, about(self.name, problem))
    }
}

pub(super) fn about(name: &str, problem: impl Display) -> String {
    format!("tensor `{}` {problem}", printable(name))
}
