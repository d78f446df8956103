use super::{Attrs, Epsilon, Names, Op, Operand, Parser, Rule, present};
use crate::{DType, Desc, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[
    ("rms_norm", |attrs| Norm::parse(NormKind::Rms, attrs)),
    ("layer_norm", |attrs| Norm::parse(NormKind::Layer, attrs)),
    ("l2_norm", |attrs| Norm::parse(NormKind::L2, attrs)),
];

/// How a [`Norm`] scales a row x.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NormKind {
    /// `x / sqrt(mean(x²) + epsilon)`.
    Rms,
    /// `(x - mean(x)) / sqrt(variance(x) + epsilon)`, with the variance taken about the mean.
    Layer,
    /// `x / max(sqrt(sum(x²)), epsilon)`.
    L2,
}

impl NormKind {
    fn name(self) -> &'static str {
        match self {
            Self::Rms => "rms_norm",
            Self::Layer => "layer_norm",
            Self::L2 => "l2_norm",
        }
    }
}

/// Normalises the last axis: `output = norm(input + residual) · weight + bias`.
///
/// `residual` is like `input`, and brings a second output, their `sum`. `weight` and `bias` are rows, in
/// the input's dtype or f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Norm {
    /// Which norm.
    pub kind: NormKind,
    /// Whether `residual` is an input.
    pub residual: bool,
    /// Whether `weight` is an input.
    pub weight: bool,
    /// Whether `bias` is an input.
    pub bias: bool,
    epsilon: Epsilon,
}

impl Norm {
    /// A norm with no optional inputs. `epsilon` must be finite and not negative.
    pub fn new(kind: NormKind, epsilon: f32) -> Result<Self> {
        let epsilon = Epsilon::new(kind.name(), epsilon)?;
        Ok(Self { kind, residual: false, weight: false, bias: false, epsilon })
    }

    /// What keeps the divisor from being zero.
    pub fn epsilon(&self) -> f32 {
        self.epsilon.get()
    }

    fn parse(kind: NormKind, attrs: &mut Attrs<'_>) -> Result<Op> {
        let norm =
            Self::new(kind, attrs.or("epsilon", if kind == NormKind::L2 { 1e-12 } else { 1e-5 })?)?;
        let [residual, weight, bias] =
            ["residual", "weight", "bias"].map(|name| attrs.has_input(name));
        Ok(Self { residual, weight, bias, ..norm }.into())
    }
}

impl Rule for Norm {
    fn name(&self) -> &'static str {
        self.kind.name()
    }

    fn inputs(&self) -> Names {
        present([
            ("input", true),
            ("residual", self.residual),
            ("weight", self.weight),
            ("bias", self.bias),
        ])
    }

    fn outputs(&self) -> Names {
        present([("output", true), ("sum", self.residual)])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let input = &inputs[0];
        input.expect_dtype(DType::FLOATS)?;
        let row = &input.shape()[input.axis(-1)?..];
        for other in &inputs[1..] {
            if other.name == "residual" {
                other.expect_shape(input.shape(), Some(input))?;
                other.expect_dtype_of(input)?;
            } else {
                other.expect_shape(row, Some(input))?;
                other.expect_dtype(&[input.dtype(), DType::F32])?;
            }
        }
        Ok(vec![self.output(input.dtype(), input.shape())?; 1 + usize::from(self.residual)])
    }
}
