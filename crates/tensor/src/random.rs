use crate::op::{Distribution, Random};
use crate::{DType, Device, Result, Tensor};

/// # Random tensors
///
/// There is no hidden state. A seed gives the same uniform bits on every device, and the same normal
/// values up to rounding.
///
/// ```
/// use lanefold::{DType, Device, Tensor};
///
/// let x = Tensor::uniform(&Device::cpu(), DType::F32, &[1000], 7)?;
/// assert!((x.mean_all()?.to_scalar::<f32>()? - 0.5).abs() < 0.05);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// Floats that are uniform on [0, 1).
    #[doc(alias = "rand")]
    pub fn uniform(device: &Device, dtype: DType, shape: &[usize], seed: u64) -> Result<Self> {
        Self::generate(device, Random::new(Distribution::Uniform, dtype, shape, seed))
    }

    /// Floats that are normal, with mean 0 and variance 1.
    #[doc(alias = "randn")]
    pub fn normal(device: &Device, dtype: DType, shape: &[usize], seed: u64) -> Result<Self> {
        Self::generate(device, Random::new(Distribution::Normal, dtype, shape, seed))
    }

    /// [`Tensor::uniform`] with this tensor's device, dtype and shape.
    pub fn uniform_like(&self, seed: u64) -> Result<Self> {
        Self::uniform(self.device(), self.dtype(), self.shape(), seed)
    }

    /// [`Tensor::normal`] with this tensor's device, dtype and shape.
    pub fn normal_like(&self, seed: u64) -> Result<Self> {
        Self::normal(self.device(), self.dtype(), self.shape(), seed)
    }
}
