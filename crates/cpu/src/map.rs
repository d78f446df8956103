use std::cmp::Ordering;

use lanefold_core::op::{Binary, Map, Node, Unary};
use lanefold_core::{Array, DType, Desc, Error, Result, Scalar};

use crate::lines::{at, view};

/// Computes a map whose operands are valid, showing `watch` the value of each step for each element.
pub fn trace_map(
    op: &Map,
    inputs: &[Array],
    output: &Desc,
    mut watch: impl FnMut(&[Scalar]),
) -> Result<Array> {
    let steps = op.steps(&inputs.iter().map(Array::dtype).collect::<Vec<_>>())?;
    let broadcast = |input| view(input, |layout| layout.broadcast_to(output.shape()));
    let mut inputs = inputs.iter().map(broadcast).collect::<Result<Vec<_>>>()?;
    if let [only] = steps[..]
        && let Node::Input(index) = only.node
    {
        // A copy keeps every bit, a NaN's too.
        return Ok(inputs.swap_remove(index));
    }

    let (mut values, mut known): (Vec<Scalar>, _) = (Vec::new(), true);
    let element = |position: usize| {
        values.clear();
        for step in &steps {
            // Floats of every width compute in f32.
            let held = if step.dtype.is_float() { DType::F32 } else { step.dtype };
            let value = match step.node {
                Node::Input(index) => Some(at(&inputs[index], position)),
                Node::Constant(value) => Some(value),
                Node::Position => Some(Scalar::Int(position as i64)),
                Node::Unary(op, x) => unary(op, values[x], step.dtype),
                Node::Binary(op, a, b) => binary(op, values[a], values[b], step.dtype),
                Node::Select(test, a, b) => {
                    Some(values[if values[test].to_i64() != 0 { a } else { b }])
                }
                Node::Cast(dtype, x) => Some(values[x].cast(dtype)),
                _ => None,
            };
            known &= value.is_some();
            values.push(value.unwrap_or(Scalar::Int(0)).cast(held));
        }
        watch(&values);
        values[values.len() - 1]
    };
    let result =
        Array::from_values(output.dtype(), output.shape(), (0..output.layout().len()).map(element));
    if known {
        result
    } else {
        Err(Error::unsupported("map", "the CPU back end lacks one of its functions"))
    }
}

pub(crate) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// `None` if either is NaN.
pub(crate) fn compare(a: Scalar, b: Scalar) -> Option<Ordering> {
    match (a, b) {
        (Scalar::Int(a), Scalar::Int(b)) => Some(a.cmp(&b)),
        _ => a.to_f64().partial_cmp(&b.to_f64()),
    }
}

fn unary(op: Unary, x: Scalar, dtype: DType) -> Option<Scalar> {
    let x = match (op, x) {
        (Unary::Sign, _) => {
            return Some(compare(x, Scalar::Int(0)).map_or(0, |order| order as i64).into());
        }
        (Unary::Neg, Scalar::Int(x)) => return Some(x.wrapping_neg().into()),
        (Unary::Abs, Scalar::Int(x)) => return Some(x.wrapping_abs().into()),
        (Unary::Not, Scalar::Int(x)) => {
            return Some(if dtype == DType::Bool { x ^ 1 } else { !x }.into());
        }
        _ => x.to_f64(),
    };
    Some(Scalar::Float(match op {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Recip => x.recip(),
        Unary::Sqrt => x.sqrt(),
        Unary::Rsqrt => x.sqrt().recip(),
        Unary::Exp => x.exp(),
        Unary::Expm1 => x.exp_m1(),
        Unary::Log => x.ln(),
        Unary::Log1p => x.ln_1p(),
        // MinGW's own are wrong for large angles.
        Unary::Sin => libm::sin(x),
        Unary::Cos => libm::cos(x),
        Unary::Tanh => x.tanh(),
        Unary::Erf => libm::erf(x),
        Unary::Erfc => libm::erfc(x),
        Unary::NormalCdf => libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2) / 2.0,
        Unary::Ceil => x.ceil(),
        Unary::Floor => x.floor(),
        Unary::Round => x.round_ties_even(),
        Unary::Sigmoid => sigmoid(x),
        Unary::IsNan => x.is_nan().into(),
        Unary::IsInf => x.is_infinite().into(),
        _ => return None,
    }))
}

/// The caller wraps or rounds the result to `dtype`.
fn binary(op: Binary, a: Scalar, b: Scalar, dtype: DType) -> Option<Scalar> {
    let order = compare(a, b);
    Some(match (op, a, b) {
        (Binary::Eq, ..) => order.is_some_and(Ordering::is_eq).into(),
        (Binary::Ne, ..) => order.is_none_or(Ordering::is_ne).into(),
        (Binary::Lt, ..) => order.is_some_and(Ordering::is_lt).into(),
        (Binary::Le, ..) => order.is_some_and(Ordering::is_le).into(),
        (Binary::Min, ..) => {
            order.map_or(f64::NAN.into(), |order| if order.is_le() { a } else { b })
        }
        (Binary::Max, ..) => {
            order.map_or(f64::NAN.into(), |order| if order.is_ge() { a } else { b })
        }
        (_, Scalar::Int(a), Scalar::Int(b)) => integer(op, a, b, dtype)?.into(),
        _ => float(op, a.to_f64(), b.to_f64())?.into(),
    })
}

fn float(op: Binary, a: f64, b: f64) -> Option<f64> {
    Some(match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Rem if a % b != 0.0 && (a < 0.0) != (b < 0.0) => a % b + b,
        Binary::Rem => a % b,
        Binary::Pow => a.powf(b),
        _ => return None,
    })
}

fn integer(op: Binary, a: i64, b: i64, dtype: DType) -> Option<i64> {
    let shifts_out = !(0..dtype.precision().into()).contains(&b);
    Some(match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div if b == 0 => 0,
        Binary::Div => a.wrapping_div(b),
        Binary::Rem if b == 0 => a,
        Binary::Rem if a.wrapping_rem(b) != 0 && (a < 0) != (b < 0) => a % b + b,
        Binary::Rem => a.wrapping_rem(b),
        Binary::Pow if b < 0 && a.unsigned_abs() != 1 => 0,
        Binary::Pow => (0..64).rev().fold(1, |power: i64, bit| {
            power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 })
        }),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl if shifts_out => 0,
        Binary::Shl => a << b,
        Binary::Shr => a >> if shifts_out { 63 } else { b },
        _ => return None,
    })
}

/// `a + b`, in f64 or wrapping in i64.
pub(crate) fn add(a: Scalar, b: Scalar) -> Scalar {
    match (a, b) {
        (Scalar::Int(a), Scalar::Int(b)) => a.wrapping_add(b).into(),
        _ => (a.to_f64() + b.to_f64()).into(),
    }
}
