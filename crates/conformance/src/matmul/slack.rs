//! How far a matmul or a convolution may stray from the reference.

use lanefold_core::op::{Dequantize, Map, Matmul, Precision};
use lanefold_core::{Array, DType, Desc, Op, Result};
use lanefold_cpu::{evaluate, left_factor};

use crate::allowance::{FEW_ROUNDINGS, narrowing};
use crate::map::drift;

pub(super) fn of_matmul(op: &Matmul, inputs: &[Array]) -> Result<Vec<f64>> {
    let (factors, extras) = inputs.split_at(op.factors());
    let precision = op.precision(factors[0].dtype(), factors[1].dtype());
    let factors = [&left_factor(op, factors)?, &dense_other(op, factors)?];
    of_product(&Matmul::new().into(), factors, precision, op.epilogue(), extras)
}

/// `plain` sums products of the two factors, and has no epilogue.
pub(crate) fn of_product(
    plain: &Op,
    [input, other]: [&Array; 2],
    precision: Precision,
    epilogue: Option<&Map>,
    extras: &[Array],
) -> Result<Vec<f64>> {
    let product = |left: &dyn Fn(f64) -> f64, right: &dyn Fn(f64) -> f64| {
        let factors = [mapped(input, left)?, mapped(other, right)?];
        evaluate(plain, &factors).map(|mut outputs| outputs.swap_remove(0))
    };

    // With x and y moved by at most dx and dy, a term moves by |x|·dy + dx·(|y| + dy).
    let moved = |value| narrowing(value, precision);
    let mut errors = product(&f64::abs, &|y| FEW_ROUNDINGS * y.abs() + moved(y))?.to_f64();
    if input.values().any(|x| moved(x.to_f64()) > 0.0) {
        let more = product(&moved, &|y| y.abs() + moved(y))?;
        errors.iter_mut().zip(more.values()).for_each(|(error, more)| *error += more.to_f64());
    }

    let Some(epilogue) = epilogue else { return Ok(errors) };
    let mut seen = vec![product(&|x| x, &|y| y)?];
    for extra in extras {
        seen.push(if extra.dtype().is_float() { mapped(extra, |x| x)? } else { extra.clone() });
    }
    drift::slack(epilogue, &seen, seen[0].desc(), |at| errors[at])
}

/// `other` as floats, [.., K, N].
fn dense_other(op: &Matmul, factors: &[Array]) -> Result<Array> {
    let Some(format) = op.format else { return Ok(factors[1].clone()) };
    let stored = &factors[1..=1 + usize::from(format.has_scales())];
    let rows = &evaluate(&Dequantize::new(format, DType::F32).into(), stored)?[0];
    let last = rows.shape().len() - 1;
    let columns = rows.desc().layout().transpose(last - 1, last)?;
    Array::gather(&Desc::new(DType::F32, columns), rows.bytes())
}

fn mapped(array: &Array, change: impl Fn(f64) -> f64) -> Result<Array> {
    Array::from_values(DType::F32, array.shape(), array.values().map(|x| change(x.to_f64())))
}
