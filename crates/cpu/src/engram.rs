use std::ops::Range;

use lanefold_core::op::{EngramGate, EngramGateBackward, GateZero};
use lanefold_core::{Array, Result};

use crate::map::sigmoid;

/// Nearer to zero than this, `d` has no effect on the gate.
pub const LEAST_D: f64 = 1e-6;

/// What the gate makes of one stream of one token.
#[derive(Debug)]
pub struct GateRow {
    /// Its elements in the key and the query.
    pub own: Range<usize>,
    /// Those of its token in the value.
    pub token: Range<usize>,
    /// Those of its stream in a scale.
    pub stream: Range<usize>,
    /// Of the key and of the query.
    pub inverse_rms: [f64; 2],
    /// The sum of key · query · both scales.
    pub cross: f64,
    /// That sum, normalised.
    pub d: f64,
    /// What the value is multiplied by.
    pub gate: f64,
    /// Its derivative by `cross`.
    pub slope: f64,
}

/// Every row of a gate, from its inputs or those of its backward pass.
pub fn gate_rows(op: &EngramGate, inputs: &[Array]) -> Vec<GateRow> {
    let (streams, width) = (inputs[0].shape()[2], inputs[0].shape()[3]);
    let [key, query, key_scale, query_scale] = [0, 1, 3, 4].map(|index| inputs[index].to_f64());
    let mask = inputs.last().filter(|_| op.mask).map(Array::to_f64);
    let row = |number: usize| {
        let [own, token, stream] =
            [number, number / streams, number % streams].map(|at| at * width..(at + 1) * width);
        let inverse_rms = [&key, &query].map(|it| inverse_rms(&it[own.clone()], op.epsilon()));
        let terms = own.clone().zip(stream.clone());
        let cross: f64 =
            terms.map(|(i, s)| key[i] * key_scale[s] * query[i] * query_scale[s]).sum();
        let factor = inverse_rms[0] * inverse_rms[1] / (width as f64).sqrt();
        let d = cross * factor;

        let sign_of_zero = if op.zero == GateZero::Copysign { 1.0 } else { 0.0 };
        let root = d.abs().max(LEAST_D).sqrt() * if d == 0.0 { sign_of_zero } else { d.signum() };
        let is_open = mask.as_ref().is_none_or(|mask| mask[number / streams] != 0.0);
        let gate = if is_open { sigmoid(root) } else { 0.0 };
        let is_flat = !is_open || d.abs() < LEAST_D;
        let slope = if is_flat { 0.0 } else { gate * sigmoid(-root) * factor / (2.0 * root.abs()) };
        GateRow { own, token, stream, inverse_rms, cross, d, gate, slope }
    };
    (0..key.len() / width).map(row).collect()
}

fn inverse_rms(row: &[f64], epsilon: f32) -> f64 {
    let mean_square = row.iter().map(|x| x * x).sum::<f64>() / row.len() as f64;
    (mean_square + f64::from(epsilon)).sqrt().recip()
}

pub(crate) fn gate(op: &EngramGate, inputs: &[Array]) -> Result<Vec<Array>> {
    let (query, value) = (inputs[1].to_f64(), inputs[2].to_f64());
    let conv_scale = op.normed.then(|| inputs[5].to_f64());
    let (mut output, mut normed) = (Vec::new(), Vec::new());
    for GateRow { own, token, stream, gate, .. } in gate_rows(op, inputs) {
        let gated: Vec<_> = value[token].iter().map(|value| gate * value).collect();
        let pairs = gated.iter().zip(&query[own]);
        output.extend(pairs.map(|(gated, query)| if op.residual { query + gated } else { *gated }));
        if let Some(scale) = &conv_scale {
            let factor = inverse_rms(&gated, op.epsilon());
            normed.extend(gated.iter().zip(&scale[stream]).map(|(x, scale)| x * factor * scale));
        }
    }
    let outputs = [output].into_iter().chain(op.normed.then_some(normed));
    outputs.map(|values| Array::from_values(inputs[0].dtype(), inputs[0].shape(), values)).collect()
}

pub(crate) fn backward(op: &EngramGateBackward, inputs: &[Array]) -> Result<Vec<Array>> {
    let (forward, width) = (op.gate(), inputs[0].shape()[3] as f64);
    let [key, query, value, key_scale, query_scale, d_output] =
        std::array::from_fn(|index| inputs[index].to_f64());
    let mut gradients: [_; 5] =
        std::array::from_fn(|index| vec![0.0; inputs[index].desc().layout().len()]);
    let [d_key, d_query, d_value, d_key_scale, d_query_scale] = &mut gradients;

    for row in gate_rows(&forward, inputs) {
        let places = || row.own.clone().zip(row.token.clone()).zip(row.stream.clone());
        let d_gate: f64 = places().map(|((i, t), _)| d_output[i] * value[t]).sum();
        let d_cross = if row.slope == 0.0 { 0.0 } else { d_gate * row.slope };
        let [key_pull, query_pull] = row.inverse_rms.map(|it| row.cross * it * it / width);
        for ((i, t), s) in places() {
            let weight = key_scale[s] * query_scale[s];
            let passed = if forward.residual { d_output[i] } else { 0.0 };
            d_key[i] = d_cross * (query[i] * weight - key[i] * key_pull);
            d_query[i] = passed + d_cross * (key[i] * weight - query[i] * query_pull);
            d_value[t] += row.gate * d_output[i];
            d_key_scale[s] += d_cross * key[i] * query[i] * query_scale[s];
            d_query_scale[s] += d_cross * key[i] * query[i] * key_scale[s];
        }
    }
    let like =
        |(values, input): (_, &Array)| Array::from_values(input.dtype(), input.shape(), values);
    gradients.into_iter().zip(inputs).map(like).collect()
}
