//! How far a formula computed in f32 may drift from the reference, by a first-order error analysis.

use std::f64::consts::{FRAC_2_SQRT_PI, TAU};

use lanefold_core::op::{Binary, Map, Node, Step, Unary};
use lanefold_core::{Array, Desc, Result, Scalar};

use crate::allowance::{Allowance, F32_TOLERANCE, ROUNDING, ulp};

pub(super) fn allowance(map: &Map, inputs: &[Array], output: &Array) -> Result<Allowance> {
    let steps = map.steps(&inputs.iter().map(Array::dtype).collect::<Vec<_>>())?;
    if let [Step { node: Node::Input(_), .. }] = steps[..] {
        return Ok(Allowance::Identical);
    }
    if !steps.iter().any(rounds) {
        return Ok(Allowance::Equal);
    }
    slack(map, inputs, output.desc(), |_| 0.0).map(Allowance::Elements)
}

/// The error in each element of the output, where `inherited` gives that of input 0 at the same place.
pub(crate) fn slack(
    map: &Map,
    inputs: &[Array],
    output: &Desc,
    inherited: impl Fn(usize) -> f64,
) -> Result<Vec<f64>> {
    let steps = map.steps(&inputs.iter().map(Array::dtype).collect::<Vec<_>>())?;
    let (mut slack, mut errors) = (Vec::new(), Vec::new());
    lanefold_cpu::trace_map(map, inputs, output, |values| {
        errors.clear();
        for step in &steps {
            errors.push(match step.node {
                Node::Input(0) => inherited(slack.len()),
                _ => error(step, values, &errors),
            });
        }
        slack.extend(errors.last());
    })?;
    // A formula that only copies an input is not traced.
    slack.extend((slack.len()..output.layout().len()).map(inherited));
    Ok(slack)
}

/// Whether two right answers may differ, given the same arguments.
fn rounds(step: &Step) -> bool {
    use Unary::{Abs, Ceil, Floor, Neg, Round, Sign};
    step.dtype.is_float()
        && match step.node {
            Node::Unary(op, _) => !matches!(op, Neg | Abs | Sign | Ceil | Floor | Round),
            Node::Binary(op, ..) => !matches!(op, Binary::Min | Binary::Max),
            _ => false,
        }
}

/// The absolute error of the step after those with these `errors`: what it inherits, and what it adds.
///
/// A jump, as in floor or a comparison, inherits nothing. So a case must not put one after rounding.
fn error(step: &Step, values: &[Scalar], errors: &[f64]) -> f64 {
    let value = |index: usize| values[index].to_f64();
    let result = value(errors.len());
    if !step.dtype.is_float() || !result.is_finite() {
        return 0.0;
    }
    // An exact argument passes nothing on, even where the slope is infinite.
    let through =
        |slope: f64, x: usize| if errors[x] == 0.0 { 0.0 } else { slope.abs() * errors[x] };
    let error = match step.node {
        Node::Unary(op, x) => {
            let own = if rounds(step) { unary_error(op, value(x), result) } else { 0.0 };
            through(unary_slope(op, value(x), result), x) + own
        }
        Node::Binary(Binary::Min | Binary::Max, a, b) => errors[a].max(errors[b]),
        Node::Binary(op, a, b) => {
            let [by_a, by_b] = binary_slopes(op, value(a), value(b), result);
            through(by_a, a) + through(by_b, b) + binary_error(op, result)
        }
        Node::Select(test, a, b) => errors[if value(test) != 0.0 { a } else { b }],
        Node::Cast(dtype, x) if errors[x] > 0.0 => errors[x] + ulp(result, dtype),
        _ => 0.0,
    };
    let may_flush = rounds(step) && result.abs() < 2.0 * f64::from(f32::MIN_POSITIVE);
    // `max` drops the NaN of 0 · ∞, which comes of a function that has flattened out.
    error.max(0.0) + if may_flush { result.abs() } else { 0.0 }
}

fn unary_slope(op: Unary, x: f64, result: f64) -> f64 {
    match op {
        Unary::Sign | Unary::Ceil | Unary::Floor | Unary::Round => 0.0,
        Unary::Recip => result / x,
        Unary::Sqrt | Unary::Rsqrt => result / (2.0 * x),
        Unary::Exp | Unary::Expm1 => x.exp(),
        Unary::Log => x.recip(),
        Unary::Log1p => (1.0 + x).recip(),
        Unary::Tanh => 1.0 - result * result,
        Unary::Erf | Unary::Erfc => FRAC_2_SQRT_PI * (-x * x).exp(),
        Unary::NormalCdf => (-x * x / 2.0).exp() / TAU.sqrt(),
        Unary::Sigmoid => result * (1.0 - result),
        _ => 1.0,
    }
}

fn unary_error(op: Unary, x: f64, result: f64) -> f64 {
    let conditioning = match op {
        Unary::Expm1 => exponential_error(result.max(1.0)),
        Unary::Exp | Unary::Sigmoid | Unary::Erfc | Unary::NormalCdf => exponential_error(result),
        // Beside a zero, the angle is known no better than to one rounding of the reduced argument.
        Unary::Sin | Unary::Cos => ROUNDING * x.abs().min(1.0),
        _ => 0.0,
    };
    F32_TOLERANCE * result.abs() + conditioning
}

fn binary_slopes(op: Binary, a: f64, b: f64, result: f64) -> [f64; 2] {
    match op {
        Binary::Mul => [b, a],
        Binary::Div => [b.recip(), result / b],
        Binary::Rem => [1.0, (a / b).floor()],
        Binary::Pow => [result * b / a, result * a.abs().ln()],
        _ => [1.0, 1.0],
    }
}

fn binary_error(op: Binary, result: f64) -> f64 {
    match op {
        // A product may or may not be rounded before it is added to.
        Binary::Add | Binary::Sub | Binary::Mul => ROUNDING * result.abs(),
        // The exponent has the error of a logarithm too.
        Binary::Pow => F32_TOLERANCE * result.abs() + 2.0 * exponential_error(result),
        _ => F32_TOLERANCE * result.abs(),
    }
}

/// WGSL lets eˣ be out by 2|x| units in the last place, as the exponent is itself rounded.
fn exponential_error(result: f64) -> f64 {
    (2.0 * ROUNDING * (result * result.abs().ln()).abs()).max(0.0)
}
