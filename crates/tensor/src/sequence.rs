use crate::op::{Ragged, SequencePool};
use crate::{Result, Tensor};

/// # Batches of sequences
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// // A sequence of one token and one of two, end to end.
/// let tokens = Tensor::from_slice(&Device::cpu(), &[3, 1], &[1.0, 2.0, 4.0])?;
/// let offsets = Tensor::from_slice(&Device::cpu(), &[3], &[0, 1, 3])?;
/// let batch = tokens.unpack(&offsets, 2)?;
/// assert_eq!(batch.to_vec::<f32>()?, [1.0, 0.0, 2.0, 4.0]);
///
/// let mask = Tensor::from_slice(&Device::cpu(), &[2, 2], &[true, false, true, true])?;
/// assert_eq!(batch.pool_mean(&mask)?.to_vec::<f32>()?, [1.0, 3.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// A copy of the first token of each sequence: from `[batch, tokens, width]` to `[batch, width]`.
    pub fn pool_first(&self) -> Result<Self> {
        Self::apply_one(SequencePool::First, &[self])
    }

    /// The mean token of each sequence, or 0 if it has none.
    ///
    /// With a `mask`, a `[batch, tokens]` of integers or bools, only tokens where it is not zero count.
    pub fn pool_mean<'a>(&self, mask: impl Into<Option<&'a Self>>) -> Result<Self> {
        match mask.into() {
            Some(mask) => Self::apply_one(SequencePool::MaskedMean, &[self, mask]),
            None => Self::apply_one(SequencePool::Mean, &[self]),
        }
    }

    /// Drops the padding: from `[batch, tokens, width]` to `[total, width]`.
    ///
    /// `offsets` holds the batch + 1 cumulative lengths, from 0 to `total`.
    pub fn pack(&self, offsets: &Self, total: usize) -> Result<Self> {
        Self::apply_one(Ragged::pack(total), &[self, offsets])
    }

    /// The inverse of [`Tensor::pack`], padding each sequence with zeros to a length of `tokens`.
    pub fn unpack(&self, offsets: &Self, tokens: usize) -> Result<Self> {
        Self::apply_one(Ragged::unpack(tokens), &[self, offsets])
    }
}
