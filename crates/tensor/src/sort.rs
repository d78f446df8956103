use crate::apply::blame;
use crate::op::Sort;
use crate::{Result, Tensor};

/// # Sorting
///
/// Sorts are stable, and indices are i64. NaN counts as greater than everything.
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let x = Tensor::from_slice(&Device::cpu(), &[4], &[3, 9, 1, 9])?;
/// assert_eq!(x.argsort(-1, false)?.to_vec::<i64>()?, [2, 0, 1, 3]);
/// let (values, indices) = x.topk(2, -1, true)?;
/// assert_eq!((values.to_vec::<i32>()?, indices.to_vec::<i64>()?), (vec![9, 9], vec![1, 3]));
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// The indices that sort each line along `axis`.
    pub fn argsort(&self, axis: isize, descending: bool) -> Result<Self> {
        Self::apply_one(Sort::argsort(axis, descending), &[self])
    }

    /// The sorted values of each line along `axis`, and their indices.
    pub fn sort(&self, axis: isize, descending: bool) -> Result<(Self, Self)> {
        let len = self.shape()[self.axis("sort", axis)?];
        self.topk(len, axis, descending).map_err(blame("sort"))
    }

    /// The `k` largest or smallest values of each line along `axis`, in order, and their indices.
    pub fn topk(&self, k: usize, axis: isize, largest: bool) -> Result<(Self, Self)> {
        Self::apply_two(Sort::topk(k, axis, largest), &[self])
    }
}
