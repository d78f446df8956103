//! The gate jumps where d crosses zero, and its slope is unbounded beside the jump. So what a row is allowed
//! follows from how far rounding can move its d.

use lanefold_core::op::EngramGate;
use lanefold_core::{Array, Op, Result};
use lanefold_cpu::{GateRow, LEAST_D, gate_rows};

use crate::allowance::{Allowance, FEW_ROUNDINGS};

/// Of the gate, where d crosses zero.
const JUMP: f64 = 5e-4;

/// The magnitudes of the inputs that every pass has.
struct Sizes {
    key: Vec<f64>,
    query: Vec<f64>,
    value: Vec<f64>,
    key_scale: Vec<f64>,
    query_scale: Vec<f64>,
}

/// How far rounding can move what a row folds.
struct Drift {
    cross: f64,
    d: f64,
    gate: f64,
}

fn magnitudes(array: &Array) -> Vec<f64> {
    array.values().map(|value| value.to_f64().abs()).collect()
}

impl Sizes {
    fn drift(&self, row: &GateRow) -> Drift {
        let terms = row.own.clone().zip(row.stream.clone());
        let terms = terms
            .map(|(i, s)| self.key[i] * self.query[i] * self.key_scale[s] * self.query_scale[s]);
        // The terms' signs are mixed, so partial sums and their errors go by the terms' norm.
        let norm = terms.map(|term| term * term).sum::<f64>().sqrt();
        let cross = FEW_ROUNDINGS * (norm + row.cross.abs());
        let d = cross * row.inverse_rms[0] * row.inverse_rms[1] / (row.own.len() as f64).sqrt();
        let may_jump = row.gate > 0.0 && row.d.abs() < d;
        Drift { cross, d, gate: row.slope * cross + if may_jump { JUMP } else { 0.0 } }
    }
}

pub(super) fn allowances(op: &Op, inputs: &[Array], outputs: &[Array]) -> Result<Vec<Allowance>> {
    let [key, query, value, key_scale, query_scale] =
        std::array::from_fn(|it| magnitudes(&inputs[it]));
    let sizes = Sizes { key, query, value, key_scale, query_scale };
    Ok(match op {
        Op::EngramGate(gate) => forward(gate, inputs, outputs, &sizes),
        Op::EngramGateBackward(pass) => backward(&pass.gate(), inputs, &sizes),
        _ => Vec::new(),
    })
}

fn forward(op: &EngramGate, inputs: &[Array], outputs: &[Array], sizes: &Sizes) -> Vec<Allowance> {
    let (mut output, mut normed) = (Vec::new(), outputs.get(1).map(magnitudes));
    for row in gate_rows(op, inputs) {
        let drift = sizes.drift(&row).gate;
        // The residual may cancel the product, whose rounding then shows.
        let share = drift + if op.residual { FEW_ROUNDINGS * row.gate } else { 0.0 };
        output.extend(sizes.value[row.token].iter().map(|value| value * share));
        if let Some(normed) = &mut normed {
            normed[row.own]
                .iter_mut()
                .for_each(|it| *it *= drift / row.gate.max(f64::MIN_POSITIVE));
        }
    }
    [output].into_iter().chain(normed).map(Allowance::Rows).collect()
}

fn backward(op: &EngramGate, inputs: &[Array], sizes: &Sizes) -> Vec<Allowance> {
    let Sizes { key, query, value, key_scale, query_scale } = sizes;
    let (signed_value, d_output) = (inputs[2].to_f64(), inputs[5].to_f64());
    let mut slacks = [key, query, value, key_scale, query_scale].map(|it| vec![0.0; it.len()]);
    let [d_key, d_query, d_value, d_key_scale, d_query_scale] = &mut slacks;
    for row in gate_rows(op, inputs) {
        let (drift, width, d) = (sizes.drift(&row), row.own.len() as f64, row.d.abs());
        let places = || row.own.clone().zip(row.token.clone()).zip(row.stream.clone());
        let terms = || places().map(|((i, t), _)| d_output[i] * signed_value[t]);
        let (d_gate, norm) =
            (terms().sum::<f64>().abs(), terms().map(|it| it * it).sum::<f64>().sqrt());

        let may_flatten = row.gate > 0.0 && (d - LEAST_D).abs() < drift.d;
        let steepest = row.inverse_rms[0] * row.inverse_rms[1] / (8.0 * (width * LEAST_D).sqrt());
        let bend = (1.0 / d.max(LEAST_D) + 1.0 / d.max(LEAST_D).sqrt()) / 2.0;
        let slope_drift = if may_flatten { steepest } else { row.slope * bend * drift.d };
        let d_cross = d_gate * row.slope;
        let d_cross_drift =
            d_gate * slope_drift + FEW_ROUNDINGS * (2.0 * d_cross + row.slope * norm);

        let pull_drift = d_cross_drift * row.cross.abs() + d_cross * drift.cross;
        let [key_pull, query_pull] = row.inverse_rms.map(|it| pull_drift * it * it / width);
        for ((i, t), s) in places() {
            let weight = d_cross_drift * key_scale[s] * query_scale[s];
            d_key[i] = query[i] * weight + key[i] * key_pull;
            d_query[i] = key[i] * weight + query[i] * query_pull;
            d_value[t] += (drift.gate + FEW_ROUNDINGS * row.gate) * d_output[i].abs();
            d_key_scale[s] += d_cross_drift * key[i] * query[i] * query_scale[s];
            d_query_scale[s] += d_cross_drift * key[i] * query[i] * key_scale[s];
        }
    }
    slacks.map(Allowance::Elements).into()
}
