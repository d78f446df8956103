use std::borrow::Cow;

pub(super) use sealed::Value;

use crate::op::Map;
use crate::{Expr, Result, Scalar, Tensor, bf16, f16};

/// What a pointwise op takes beside its tensor: a `Tensor`, a `&Tensor`, a `Result<Tensor>` or a number.
///
/// A number takes the dtype of the tensor that it meets, and must be a value of it unless that is a float.
/// An `Err` becomes the result of the op.
pub trait Operand: sealed::IntoValue {}

mod sealed {
    use super::{Cow, Result, Scalar, Tensor};

    pub trait IntoValue {
        fn into_value<'a>(self) -> Result<Value<'a>>
        where
            Self: 'a;
    }

    pub enum Value<'a> {
        Tensor(Cow<'a, Tensor>),
        Number(Scalar),
    }
}

macro_rules! operands {
    ($($($type:ty),* => |$operand:ident| $value:expr;)*) => {$($(
        impl Operand for $type {}

        impl sealed::IntoValue for $type {
            fn into_value<'a>(self) -> Result<Value<'a>>
            where
                Self: 'a,
            {
                let $operand = self;
                Ok($value)
            }
        }
    )*)*};
}

operands! {
    Tensor => |tensor| Value::Tensor(Cow::Owned(tensor));
    &Tensor => |tensor| Value::from(tensor);
    Result<Tensor> => |result| Value::Tensor(Cow::Owned(result?));
    Scalar => |number| Value::Number(number);
    f64, f32, f16, bf16, i64, i32, u32, usize, u8, bool => |number| Value::Number(number.into());
}

impl<'a> From<&'a Tensor> for Value<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(Cow::Borrowed(tensor))
    }
}

/// Runs `formula` as the map called `op`. Tensors become its inputs, and numbers its constants.
pub(super) fn pointwise<const N: usize>(
    op: &'static str,
    operands: [(&'static str, Value<'_>); N],
    formula: impl FnOnce([Expr; N]) -> Expr,
) -> Result<Tensor> {
    let (mut names, mut inputs) = (Vec::with_capacity(N), Vec::with_capacity(N));
    let terms = operands.each_ref().map(|(name, value)| match value {
        Value::Number(number) => Expr::from(*number),
        Value::Tensor(tensor) => {
            names.push(*name);
            inputs.push(&**tensor);
            Expr::input(inputs.len() - 1)
        }
    });
    Tensor::apply_one(Map::named(op, names, formula(terms)), &inputs)
}

/// [`pointwise`] for two operands, of which one at least is a tensor.
pub(super) fn binary(
    op: &'static str,
    input: impl Operand,
    other: impl Operand,
    formula: fn(Expr, Expr) -> Expr,
) -> Result<Tensor> {
    let operands = [("input", input.into_value()?), ("other", other.into_value()?)];
    pointwise(op, operands, |[input, other]| formula(input, other))
}
