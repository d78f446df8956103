use lanefold_core::op::EngramGate;
use lanefold_core::{Array, Result};

use crate::map::sigmoid;

pub(crate) fn gate(op: &EngramGate, inputs: &[Array]) -> Result<Array> {
    let (dtype, shape) = (inputs[0].dtype(), inputs[0].shape());
    let (streams, width) = (shape[2], shape[3]);
    let [key, query, value, key_scale, query_scale] = std::array::from_fn(|i| inputs[i].to_f64());
    let row_of = |row: usize| row * width..(row + 1) * width;
    let epsilon = f64::from(op.epsilon());

    let mut output = Vec::with_capacity(key.len());
    for row in 0..key.len() / width {
        let (token, stream) = (row / streams, row % streams);
        let key = rms_norm(&key[row_of(row)], &key_scale[row_of(stream)], epsilon);
        let query = rms_norm(&query[row_of(row)], &query_scale[row_of(stream)], epsilon);
        let d = key.zip(query).map(|(k, q)| k * q).sum::<f64>() / (width as f64).sqrt();
        let sign = if d == 0.0 { 0.0 } else { d.signum() };
        let gate = sigmoid(sign * d.abs().max(1e-6).sqrt());
        output.extend(value[row_of(token)].iter().map(|value| gate * value));
    }
    Array::from_values(dtype, shape, output)
}

fn rms_norm(row: &[f64], scale: &[f64], epsilon: f64) -> impl Iterator<Item = f64> {
    let mean_square = row.iter().map(|x| x * x).sum::<f64>() / row.len() as f64;
    let rms = (mean_square + epsilon).sqrt();
    row.iter().zip(scale).map(move |(x, scale)| x / rms * scale)
}
