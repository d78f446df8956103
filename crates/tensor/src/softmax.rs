use crate::op::Softmax;
use crate::{Result, Tensor};

/// # Softmax
///
/// ```
/// use lanefold::{DType, Device, Tensor, op::Softmax};
///
/// let scores = Tensor::zeros(&Device::cpu(), DType::F32, &[2, 2])?;
/// assert_eq!(scores.softmax(-1)?.to_vec::<f32>()?, [0.5; 4]);
///
/// let causal = Softmax::new(-1).with_scale(0.125).with_causal();
/// assert_eq!(scores.softmax_with(causal, None)?.to_vec::<f32>()?, [1.0, 0.0, 0.5, 0.5]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// `eˣ / sum(eˣ)` along `axis`.
    pub fn softmax(&self, axis: isize) -> Result<Self> {
        self.softmax_with(Softmax::new(axis), None)
    }

    /// The logarithm of [`Tensor::softmax`], which stays finite where that would be 0.
    pub fn log_softmax(&self, axis: isize) -> Result<Self> {
        self.softmax_with(Softmax::new(axis).with_log(), None)
    }

    /// A softmax or its logarithm, with the scale, causal mask or window that `softmax` has.
    ///
    /// `mask` broadcasts to this tensor. A float mask is added, and a bool mask keeps what is true.
    pub fn softmax_with<'a>(
        &self,
        mut softmax: Softmax,
        mask: impl Into<Option<&'a Self>>,
    ) -> Result<Self> {
        let mask = mask.into();
        softmax.mask = mask.is_some();
        Self::apply_one(softmax, &Vec::from_iter([self].into_iter().chain(mask)))
    }
}
