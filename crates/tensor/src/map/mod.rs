mod fill;
mod fuse;
mod gated;
mod operand;
mod operators;

pub use operand::Operand;

use std::ops;

use crate::op::Map;
use crate::{DType, Expr, Result, Tensor};
use operand::{binary, pointwise};

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $method:ident: $formula:path,)*) => {$(
        $(#[$doc])*
        pub fn $method(&self) -> Result<Self> {
            self.unary(stringify!($method), $formula)
        }
    )*};
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $method:ident: $formula:path,)*) => {$(
        $(#[$doc])*
        pub fn $method(&self, other: impl Operand) -> Result<Self> {
            binary(stringify!($method), self, other, $formula)
        }
    )*};
}

/// # Pointwise ops
///
/// Operands broadcast together, by NumPy's rule, and their dtypes must match. Each call is one dispatch;
/// [`Tensor::fuse`] makes one of a whole chain.
///
/// The operators `+ - * / % & | ^ << >>`, `-` and `!` give a `Result`. Beside a tensor may stand any
/// [`Operand`] on the right, and a `Result<Tensor>`, an `f64` or an `i64` on the left. So put an `f32` on the right.
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let a = Tensor::from_slice(&Device::cpu(), &[3], &[-1.0, 0.0, 2.0])?;
/// let b = (&a * 2.0 + &a - a.relu()?)?;
/// assert_eq!((1.0 - &b)?.to_vec::<f32>()?, [4.0, 1.0, -3.0]);
/// assert_eq!(b.gt(0)?.where_cond(&a, 9.0)?.to_vec::<f32>()?, [9.0, 9.0, 2.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    unary_methods! {
        /// A contiguous copy, in storage of its own.
        copy: std::convert::identity,
        /// -x. Integers wrap.
        neg: ops::Neg::neg,
        /// |x|. Integers wrap.
        abs: Expr::abs,
        /// -1, 0 or 1, and 0 for NaN.
        sign: Expr::sign,
        /// 1 / x.
        #[doc(alias = "reciprocal")]
        recip: Expr::recip,
        /// x².
        #[doc(alias = "square")]
        sqr: Expr::sqr,
        /// The square root.
        sqrt: Expr::sqrt,
        /// 1 / sqrt(x).
        rsqrt: Expr::rsqrt,
        /// eˣ.
        exp: Expr::exp,
        /// eˣ - 1, accurate near 0.
        expm1: Expr::expm1,
        /// The natural logarithm.
        log: Expr::log,
        /// log(1 + x), accurate near 0.
        log1p: Expr::log1p,
        /// The sine, accurate at any magnitude.
        sin: Expr::sin,
        /// The cosine, accurate at any magnitude.
        cos: Expr::cos,
        /// The hyperbolic tangent.
        tanh: Expr::tanh,
        /// The error function.
        erf: Expr::erf,
        /// 1 - erf(x), accurate in the tail.
        erfc: Expr::erfc,
        /// Rounds up.
        ceil: Expr::ceil,
        /// Rounds down.
        floor: Expr::floor,
        /// Rounds to nearest, with ties to even.
        round: Expr::round,
        /// max(x, 0). NaN stays NaN.
        relu: Expr::relu,
        /// 1 / (1 + e⁻ˣ).
        sigmoid: Expr::sigmoid,
        /// x · sigmoid(x).
        silu: Expr::silu,
        /// GELU, by the error function.
        gelu: Expr::gelu,
        /// GELU's tanh approximation.
        gelu_tanh: Expr::gelu_tanh,
        /// Whether x is NaN.
        isnan: Expr::isnan,
        /// Whether x is infinite.
        isinf: Expr::isinf,
        /// Flips every bit, or a bool.
        not: ops::Not::not,
    }

    binary_methods! {
        /// x + other. Integers wrap.
        add: ops::Add::add,
        /// x - other. Integers wrap.
        sub: ops::Sub::sub,
        /// x · other. Integers wrap.
        mul: ops::Mul::mul,
        /// x / other. Integers truncate, and give 0 where `other` is 0.
        div: ops::Div::div,
        /// The remainder, with the sign of `other`. Integers give x where `other` is 0.
        #[doc(alias = "remainder")]
        rem: ops::Rem::rem,
        /// x to the power of `other`.
        pow: Expr::pow,
        /// The lesser, or NaN if either is.
        minimum: Expr::minimum,
        /// The greater, or NaN if either is.
        maximum: Expr::maximum,
        /// Whether x = other.
        eq: Expr::eq,
        /// Whether x ≠ other.
        ne: Expr::ne,
        /// Whether x < other.
        lt: Expr::lt,
        /// Whether x ≤ other.
        le: Expr::le,
        /// Whether x > other.
        gt: Expr::gt,
        /// Whether x ≥ other.
        ge: Expr::ge,
        /// Bitwise and, of integers or bools.
        and: ops::BitAnd::bitand,
        /// Bitwise or, of integers or bools.
        or: ops::BitOr::bitor,
        /// Bitwise exclusive or, of integers or bools.
        xor: ops::BitXor::bitxor,
        /// Shifts left. A count out of range shifts every bit out.
        shl: ops::Shl::shl,
        /// Shifts right, keeping a sign. A count out of range shifts every bit out.
        shr: ops::Shr::shr,
    }

    /// Converts by the rules of [`Scalar::cast`](crate::Scalar::cast), or gives this tensor if it has `dtype`.
    #[doc(alias = "cast")]
    pub fn to_dtype(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() { Ok(self.clone()) } else { self.unary("cast", |x| x.cast(dtype)) }
    }

    /// x where it is positive, else alpha · (eˣ - 1).
    pub fn elu(&self, alpha: impl Operand) -> Result<Self> {
        let operands = [("input", self.into()), ("alpha", alpha.into_value()?)];
        pointwise("elu", operands, |[x, alpha]| x.elu(alpha))
    }

    /// x · scale + shift.
    pub fn affine(&self, scale: impl Operand, shift: impl Operand) -> Result<Self> {
        let (scale, shift) = (scale.into_value()?, shift.into_value()?);
        let operands = [("input", self.into()), ("scale", scale), ("shift", shift)];
        pointwise("affine", operands, |[x, scale, shift]| x.affine(scale, shift))
    }

    /// Limits x to a range. NaN stays NaN. For one bound, use [`Tensor::maximum`] or [`Tensor::minimum`].
    pub fn clamp(&self, min: impl Operand, max: impl Operand) -> Result<Self> {
        let (min, max) = (min.into_value()?, max.into_value()?);
        let operands = [("input", self.into()), ("min", min), ("max", max)];
        pointwise("clamp", operands, |[x, min, max]| x.clamp(min, max))
    }

    /// `input` where this tensor of bools is true, else `other`. Two numbers give an f32 or an i64.
    #[doc(alias = "where")]
    pub fn where_cond(&self, input: impl Operand, other: impl Operand) -> Result<Self> {
        let (input, other) = (input.into_value()?, other.into_value()?);
        let operands = [("condition", self.into()), ("input", input), ("other", other)];
        pointwise("where", operands, |[condition, input, other]| condition.select(input, other))
    }

    /// `value` where `mask`, a tensor of bools, is true, else x.
    pub fn masked_fill(&self, mask: &Self, value: impl Operand) -> Result<Self> {
        let operands =
            [("input", self.into()), ("mask", mask.into()), ("value", value.into_value()?)];
        pointwise("masked_fill", operands, |[x, mask, value]| mask.select(value, x))
    }

    fn unary(&self, op: &'static str, formula: impl FnOnce(Expr) -> Expr) -> Result<Self> {
        Self::apply_one(Map::named(op, &["input"], formula(Expr::input(0))), &[self])
    }
}
