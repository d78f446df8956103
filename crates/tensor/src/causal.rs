use crate::op::CausalConv;
use crate::{Result, Tensor};

/// # Causal convolution
///
/// ```
/// use lanefold::{Device, Tensor, op::CausalConv};
///
/// let device = Device::cpu();
/// let x = Tensor::from_slice(&device, &[1, 3, 1], &[1.0, 2.0, 3.0])?;
/// let weight = Tensor::from_slice(&device, &[1, 1, 2], &[10.0, 1.0])?;
///
/// let (output, state) = x.causal_conv(&weight, None, None, CausalConv::new())?;
/// assert_eq!(output.to_vec::<f32>()?, [1.0, 12.0, 23.0]);
/// let (output, _) = x.causal_conv(&weight, None, &state, CausalConv::new())?;
/// assert_eq!(output.to_vec::<f32>()?, [31.0, 12.0, 23.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// The output, and the `past_state` of the next call. [`CausalConv`] gives the formula and the shapes.
    pub fn causal_conv<'a>(
        &self,
        weight: &Self,
        bias: impl Into<Option<&'a Self>>,
        past_state: impl Into<Option<&'a Self>>,
        conv: CausalConv,
    ) -> Result<(Self, Self)> {
        let (conv, inputs) = self.causal(weight, bias.into(), past_state.into(), conv);
        Self::apply_two(conv, &inputs)
    }

    /// [`Tensor::causal_conv`] into `output` and `present_state`, which may be the `past_state`.
    pub fn causal_conv_into<'a>(
        &self,
        weight: &Self,
        bias: impl Into<Option<&'a Self>>,
        past_state: impl Into<Option<&'a Self>>,
        conv: CausalConv,
        output: &Self,
        present_state: &Self,
    ) -> Result<()> {
        let (conv, inputs) = self.causal(weight, bias.into(), past_state.into(), conv);
        Self::apply_into(&conv.into(), &inputs, &[output, present_state])
    }

    /// The op that takes just these operands, and its inputs.
    fn causal<'a>(
        &'a self,
        weight: &'a Self,
        bias: Option<&'a Self>,
        past_state: Option<&'a Self>,
        mut conv: CausalConv,
    ) -> (CausalConv, Vec<&'a Self>) {
        (conv.bias, conv.past_state) = (bias.is_some(), past_state.is_some());
        (conv, [self, weight].into_iter().chain(bias).chain(past_state).collect())
    }
}
