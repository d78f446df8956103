use super::float::Float;
use super::{Attrs, Names, Op, Operand, Parser, Rule, present};
use crate::{DType, Desc, Error, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[
    ("softmax", |attrs| Softmax::parse(false, attrs)),
    ("log_softmax", |attrs| Softmax::parse(true, attrs)),
];

/// The softmax of `scale · input + mask` along an axis. A line with nothing unmasked is NaN.
///
/// `mask` broadcasts to the input. It is the input's dtype or f32, or a bool that keeps what is true.
/// `causal` and `window` read the last two axes as T queries by S keys, with query i at key i + S - T.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct Softmax {
    /// The axis that sums to 1.
    pub axis: isize,
    /// Gives the logarithm.
    pub log: bool,
    /// Whether `mask` is an input.
    pub mask: bool,
    /// Hides the keys after each query.
    pub causal: bool,
    /// Hides the keys further than this from each query, on either side.
    pub window: Option<usize>,
    scale: Float,
}

impl Softmax {
    /// The plain softmax along `axis`.
    pub fn new(axis: isize) -> Self {
        Self { axis, log: false, mask: false, causal: false, window: None, scale: Float::new(1.0) }
    }

    /// Gives the logarithm.
    pub fn with_log(self) -> Self {
        Self { log: true, ..self }
    }

    /// Multiplies the input first.
    pub fn with_scale(self, scale: f32) -> Self {
        Self { scale: Float::new(scale), ..self }
    }

    /// Hides the keys after each query.
    pub fn with_causal(self) -> Self {
        Self { causal: true, ..self }
    }

    /// Hides the keys further than `half` from each query.
    pub fn with_window(self, half: usize) -> Self {
        Self { window: Some(half), ..self }
    }

    /// What the input is multiplied by.
    pub fn scale(&self) -> f32 {
        self.scale.get()
    }

    fn parse(log: bool, attrs: &mut Attrs<'_>) -> Result<Op> {
        let plain = Self::new(attrs.or("axis", -1)?).with_scale(attrs.or("scale", 1.0)?);
        let (causal, window) = (attrs.or("causal", false)?, attrs.get("window")?);
        Ok(Self { log, mask: attrs.has_input("mask"), causal, window, ..plain }.into())
    }
}

impl Rule for Softmax {
    fn name(&self) -> &'static str {
        PARSERS[usize::from(self.log)].0
    }

    fn inputs(&self) -> Names {
        present([("input", true), ("mask", self.mask)])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (input, rank) = (&inputs[0], inputs[0].shape().len());
        input.expect_dtype(DType::FLOATS)?;
        let axis = input.axis(self.axis)?;
        if (self.causal || self.window.is_some()) && (rank < 2 || axis != rank - 1) {
            return Err(
                input.error("must end in queries and keys, with the softmax along the keys")
            );
        }
        if !self.scale().is_finite() {
            return Err(Error::argument(
                self.name(),
                "scale",
                format!("is {}, expected a finite number", self.scale()),
            ));
        }
        if let Some(mask) = inputs.get(1) {
            mask.expect_dtype(&[input.dtype(), DType::F32, DType::Bool])?;
            mask.expect_broadcast_to(input.shape())?;
        }
        Ok(vec![self.output(input.dtype(), input.shape())?])
    }
}
