use lanefold_core::op::{Map, Matmul, Norm, NormKind};
use lanefold_core::{Array, DType, Desc, Layout, Result};

use crate::lines::view;
use crate::map::trace_map;
use crate::{norm, quant};

pub(crate) fn matmul(op: &Matmul, inputs: &[Array], output: &Desc) -> Result<Array> {
    let (factors, extras) = inputs.split_at(op.factors());
    finish(product(op, factors, output.shape())?, op.epilogue(), extras, output)
}

/// Applies any epilogue to an f32 `product`, and rounds.
pub(crate) fn finish(
    product: Array,
    epilogue: Option<&Map>,
    extras: &[Array],
    output: &Desc,
) -> Result<Array> {
    let Some(epilogue) = epilogue else {
        return Array::from_values(output.dtype(), output.shape(), product.values());
    };
    let inputs = [Ok(product)].into_iter().chain(extras.iter().map(widen));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let result = trace_map(epilogue, &inputs, inputs[0].desc(), |_| {})?;
    Array::from_values(output.dtype(), output.shape(), result.values())
}

fn widen(array: &Array) -> Result<Array> {
    let dtype = if array.dtype().is_float() { DType::F32 } else { array.dtype() };
    Array::from_values(dtype, array.shape(), array.values())
}

/// What `other` is multiplied by: the input, in f32 if it has been through a norm.
pub fn left_factor(op: &Matmul, factors: &[Array]) -> Result<Array> {
    let Some(epsilon) = op.rms_norm().filter(|_| !factors[0].bytes().is_empty()) else {
        return Ok(factors[0].clone());
    };
    let mut rms = Norm::new(NormKind::Rms, epsilon)?;
    rms.weight = true;
    Ok(norm::norm(&rms, &[widen(&factors[0])?, factors[op.factors() - 1].clone()])?.swap_remove(0))
}

/// In f32.
fn product(op: &Matmul, factors: &[Array], shape: &[usize]) -> Result<Array> {
    let (input, other) = (&factors[0], &factors[1]);
    let (batch, &[rows, columns]) = shape.split_last_chunk().expect("the rule gives two axes");
    let (inner, last) = (input.shape()[input.shape().len() - 1], other.shape().len() - 1);
    // Both factors as lines along the inner axis.
    let left = left_factor(op, factors)?.to_f64();
    let right = match op.format {
        Some(format) => {
            let len = other.shape()[..last].iter().product::<usize>() * inner;
            (0..len).map(quant::values(format, &factors[1..])?).map(f64::from).collect()
        }
        None => view(other, |layout| layout.transpose(last - 1, last))?.to_f64(),
    };

    let matrices = |factor: &Array| {
        let own = &factor.shape()[..factor.shape().len() - 2];
        Layout::contiguous(own)?.broadcast_to(batch).map(|layout| layout.positions())
    };
    let (left, right) = (&left, &right);
    let products = matrices(input)?.zip(matrices(other)?).flat_map(|(a, b)| {
        (0..rows * columns).map(move |at| {
            let row = &left[(a * rows + at / columns) * inner..][..inner];
            let column = &right[(b * columns + at % columns) * inner..][..inner];
            row.iter().zip(column).fold(0.0, |sum, (x, y)| sum + x * y)
        })
    });
    Array::from_values(DType::F32, shape, products)
}
