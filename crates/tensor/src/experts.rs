use crate::matmul::sealed::Factor;
use crate::op::{Accumulate, ExpertMatmul, Precision};
use crate::{Result, Tensor, Weight};

/// # Mixtures of experts
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let device = Device::cpu();
/// let x = Tensor::from_slice(&device, &[1, 1], &[3.0])?;
/// // Three experts, which multiply by 1, 2 and 10. The one token goes to the last two.
/// let weight = Tensor::from_slice(&device, &[3, 1, 1], &[1.0, 2.0, 10.0])?;
/// let index = Tensor::from_slice(&device, &[2, 1], &[2, 1])?;
/// let scores = Tensor::from_slice(&device, &[1, 2], &[0.75, 0.25])?;
///
/// let outputs = x.expert_linear(&weight, None, &index, None)?;
/// assert_eq!(outputs.to_vec::<f32>()?, [30.0, 6.0]);
/// x.accumulate_into(&outputs, &scores, &x)?;
/// assert_eq!(x.to_vec::<f32>()?, [27.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// [`Tensor::linear`] by the expert that each of `index`, [..], names. The result is [.., N].
    ///
    /// This tensor broadcasts to [.., K]. `weight` is [experts, N, K] and may be quantised, and `bias` is
    /// [experts, N]. Without a `precision`, the dtypes suggest one. The index is never read back.
    #[doc(alias = "grouped_mm", alias = "mul_mat_id")]
    pub fn expert_linear<'a>(
        &self,
        weight: &impl Weight,
        bias: impl Into<Option<&'a Self>>,
        index: &Self,
        precision: impl Into<Option<Precision>>,
    ) -> Result<Self> {
        let (plain, bias, mut inputs) = (ExpertMatmul::new(), bias.into(), vec![self]);
        let mut op = precision.into().map_or(plain, |precision| plain.with_precision(precision));
        match weight.as_factor() {
            Factor::Columns(weight) | Factor::Rows(weight) => inputs.push(weight),
            Factor::Quantised(weight) => {
                op.format = Some(weight.format());
                inputs.extend(weight.parts());
            }
        }
        op.bias = bias.is_some();
        inputs.extend([index].into_iter().chain(bias));
        Self::apply_one(op, &inputs)
    }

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
