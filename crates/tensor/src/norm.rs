use crate::op::{Norm, NormKind};
use crate::{Result, Tensor};

/// # Norms
///
/// Each normalises the last axis. A weight or bias is a row in the input's dtype or f32, or `None`.
/// The `add_*` forms normalise the sum with a residual, and give the output and then that sum.
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let x = Tensor::from_slice(&Device::cpu(), &[1, 2], &[3.0, -3.0])?;
/// let weight = Tensor::from_slice(&Device::cpu(), &[2], &[1.0, 2.0])?;
/// assert_eq!(x.rms_norm(&weight, 0.0)?.to_vec::<f32>()?, [1.0, -2.0]);
///
/// let (output, sum) = x.add_layer_norm(&x, None, None, 0.0)?;
/// assert_eq!(output.to_vec::<f32>()?, [1.0, -1.0]);
/// assert_eq!(sum.to_vec::<f32>()?, [6.0, -6.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// `x / sqrt(mean(x²) + epsilon) · weight`.
    pub fn rms_norm<'a>(&self, weight: impl Into<Option<&'a Self>>, epsilon: f32) -> Result<Self> {
        let (norm, inputs) = self.norm(NormKind::Rms, None, weight.into(), None, epsilon)?;
        Self::apply_one(norm, &inputs)
    }

    /// `(x - mean(x)) / sqrt(variance(x) + epsilon) · weight + bias`.
    pub fn layer_norm<'a>(
        &self,
        weight: impl Into<Option<&'a Self>>,
        bias: impl Into<Option<&'a Self>>,
        epsilon: f32,
    ) -> Result<Self> {
        let (norm, inputs) =
            self.norm(NormKind::Layer, None, weight.into(), bias.into(), epsilon)?;
        Self::apply_one(norm, &inputs)
    }

    /// `x / max(sqrt(sum(x²)), epsilon)`.
    #[doc(alias = "normalize")]
    pub fn l2_norm(&self, epsilon: f32) -> Result<Self> {
        Self::apply_one(Norm::new(NormKind::L2, epsilon)?, &[self])
    }

    /// [`Tensor::rms_norm`] of x + residual, and that sum.
    pub fn add_rms_norm<'a>(
        &self,
        residual: &Self,
        weight: impl Into<Option<&'a Self>>,
        epsilon: f32,
    ) -> Result<(Self, Self)> {
        let (norm, inputs) =
            self.norm(NormKind::Rms, Some(residual), weight.into(), None, epsilon)?;
        Self::apply_two(norm, &inputs)
    }

    /// [`Tensor::layer_norm`] of x + residual, and that sum.
    pub fn add_layer_norm<'a>(
        &self,
        residual: &Self,
        weight: impl Into<Option<&'a Self>>,
        bias: impl Into<Option<&'a Self>>,
        epsilon: f32,
    ) -> Result<(Self, Self)> {
        let (norm, inputs) =
            self.norm(NormKind::Layer, Some(residual), weight.into(), bias.into(), epsilon)?;
        Self::apply_two(norm, &inputs)
    }

    /// [`Tensor::l2_norm`] of x + residual, and that sum.
    pub fn add_l2_norm(&self, residual: &Self, epsilon: f32) -> Result<(Self, Self)> {
        let (norm, inputs) = self.norm(NormKind::L2, Some(residual), None, None, epsilon)?;
        Self::apply_two(norm, &inputs)
    }

    /// The op that takes just these operands, and its inputs.
    fn norm<'a>(
        &'a self,
        kind: NormKind,
        residual: Option<&'a Self>,
        weight: Option<&'a Self>,
        bias: Option<&'a Self>,
        epsilon: f32,
    ) -> Result<(Norm, Vec<&'a Self>)> {
        let mut norm = Norm::new(kind, epsilon)?;
        [norm.residual, norm.weight, norm.bias] = [residual, weight, bias].map(|it| it.is_some());
        Ok((norm, [Some(self), residual, weight, bias].into_iter().flatten().collect()))
    }
}
