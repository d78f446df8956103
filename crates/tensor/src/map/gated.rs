use std::array;

use crate::op::Map;
use crate::{Error, Expr, Result, Tensor};

/// The name of a gated op, and what it applies to the gate.
struct Gated(&'static str, fn(Expr) -> Expr);

const SWIGLU: Gated = Gated("swiglu", Expr::silu);
const GEGLU: Gated = Gated("geglu", Expr::gelu);
const GEGLU_TANH: Gated = Gated("geglu_tanh", Expr::gelu_tanh);

/// # Gated activations
///
/// Each is `activation(gate + gate_bias) · (value + value_bias)`, in one dispatch.
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let both = Tensor::from_slice(&Device::cpu(), &[1, 4], &[0.0, 30.0, 5.0, 2.0])?;
/// let (gate, value) = (both.i((.., ..2))?, both.i((.., 2..))?);
/// assert_eq!(gate.swiglu(&value, None)?.to_vec::<f32>()?, [0.0, 60.0]);
/// assert_eq!(both.swiglu_halves(None)?.to_vec::<f32>()?, [0.0, 60.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// silu(gate) · value, with this tensor as the gate. `biases` are the gate's and the value's.
    pub fn swiglu(&self, value: &Self, biases: Option<[&Self; 2]>) -> Result<Self> {
        SWIGLU.of_pair(self, value, biases)
    }

    /// [`Tensor::swiglu`] with [`Tensor::gelu`] for SiLU.
    pub fn geglu(&self, value: &Self, biases: Option<[&Self; 2]>) -> Result<Self> {
        GEGLU.of_pair(self, value, biases)
    }

    /// [`Tensor::swiglu`] with [`Tensor::gelu_tanh`] for SiLU.
    pub fn geglu_tanh(&self, value: &Self, biases: Option<[&Self; 2]>) -> Result<Self> {
        GEGLU_TANH.of_pair(self, value, biases)
    }

    /// [`Tensor::swiglu`] of the halves of the last axis, the gate first. `bias` is as wide as both.
    pub fn swiglu_halves<'a>(&self, bias: impl Into<Option<&'a Self>>) -> Result<Self> {
        SWIGLU.of_halves(self, bias.into())
    }

    /// [`Tensor::swiglu_halves`] with [`Tensor::gelu`] for SiLU.
    pub fn geglu_halves<'a>(&self, bias: impl Into<Option<&'a Self>>) -> Result<Self> {
        GEGLU.of_halves(self, bias.into())
    }

    /// [`Tensor::swiglu_halves`] with [`Tensor::gelu_tanh`] for SiLU.
    pub fn geglu_tanh_halves<'a>(&self, bias: impl Into<Option<&'a Self>>) -> Result<Self> {
        GEGLU_TANH.of_halves(self, bias.into())
    }
}

impl Gated {
    fn of_pair(
        &self,
        gate: &Tensor,
        value: &Tensor,
        biases: Option<[&Tensor; 2]>,
    ) -> Result<Tensor> {
        const NAMES: &[&str] = &["gate", "value", "gate_bias", "value_bias"];
        let &Self(op, activation) = self;
        let Some([gate_bias, value_bias]) = biases else {
            let formula = activation(Expr::input(0)) * Expr::input(1);
            return Tensor::apply_one(Map::named(op, &NAMES[..2], formula), &[gate, value]);
        };
        let [biased_gate, biased_value] =
            array::from_fn(|at| Expr::input(at) + Expr::input(at + 2));
        let map = Map::named(op, NAMES, activation(biased_gate) * biased_value);
        Tensor::apply_one(map, &[gate, value, gate_bias, value_bias])
    }

    fn of_halves(&self, both: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let width = both.shape()[both.axis(self.0, -1)?];
        if !width.is_multiple_of(2) {
            return Err(both.shape_error(self.0, "whose last axis has no equal halves"));
        }
        if let Some(bias) = bias.filter(|bias| bias.shape().last() != Some(&width)) {
            let problem = format!("has shape {:?}, expected a last axis of {width}", bias.shape());
            return Err(Error::argument(self.0, "bias", problem));
        }
        let halves = |whole: &Tensor| -> Result<_> {
            Ok([whole.narrow(-1, 0, width / 2)?, whole.narrow(-1, width / 2, width / 2)?])
        };
        let ([gate, value], biases) = (halves(both)?, bias.map(halves).transpose()?);
        self.of_pair(&gate, &value, biases.as_ref().map(<[_; 2]>::each_ref))
    }
}
