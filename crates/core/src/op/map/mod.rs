mod expr;
mod named;
mod typing;

pub use expr::{Binary, Expr, Node, Unary};
pub(super) use named::PARSERS;
pub use typing::Step;

use super::{Names, Operand, Rule, numbered_inputs};
use crate::{DType, Desc, Error, Result, Scalar};

/// All pointwise work: an [`Expr`] over inputs that broadcast together, by NumPy's rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Map {
    name: &'static str,
    inputs: Names,
    expr: Expr,
    shape: Option<Vec<usize>>,
}

impl Map {
    /// A map called `map`, over `inputs` inputs called `x0`, `x1` and so on.
    pub fn new(expr: Expr, inputs: usize) -> Result<Self> {
        Ok(Self::named("map", numbered_inputs("map", inputs)?, expr))
    }

    /// A map with the names that its errors should use.
    pub fn named(name: &'static str, inputs: impl Into<Names>, expr: Expr) -> Self {
        Self { name, inputs: inputs.into(), expr, shape: None }
    }

    /// Fixes the output's shape, to which the inputs must broadcast.
    pub fn with_shape(self, shape: &[usize]) -> Self {
        Self { shape: Some(shape.into()), ..self }
    }

    /// `value` everywhere.
    pub fn fill(dtype: DType, shape: &[usize], value: Scalar) -> Self {
        Self::named("fill", &[], Expr::from(value).cast(dtype)).with_shape(shape)
    }

    /// `start`, `start + step` and so on, up to but not including `end`.
    pub fn arange(dtype: DType, start: Scalar, end: Scalar, step: Scalar) -> Result<Self> {
        let invalid = |name, problem| Error::argument("arange", name, problem);
        let (len, compute) = match (start, end, step) {
            _ if step.to_f64() == 0.0 => return Err(invalid("step", "is 0")),
            (Scalar::Int(start), Scalar::Int(end), Scalar::Int(step)) => {
                let (distance, step) = (i128::from(end) - i128::from(start), i128::from(step));
                (((distance + step - step.signum()) / step) as f64, DType::I64)
            }
            _ => {
                let len = ((end.to_f64() - start.to_f64()) / step.to_f64()).ceil();
                (len, if dtype.is_float() { DType::F32 } else { DType::I64 })
            }
        };
        if len.is_nan() || len > f64::from(u32::MAX) {
            return Err(invalid("end", "is too many steps from start"));
        }
        let last =
            start.to_i64().wrapping_add((len as i64).saturating_sub(1).wrapping_mul(step.to_i64()));
        if len > 0.0 && [start, last.into()].iter().any(|value| value.as_constant(dtype).is_none())
        {
            return Err(Error::argument("arange", "the range", format!("does not fit {dtype}")));
        }
        let expr = Expr::position().cast(compute).affine(step, start).cast(dtype);
        Ok(Self::named("arange", &[], expr).with_shape(&[len as usize]))
    }

    /// The formula for inputs of these dtypes. Each step follows its arguments, and the last is stored.
    pub fn steps(&self, inputs: &[DType]) -> Result<Vec<Step>> {
        typing::steps(self, inputs)
    }

    fn output_shape(&self, inputs: &[Operand<'_>]) -> Result<Vec<usize>> {
        if let Some(shape) = &self.shape {
            inputs.iter().try_for_each(|input| input.expect_broadcast_to(shape))?;
            return Ok(shape.clone());
        }
        let mut shape = vec![1; inputs.iter().map(|input| input.shape().len()).max().unwrap_or(0)];
        for input in inputs {
            for (len, &own) in shape.iter_mut().rev().zip(input.shape().iter().rev()) {
                *len = if *len == 1 { own } else { *len };
            }
            input.expect_broadcast_to(&shape)?;
        }
        Ok(shape)
    }
}

impl Rule for Map {
    fn name(&self) -> &'static str {
        self.name
    }

    fn inputs(&self) -> Names {
        self.inputs.clone()
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let steps = self.steps(&inputs.iter().map(|input| input.dtype()).collect::<Vec<_>>())?;
        Ok(vec![self.output(steps[steps.len() - 1].dtype, &self.output_shape(inputs)?)?])
    }
}
