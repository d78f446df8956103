use super::attrs::Attr;
use super::quant::expanded_shape;
use super::{Attrs, Expr, Map, Names, Op, Operand, Parser, Precision, Rule, Step, present};
use crate::{DType, Desc, Error, Quant, Result};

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
    epilogue: Option<Map>,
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

    /// Stores a formula of the product, which is its input 0, in place of the product.
    ///
    /// Its other inputs are called `names`, come last among the op's, and broadcast to the output.
    /// The formula sees every float as an f32, so the product is not rounded first.
    pub fn with_epilogue(self, formula: Expr, names: &[&'static str]) -> Self {
        let inputs = [&["the product"], names].concat();
        Self { epilogue: Some(Map::named(NAME, inputs, formula)), ..self }
    }

    /// The precision for an `input` and an `other` of these dtypes.
    pub fn precision(&self, input: DType, other: DType) -> Precision {
        self.precision.unwrap_or(Precision::usual_for(&[input, other]))
    }

    /// The formula that is stored, over the product and the inputs from [`Matmul::factors`] on.
    pub fn epilogue(&self) -> Option<&Map> {
        self.epilogue.as_ref()
    }

    /// How many inputs make the product: `input`, `other` and any `scales`.
    pub fn factors(&self) -> usize {
        2 + usize::from(self.format.is_some_and(Quant::has_scales))
    }

    /// The steps of the epilogue, given the dtypes of its own inputs. With none, there is just the product.
    pub fn epilogue_steps(&self, extras: impl IntoIterator<Item = DType>) -> Result<Vec<Step>> {
        let seen = |dtype: DType| if dtype.is_float() { DType::F32 } else { dtype };
        let dtypes: Vec<_> = [DType::F32].into_iter().chain(extras).map(seen).collect();
        match &self.epilogue {
            Some(epilogue) => epilogue.steps(&dtypes),
            None => Map::named(NAME, &[], Expr::input(0)).steps(&dtypes),
        }
    }

    fn parse(attrs: &mut Attrs<'_>) -> Result<Op> {
        let (format, precision) = (attrs.get("format")?, attrs.get("precision")?);
        let (bias, residual) = (attrs.has_input("bias"), attrs.has_input("residual"));
        let mut formula = Expr::input(0);
        if bias {
            formula = formula + Expr::input(1);
        }
        if let Some(Activation(activation)) = attrs.get("activation")? {
            formula = activation(formula);
        }
        if residual {
            formula = formula + Expr::input(1 + usize::from(bias));
        }
        let plain = Self { format, precision, epilogue: None };
        if formula == Expr::input(0) {
            return Ok(plain.into());
        }
        Ok(plain.with_epilogue(formula, &present([("bias", bias), ("residual", residual)])).into())
    }
}

struct Activation(fn(Expr) -> Expr);

impl Attr for Activation {
    const EXPECTED: &str = "none, relu, gelu, gelu_tanh or silu";
    fn read(text: &str) -> Option<Self> {
        Some(Self(match text {
            "none" => |x| x,
            "relu" => Expr::relu,
            "gelu" => Expr::gelu,
            "gelu_tanh" => Expr::gelu_tanh,
            "silu" => Expr::silu,
            _ => return None,
        }))
    }
}

impl Rule for Matmul {
    fn name(&self) -> &'static str {
        NAME
    }

    fn inputs(&self) -> Names {
        let factors = &["input", "other", "scales"][..self.factors()];
        match &self.epilogue {
            Some(epilogue) => [factors, &epilogue.inputs()[1..]].concat().into(),
            None => factors.into(),
        }
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (factors, extras) = inputs.split_at(self.factors());
        let (input, other) = (&factors[0], &factors[1]);
        input.expect_dtype(DType::FLOATS)?;
        let (batch, [rows, inner]) = matrices(input, input.shape())?;
        let other_shape = match self.format {
            Some(format) => expanded_shape(format, other, factors.get(2))?,
            None if input.dtype() == DType::F32 => {
                other.expect_dtype(DType::FLOATS).map(|()| other.shape().into())?
            }
            None => other.expect_dtype_of(input).map(|()| other.shape().into())?,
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

        extras.iter().try_for_each(|extra| extra.expect_broadcast_to(&shape))?;
        let steps = self.epilogue_steps(extras.iter().map(|extra| extra.dtype()))?;
        let result = steps[steps.len() - 1].dtype;
        if !result.is_float() {
            return Err(Error::argument(
                NAME,
                "the epilogue",
                format!("gives {result}, expected a float"),
            ));
        }
        Ok(vec![self.output(input.dtype(), &shape)?])
    }
}

/// The leading axes of `shape`, and its last two.
fn matrices<'a>(operand: &Operand<'_>, shape: &'a [usize]) -> Result<(&'a [usize], [usize; 2])> {
    let too_few =
        || operand.error(format!("has shape {:?}, expected 2 axes or more", operand.shape()));
    shape.split_last_chunk().map(|(batch, &sides)| (batch, sides)).ok_or_else(too_few)
}
