use crate::op::{Gather, Scatter, ScatterKind};
use crate::{Result, Tensor};

/// # Indexing by a tensor
///
/// An index is a u8, i32, u32 or i64. One that is negative or too large is an error, which a GPU gives
/// at the next read: see [`Device::clear_index_error`](crate::Device::clear_index_error).
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let table = Tensor::from_slice(&Device::cpu(), &[3, 2], &[0, 1, 10, 11, 20, 21])?;
/// let ids = Tensor::from_slice(&Device::cpu(), &[3], &[2, 0, 2])?;
/// let rows = table.index_select(0, &ids)?;
/// assert_eq!(rows.to_vec::<i32>()?, [20, 21, 0, 1, 20, 21]);
/// assert_eq!(table.zeros_like()?.index_add(0, &ids, &rows)?.to_vec::<i32>()?, [0, 1, 0, 0, 40, 42]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// The slices along `axis` that `index` names. The axes of `index`, of any rank, take its place.
    #[doc(alias = "embedding", alias = "take")]
    pub fn index_select(&self, axis: isize, index: &Self) -> Result<Self> {
        Self::apply_one(Gather::slices(axis), &[self, index])
    }

    /// One element for each of `index`, which gives its place along `axis`.
    pub fn gather(&self, axis: isize, index: &Self) -> Result<Self> {
        Self::apply_one(Gather::elements(axis), &[self, index])
    }

    /// A copy, with each element of `source` stored at the place along `axis` that `index` gives.
    ///
    /// Both have this tensor's shape but for `axis`. Of several elements for one place, the last wins.
    pub fn scatter(&self, axis: isize, index: &Self, source: &Self) -> Result<Self> {
        Self::apply_one(Scatter::new(ScatterKind::Replace, axis), &[self, index, source])
    }

    /// [`Tensor::scatter`], adding each element in order.
    pub fn scatter_add(&self, axis: isize, index: &Self, source: &Self) -> Result<Self> {
        Self::apply_one(Scatter::new(ScatterKind::Add, axis), &[self, index, source])
    }

    /// A copy, with slice i of `source` added to slice `index[i]` along `axis`.
    pub fn index_add(&self, axis: isize, index: &Self, source: &Self) -> Result<Self> {
        Self::apply_one(Scatter::new(ScatterKind::AddSlices, axis), &[self, index, source])
    }
}
