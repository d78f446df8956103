use lanefold_core::op::{Norm, NormKind};
use lanefold_core::{Array, Result};

pub(crate) fn norm(op: &Norm, inputs: &[Array]) -> Result<Vec<Array>> {
    let (dtype, shape) = (inputs[0].dtype(), inputs[0].shape());
    let (width, epsilon) = (shape[shape.len() - 1], f64::from(op.epsilon()));
    let mut optional = inputs[1..].iter().map(Array::to_f64);
    let mut take = |present: bool| present.then(|| optional.next()).flatten();
    let (residual, weight, bias) = (take(op.residual), take(op.weight), take(op.bias));

    let mut sum = inputs[0].to_f64();
    sum.iter_mut().zip(residual.iter().flatten()).for_each(|(x, residual)| *x += residual);
    let mut output = Vec::with_capacity(sum.len());
    for row in sum.chunks(width) {
        let mean =
            if op.kind == NormKind::Layer { row.iter().sum::<f64>() / width as f64 } else { 0.0 };
        let squares: f64 = row.iter().map(|x| (x - mean).powi(2)).sum();
        let divisor = match op.kind {
            NormKind::L2 if squares.sqrt() < epsilon => epsilon,
            NormKind::L2 => squares.sqrt(),
            _ => (squares / width as f64 + epsilon).sqrt(),
        };
        output.extend(row.iter().enumerate().map(|(at, x)| {
            let scaled = (x - mean) / divisor * weight.as_ref().map_or(1.0, |weight| weight[at]);
            scaled + bias.as_ref().map_or(0.0, |bias| bias[at])
        }));
    }
    let outputs = [output].into_iter().chain(op.residual.then_some(sum));
    outputs.map(|values| Array::from_values(dtype, shape, values)).collect()
}
