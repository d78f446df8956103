use super::epilogue::Epilogue;
use super::quant::expanded_shape;
use super::{
    Attrs, Epsilon, Expr, Map, Names, Op, Operand, Parser, Precision, Rule, Step, present,
};
use crate::{DType, Desc, Quant, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[(NAME, Matmul::parse)];

const NAME: &str = "matmul";

/// `input` [.., M, K] times `other` [.., K, N], with the leading axes broadcast together.
///
/// `other` has the input's dtype, or any float beside an f32 input. The output has the input's dtype.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct Matmul {
    /// `other` is quantised, and so transposed: u8 [.., N, bytes], with each row holding K values.
    pub format: Option<Quant>,
    precision: Option<Precision>,
    norm: Option<Epsilon>,
    epilogue: Epilogue,
}

impl Matmul {
    /// The plain product.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes `other` as quantised rows.
    pub fn with_format(self, format: Quant) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Overrides the precision that the dtypes suggest.
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Multiplies `rms_norm(input) · norm_weight`, as an f32, in place of the input.
    ///
    /// `norm_weight` is `[K]`, in the input's dtype or f32, and follows `other` and any `scales`.
    pub fn with_rms_norm(self, epsilon: f32) -> Result<Self> {
        Ok(Self { norm: Some(Epsilon::new(NAME, epsilon)?), ..self })
    }

    /// The epsilon of [`Matmul::with_rms_norm`], if there is a norm.
    pub fn rms_norm(&self) -> Option<f32> {
        self.norm.map(Epsilon::get)
    }

    /// Stores a formula of the product, which is its input 0, in place of the product.
    ///
    /// Its other inputs are called `names`, come last among the op's, and broadcast to the output.
    /// The formula sees every float as an f32, so the product is not rounded first.
    pub fn with_epilogue(self, formula: Expr, names: &[&'static str]) -> Self {
        Self { epilogue: Epilogue::new(NAME, formula, names), ..self }
    }

    /// The precision for an `input` and an `other` of these dtypes.
    pub fn precision(&self, input: DType, other: DType) -> Precision {
        self.precision.unwrap_or(Precision::usual_for(&[input, other]))
    }

    /// The formula that is stored, over the product and the inputs from [`Matmul::factors`] on.
    pub fn epilogue(&self) -> Option<&Map> {
        self.epilogue.0.as_ref()
    }

    /// How many inputs make the product: `input`, `other`, any `scales` and any `norm_weight`.
    pub fn factors(&self) -> usize {
        2 + usize::from(self.has_scales()) + usize::from(self.norm.is_some())
    }

    /// The steps of the epilogue, given the dtypes of its own inputs. With none, there is just the product.
    pub fn epilogue_steps(&self, extras: impl IntoIterator<Item = DType>) -> Result<Vec<Step>> {
        self.epilogue.steps(extras)
    }

    fn has_scales(&self) -> bool {
        self.format.is_some_and(Quant::has_scales)
    }

    fn parse(attrs: &mut Attrs<'_>) -> Result<Op> {
        let (format, precision) = (attrs.get("format")?, attrs.get("precision")?);
        let epsilon = Epsilon::new(NAME, attrs.or("epsilon", Epsilon::USUAL.get())?)?;
        let norm = attrs.has_input("norm_weight").then_some(epsilon);
        Ok(Self { format, precision, norm, epilogue: Epilogue::parse(attrs)? }.into())
    }
}

impl Rule for Matmul {
    fn name(&self) -> &'static str {
        NAME
    }

    fn inputs(&self) -> Names {
        let optional =
            present([("scales", self.has_scales()), ("norm_weight", self.norm.is_some())]);
        [&["input", "other"], &*optional, &self.epilogue.extras()].concat().into()
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (factors, extras) = inputs.split_at(self.factors());
        let (input, other) = (&factors[0], &factors[1]);
        input.expect_dtype(DType::FLOATS)?;
        let (batch, [rows, inner]) = matrices(input, input.shape())?;
        let other_shape = match self.format {
            Some(format) => {
                expanded_shape(format, other, factors.get(2).filter(|_| self.has_scales()))?
            }
            None => other.expect_float_beside(input).map(|()| other.shape().into())?,
        };
        let (other_batch, mut sides) = matrices(other, &other_shape)?;
        if self.format.is_some() {
            sides.reverse();
        }
        let ([other_inner, columns], own, wanted) = (sides, other.shape(), input.shape());
        if other_inner != inner {
            return Err(other.error(format!(
                "has shape {own:?}, with an inner size of {other_inner}, expected {inner} to match input {wanted:?}"
            )));
        }
        if let Some(weight) = factors.last().filter(|_| self.norm.is_some()) {
            weight.expect_shape(&[inner], Some(input))?;
            weight.expect_dtype(&[input.dtype(), DType::F32])?;
        }

        let mut shape = vec![1; batch.len().max(other_batch.len())];
        for lens in [batch, other_batch] {
            for (len, &next) in shape.iter_mut().rev().zip(lens.iter().rev()) {
                if *len != 1 && next != 1 && next != *len {
                    return Err(other.error(format!(
                        "has shape {own:?}, whose leading axes do not broadcast with input {wanted:?}"
                    )));
                }
                *len = if *len == 1 { next } else { *len };
            }
        }
        shape.extend([rows, columns]);

        self.epilogue.check(extras, &shape)?;
        Ok(vec![self.output(input.dtype(), &shape)?])
    }
}

/// The leading axes of `shape`, and its last two.
fn matrices<'a>(operand: &Operand<'_>, shape: &'a [usize]) -> Result<(&'a [usize], [usize; 2])> {
    let too_few =
        || operand.error(format!("has shape {:?}, expected 2 axes or more", operand.shape()));
    shape.split_last_chunk().map(|(batch, &sides)| (batch, sides)).ok_or_else(too_few)
}
