use lanefold::{DType, Device, Result};

use super::Index;

/// What an [`Index`] keeps of each pair of coordinates, for a search to scan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// One byte: four bits of angle and four of radius.
    #[default]
    Compact,
    /// Five bytes: one for the angle, and the radius as an f32.
    Precise,
}

/// How to make an [`Index`].
#[derive(Clone, Debug)]
#[must_use]
pub struct IndexOptions {
    pub(super) compression: Compression,
    pub(super) dtype: DType,
    pub(super) seed: u64,
    pub(super) shortlist: usize,
    pub(super) buffer_bytes: usize,
}

impl IndexOptions {
    /// The defaults, which each option's method gives.
    pub fn new() -> Self {
        Self {
            compression: Compression::default(),
            dtype: DType::F32,
            seed: 0,
            shortlist: 10,
            buffer_bytes: 1 << 30,
        }
    }

    /// The form of the codes, which is compact by default.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// The float in which whole vectors are kept, to rank a shortlist by. It is f32 by default.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// The seed of the rotation, which is 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How many times as many vectors as a search asks for are ranked exactly. It is 10 by default.
    pub fn shortlist(self, times: usize) -> Self {
        Self { shortlist: times, ..self }
    }

    /// The most that one buffer of vectors may take, which is 1 GiB by default.
    ///
    /// A larger index is kept in segments, each of which costs a search a few more dispatches.
    pub fn buffer_bytes(self, bytes: usize) -> Self {
        Self { buffer_bytes: bytes, ..self }
    }

    /// Makes an empty index of vectors with this many dimensions.
    pub fn create(self, device: &Device, dimensions: usize) -> Result<Index> {
        Index::create(self, device, dimensions)
    }
}

impl Default for IndexOptions {
    fn default() -> Self {
        Self::new()
    }
}
