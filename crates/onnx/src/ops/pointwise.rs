//! Arithmetic, comparisons, logic and casts.

use std::f64::consts::{FRAC_PI_2, LN_2};

use lanefold::{DType, Expr};

use super::Entry;
use crate::kernel::{Kernel, pointwise};
use crate::site::{Claim, Site, require};

pub(super) const OPS: &[Entry] = &[
    ("Abs", 6, |site| unary(site, Expr::abs)),
    ("Neg", 6, |site| unary(site, |x| -x)),
    ("Sign", 9, |site| unary(site, Expr::sign)),
    ("Reciprocal", 6, |site| unary(site, Expr::recip)),
    ("Sqrt", 6, |site| unary(site, Expr::sqrt)),
    ("Exp", 6, |site| unary(site, Expr::exp)),
    ("Log", 6, |site| unary(site, Expr::log)),
    ("Erf", 9, |site| unary(site, Expr::erf)),
    ("Ceil", 6, |site| unary(site, Expr::ceil)),
    ("Floor", 6, |site| unary(site, Expr::floor)),
    ("Round", 11, |site| unary(site, Expr::round)),
    ("Sin", 7, |site| unary(site, Expr::sin)),
    ("Cos", 7, |site| unary(site, Expr::cos)),
    ("Tan", 7, |site| unary(site, |x| x.clone().sin() / x.cos())),
    ("Asin", 7, |site| unary(site, |x| atan(&x / ((1.0 - x.clone()) * (&x + 1)).sqrt()))),
    ("Acos", 7, |site| unary(site, |x| atan(((1.0 - x.clone()) / (x + 1)).sqrt()) * 2)),
    ("Atan", 7, |site| unary(site, atan)),
    ("Sinh", 9, |site| unary(site, sinh)),
    ("Cosh", 9, |site| unary(site, |x| half_exp(x.clone()) + half_exp(-x))),
    ("Tanh", 6, |site| unary(site, Expr::tanh)),
    ("Asinh", 9, |site| unary(site, asinh)),
    ("Acosh", 9, |site| unary(site, acosh)),
    ("Atanh", 9, |site| unary(site, |x| (x.clone().log1p() - (-x).log1p()) * 0.5)),
    ("IsNaN", 9, |site| unary(site, Expr::isnan)),
    ("IsInf", 10, is_inf),
    ("Not", 1, |site| unary(site, |x| !x)),
    ("BitwiseNot", 18, |site| unary(site, |x| !x)),
    ("Add", 7, |site| binary(site, |a, b| a + b)),
    ("Sub", 7, |site| binary(site, |a, b| a - b)),
    ("Mul", 7, |site| binary(site, |a, b| a * b)),
    ("Div", 7, |site| binary(site, |a, b| a / b)),
    ("Mod", 10, modulo),
    ("Pow", 7, pow),
    ("And", 7, |site| binary(site, |a, b| a & b)),
    ("Or", 7, |site| binary(site, |a, b| a | b)),
    ("Xor", 7, |site| binary(site, |a, b| a ^ b)),
    ("BitwiseAnd", 18, |site| binary(site, |a, b| a & b)),
    ("BitwiseOr", 18, |site| binary(site, |a, b| a | b)),
    ("BitwiseXor", 18, |site| binary(site, |a, b| a ^ b)),
    ("BitShift", 11, |site| {
        let left = site.choice("direction", &[("LEFT", true), ("RIGHT", false)])?;
        binary(site, move |a, b| if left { a << b } else { a >> b })
    }),
    ("Equal", 7, |site| binary(site, Expr::eq)),
    ("Less", 7, |site| binary(site, Expr::lt)),
    ("LessOrEqual", 12, |site| binary(site, Expr::le)),
    ("Greater", 7, |site| binary(site, Expr::gt)),
    ("GreaterOrEqual", 12, |site| binary(site, Expr::ge)),
    ("Min", 6, |site| variadic(site, Expr::minimum, |all| all)),
    ("Max", 6, |site| variadic(site, Expr::maximum, |all| all)),
    ("Sum", 6, |site| variadic(site, |a, b| a + b, |all| all)),
    ("Mean", 6, |site| {
        let count = site.node.inputs.len();
        variadic(site, |a, b| a + b, move |sum| sum / count)
    }),
    ("Where", 9, |site| fixed(site, |[test, a, b]| test.select(a, b))),
    ("Clip", 6, clip),
    ("Cast", 6, cast),
    ("CastLike", 15, cast),
];

/// A formula of the first `N` inputs, which must all be there.
pub(super) fn fixed<const N: usize>(
    site: &Site<'_>,
    formula: impl Fn([Expr; N]) -> Expr + Send + Sync + 'static,
) -> Claim<Kernel> {
    (0..N).try_for_each(|index| site.dtype(index).map(drop))?;
    pointwise(site, N, move |terms| formula(std::array::from_fn(|index| terms[index].clone())))
}

pub(super) fn unary(
    site: &Site<'_>,
    formula: impl Fn(Expr) -> Expr + Send + Sync + 'static,
) -> Claim<Kernel> {
    fixed(site, move |[x]| formula(x))
}

pub(super) fn binary(
    site: &Site<'_>,
    formula: impl Fn(Expr, Expr) -> Expr + Send + Sync + 'static,
) -> Claim<Kernel> {
    fixed(site, move |[a, b]| formula(a, b))
}

fn variadic(
    site: &Site<'_>,
    combine: fn(Expr, Expr) -> Expr,
    finish: impl Fn(Expr) -> Expr + Send + Sync + 'static,
) -> Claim<Kernel> {
    site.dtype(0)?;
    pointwise(site, site.node.inputs.len(), move |terms| {
        finish(terms[1..].iter().cloned().fold(terms[0].clone(), combine))
    })
}

fn cast(site: &Site<'_>) -> Claim<Kernel> {
    // The last two are about 8-bit floats.
    site.ignore(&["to", "saturate", "round_mode"]);
    let dtype = site.output_dtype()?;
    unary(site, move |x| x.cast(dtype))
}

fn clip(site: &Site<'_>) -> Claim<Kernel> {
    site.dtype(0)?;
    let (fixed, given) =
        (["min", "max"].map(|name| site.float(name)), [1, 2].map(|at| site.input(at).is_some()));
    pointwise(site, 3, move |terms| {
        let mut bounds = terms[1..].iter().cloned();
        let [min, max] = [0, 1]
            .map(|side| if given[side] { bounds.next() } else { fixed[side].map(Expr::from) });
        max.into_iter().fold(min.into_iter().fold(terms[0].clone(), Expr::maximum), Expr::minimum)
    })
}

fn is_inf(site: &Site<'_>) -> Claim<Kernel> {
    let [negative, positive] =
        ["detect_negative", "detect_positive"].map(|name| site.flag(name, true));
    let flag = |wanted: bool| Expr::from(wanted).cast(DType::Bool);
    unary(site, move |x| x.clone().isinf() & x.lt(0).select(flag(negative), flag(positive)))
}

fn modulo(site: &Site<'_>) -> Claim<Kernel> {
    match (site.flag("fmod", false), site.dtype(0)?.is_float()) {
        (false, _) => binary(site, |a, b| a % b),
        (true, true) => binary(site, |a, b| with_sign_of(&a, a.clone().abs() % b.abs())),
        (true, false) => binary(site, |a, b| &a - &a / &b * b),
    }
}

fn pow(site: &Site<'_>) -> Claim<Kernel> {
    let (base, exponent) = (site.dtype(0)?, site.dtype(1)?);
    match site.scalar(1).map(|it| it.to_f64()) {
        Some(2.0) => binary(site, |x, _| x.sqr()),
        Some(3.0) => binary(site, |x, _| x.clone().sqr() * x),
        _ if base == exponent => binary(site, Expr::pow),
        _ if base.is_float() => {
            binary(site, move |a, b| a.cast(DType::F32).pow(b.cast(DType::F32)).cast(base))
        }
        _ => {
            require(
                !exponent.is_float(),
                "an integer to a float's power would need more than f32",
            )?;
            binary(site, move |a, b| a.cast(DType::I64).pow(b.cast(DType::I64)).cast(base))
        }
    }
}

fn with_sign_of(x: &Expr, magnitude: Expr) -> Expr {
    x.clone().lt(0).select(-magnitude.clone(), magnitude)
}

/// Folds the argument to at most 1 and halves its angle twice, which leaves five terms of the series enough.
fn atan(x: Expr) -> Expr {
    let (size, halve) = (x.clone().abs(), |t: Expr| &t / ((t.clone().sqr() + 1).sqrt() + 1));
    let is_steep = size.clone().gt(1);
    let t = halve(halve(is_steep.clone().select(size.clone().recip(), size)));
    let square = t.clone().sqr();
    let series = [-7.0, 5.0, -3.0, 1.0]
        .into_iter()
        .fold(Expr::from(4.0 / 9.0), |sum, n| &square * sum + 4.0 / n);
    let angle = t * series;
    with_sign_of(&x, is_steep.select(FRAC_PI_2 - angle.clone(), angle))
}

/// eˣ / 2, which is finite a little further than eˣ is.
fn half_exp(x: Expr) -> Expr {
    (x - LN_2).exp()
}

fn sinh(x: Expr) -> Expr {
    let near_zero = (x.clone().expm1() - (-x.clone()).expm1()) * 0.5;
    x.clone().abs().lt(1).select(near_zero, half_exp(x.clone()) - half_exp(-x))
}

/// Beyond this, x² + 1 is x² in f32, and may overflow.
const HUGE: f64 = 1e4;

fn asinh(x: Expr) -> Expr {
    let (size, square) = (x.clone().abs(), x.clone().sqr());
    let usual = (&size + &square / ((&square + 1).sqrt() + 1)).log1p();
    with_sign_of(&x, size.clone().gt(HUGE).select(size.log() + LN_2, usual))
}

fn acosh(x: Expr) -> Expr {
    let past = &x - 1;
    let usual = (&past + past.clone().sqrt() * (&x + 1).sqrt()).log1p();
    x.clone().gt(HUGE).select(x.log() + LN_2, usual)
}
