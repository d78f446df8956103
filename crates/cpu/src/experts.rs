use lanefold_core::op::ExpertMatmul;
use lanefold_core::{Array, Desc, Layout, Result};

use crate::lines::{at, indices};
use crate::quant;

pub(crate) fn matmul(op: &ExpertMatmul, inputs: &[Array], output: &Desc) -> Result<Array> {
    let (factors, rest) = inputs.split_at(op.factors());
    let (input, weight, index, bias) = (&factors[0], &factors[1], &rest[0], rest.get(1));
    let (&depth, leading) = input.shape().split_last().expect("the rule gives an axis");
    let (experts, columns) = (weight.shape()[0], weight.shape()[1]);
    let picks = indices(*op, index, experts)?;
    let rows = Layout::contiguous(leading)?.broadcast_to(index.shape())?.positions();

    let values = match op.format {
        Some(format) => {
            let value = quant::values(format, &factors[1..])?;
            (0..experts * columns * depth).map(value).map(f64::from).collect()
        }
        None => weight.to_f64(),
    };
    let (input, mut sums) = (input.to_f64(), Vec::new());
    for (row, expert) in rows.zip(picks) {
        for line in expert * columns..(expert + 1) * columns {
            let terms = input[row * depth..][..depth].iter().zip(&values[line * depth..]);
            let sum = terms.fold(0.0, |sum, (x, y)| sum + x * y);
            sums.push(sum + bias.map_or(0.0, |bias| at(bias, line).to_f64()));
        }
    }
    Array::from_values(output.dtype(), output.shape(), sums)
}

pub(crate) fn accumulate(inputs: &[Array]) -> Result<Array> {
    let (dtype, shape) = (inputs[0].dtype(), inputs[0].shape());
    let (slots, hidden) = (inputs[1].shape()[0], shape[shape.len() - 1]);
    let [input, terms, weights] = std::array::from_fn(|index| inputs[index].to_f64());
    let sums = (0..input.len()).map(|at| {
        let term = |slot| weights[at / hidden * slots + slot] * terms[slot * input.len() + at];
        (0..slots).map(term).fold(input[at], |sum, term| sum + term)
    });
    Array::from_values(dtype, shape, sums)
}
