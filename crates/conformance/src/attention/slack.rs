//! How far an attention may stray from the reference: each weight's error, times the value that it weighs.

use lanefold_core::op::{Attention, Precision};
use lanefold_core::{Array, DType, Result};
use lanefold_cpu::{Term, trace_attention};

use crate::allowance::{F32_TOLERANCE, FEW_ROUNDINGS, floor, narrowing, tolerance};
use crate::table::len;

/// A mask beyond this absorbs a score whole, in f32 as in f64, so the sum has no error.
const ABSORBING: f64 = 1e30;

pub(super) fn slack(op: &Attention, inputs: &[Array], output: &Array) -> Result<Vec<f64>> {
    let precision = op.precision(inputs[0].dtype(), inputs[1].dtype());
    let (size, value_size) = (len(inputs[0].desc(), -1), len(output.desc(), -1));
    // The magnitude of each element, and how far it may move.
    let [query, key, value] = [0, 1, 2].map(|index| {
        let values = inputs[index].values().map(|x| x.to_f64());
        values.map(|x| (x.abs(), narrowing(x, precision))).collect::<Vec<_>>()
    });
    let weight_error = |row: usize, term: &Term| {
        let pairs = query[row * size..][..size].iter().zip(&key[term.row * size..]);
        let score: f64 =
            pairs.map(|((q, dq), (k, dk))| q * (FEW_ROUNDINGS * k + dk) + dq * (k + dk)).sum();
        let logit = if term.logit.abs() < ABSORBING { term.logit.abs() } else { 0.0 };
        let exponent =
            score * f64::from(op.scale(size)) + FEW_ROUNDINGS * (logit - term.weight.ln());
        let narrowed = match precision {
            Precision::Exact => floor(DType::F32),
            _ => (tolerance(DType::F16) * term.weight).max(floor(DType::F16)),
        };
        term.weight * (exponent.exp_m1() + F32_TOLERANCE) + narrowed
    };

    let (results, mut slack) = (output.to_f64(), Vec::new());
    trace_attention(op, inputs, output.desc(), |terms, total| {
        let start = slack.len();
        slack.resize(start + value_size, 0.0);
        for term in terms.iter().filter(|term| term.weight > 0.0) {
            let (share, error) =
                (term.weight / total, weight_error(start / value_size, term) / total);
            let columns = value[term.row * value_size..].iter().zip(&results[start..]);
            for (slack, ((v, dv), result)) in slack[start..].iter_mut().zip(columns) {
                // A weight is in the divisor too.
                *slack += error * (v + result.abs()) + share * dv;
            }
        }
    })?;
    Ok(slack)
}
