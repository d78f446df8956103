use crate::op::Accumulate;
use crate::{Result, Tensor};

/// # Mixtures of experts
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let device = Device::cpu();
/// let x = Tensor::from_slice(&device, &[1, 2], &[1.0, 2.0])?;
/// let outputs = Tensor::from_slice(&device, &[2, 1, 2], &[4.0, 8.0, 40.0, 80.0])?;
/// let scores = Tensor::from_slice(&device, &[1, 2], &[0.75, 0.25])?;
///
/// x.accumulate_into(&outputs, &scores, &x)?;
/// assert_eq!(x.to_vec::<f32>()?, [14.0, 28.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// This tensor, [.., hidden], plus each of `terms`, [slots, .., hidden], times its of `weights`, [.., slots].
    ///
    /// The slots are added in order, in f32, and only the result is rounded.
    pub fn accumulate(&self, terms: &Self, weights: &Self) -> Result<Self> {
        Self::apply_one(Accumulate::default(), &[self, terms, weights])
    }

    /// [`Tensor::accumulate`] into `output`. Over this tensor, it runs in place.
    pub fn accumulate_into(&self, terms: &Self, weights: &Self, output: &Self) -> Result<()> {
        Self::apply_into(&Accumulate::default().into(), &[self, terms, weights], &[output])
    }
}
