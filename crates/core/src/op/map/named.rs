//! The maps that have names of their own.

use super::{Expr, Map};
use crate::op::{Attrs, Op, Parser};
use crate::{DType, Result, Scalar};

fn unary(attrs: &Attrs<'_>, formula: impl FnOnce(Expr) -> Expr) -> Result<Op> {
    Ok(Map::named(attrs.op, &["input"], formula(Expr::input(0))).into())
}

fn binary(attrs: &Attrs<'_>, formula: fn(Expr, Expr) -> Expr) -> Result<Op> {
    Ok(Map::named(attrs.op, &["input", "other"], formula(Expr::input(0), Expr::input(1))).into())
}

fn gated(attrs: &Attrs<'_>, activation: fn(Expr) -> Expr) -> Result<Op> {
    let (mut names, mut halves) = (vec!["gate", "value"], [0, 1].map(Expr::input));
    for (half, bias) in halves.iter_mut().zip(["gate_bias", "value_bias"]) {
        if attrs.has_input(bias) {
            *half = &*half + Expr::input(names.len());
            names.push(bias);
        }
    }
    let [gate, value] = halves;
    Ok(Map::named(attrs.op, names, activation(gate) * value).into())
}

pub(in crate::op) const PARSERS: &[(&str, Parser)] = &[
    ("copy", |attrs| unary(attrs, |x| x)),
    ("cast", |attrs| {
        let dtype = attrs.required("dtype")?;
        unary(attrs, |x| x.cast(dtype))
    }),
    ("fill", |attrs| {
        let (dtype, shape) = (attrs.or("dtype", DType::F32)?, attrs.required::<Vec<_>>("shape")?);
        Ok(Map::fill(dtype, &shape, attrs.required("value")?).into())
    }),
    ("arange", |attrs| {
        let (dtype, start) = (attrs.or("dtype", DType::F32)?, attrs.or("start", Scalar::Int(0))?);
        Ok(Map::arange(dtype, start, attrs.required("end")?, attrs.or("step", Scalar::Int(1))?)?
            .into())
    }),
    ("neg", |attrs| unary(attrs, |x| -x)),
    ("abs", |attrs| unary(attrs, Expr::abs)),
    ("sign", |attrs| unary(attrs, Expr::sign)),
    ("recip", |attrs| unary(attrs, Expr::recip)),
    ("sqr", |attrs| unary(attrs, Expr::sqr)),
    ("sqrt", |attrs| unary(attrs, Expr::sqrt)),
    ("rsqrt", |attrs| unary(attrs, Expr::rsqrt)),
    ("exp", |attrs| unary(attrs, Expr::exp)),
    ("expm1", |attrs| unary(attrs, Expr::expm1)),
    ("log", |attrs| unary(attrs, Expr::log)),
    ("log1p", |attrs| unary(attrs, Expr::log1p)),
    ("sin", |attrs| unary(attrs, Expr::sin)),
    ("cos", |attrs| unary(attrs, Expr::cos)),
    ("tanh", |attrs| unary(attrs, Expr::tanh)),
    ("erf", |attrs| unary(attrs, Expr::erf)),
    ("erfc", |attrs| unary(attrs, Expr::erfc)),
    ("ceil", |attrs| unary(attrs, Expr::ceil)),
    ("floor", |attrs| unary(attrs, Expr::floor)),
    ("round", |attrs| unary(attrs, Expr::round)),
    ("relu", |attrs| unary(attrs, Expr::relu)),
    ("elu", |attrs| {
        let alpha = attrs.or("alpha", Scalar::Int(1))?;
        unary(attrs, |x| x.elu(alpha))
    }),
    ("sigmoid", |attrs| unary(attrs, Expr::sigmoid)),
    ("silu", |attrs| unary(attrs, Expr::silu)),
    ("gelu", |attrs| unary(attrs, Expr::gelu)),
    ("gelu_tanh", |attrs| unary(attrs, Expr::gelu_tanh)),
    ("isnan", |attrs| unary(attrs, Expr::isnan)),
    ("isinf", |attrs| unary(attrs, Expr::isinf)),
    ("not", |attrs| unary(attrs, |x| !x)),
    ("affine", |attrs| {
        let (scale, shift) =
            (attrs.or("scale", Scalar::Int(1))?, attrs.or("shift", Scalar::Int(0))?);
        unary(attrs, |x| x.affine(scale, shift))
    }),
    ("clamp", |attrs| {
        let (min, max) = (attrs.get::<Scalar>("min")?, attrs.get::<Scalar>("max")?);
        unary(attrs, |x| {
            max.into_iter().fold(min.into_iter().fold(x, Expr::maximum), Expr::minimum)
        })
    }),
    ("add", |attrs| binary(attrs, |a, b| a + b)),
    ("sub", |attrs| binary(attrs, |a, b| a - b)),
    ("mul", |attrs| binary(attrs, |a, b| a * b)),
    ("div", |attrs| binary(attrs, |a, b| a / b)),
    ("rem", |attrs| binary(attrs, |a, b| a % b)),
    ("pow", |attrs| binary(attrs, Expr::pow)),
    ("minimum", |attrs| binary(attrs, Expr::minimum)),
    ("maximum", |attrs| binary(attrs, Expr::maximum)),
    ("eq", |attrs| binary(attrs, Expr::eq)),
    ("ne", |attrs| binary(attrs, Expr::ne)),
    ("lt", |attrs| binary(attrs, Expr::lt)),
    ("le", |attrs| binary(attrs, Expr::le)),
    ("gt", |attrs| binary(attrs, Expr::gt)),
    ("ge", |attrs| binary(attrs, Expr::ge)),
    ("and", |attrs| binary(attrs, |a, b| a & b)),
    ("or", |attrs| binary(attrs, |a, b| a | b)),
    ("xor", |attrs| binary(attrs, |a, b| a ^ b)),
    ("shl", |attrs| binary(attrs, |a, b| a << b)),
    ("shr", |attrs| binary(attrs, |a, b| a >> b)),
    ("where", |attrs| {
        let [condition, input, other] = [0, 1, 2].map(Expr::input);
        Ok(Map::named(attrs.op, &["condition", "input", "other"], condition.select(input, other))
            .into())
    }),
    ("swiglu", |attrs| gated(attrs, Expr::silu)),
    ("geglu", |attrs| gated(attrs, Expr::gelu)),
    ("geglu_tanh", |attrs| gated(attrs, Expr::gelu_tanh)),
];
