use lanefold_core::op::Sample;
use lanefold_core::{Array, Desc, Result, Scalar};

use crate::lines::{at, view};
use crate::random::threefry;
use crate::sort::order;

/// By the Gumbel-max rule: with Gumbel noise added to each, the greatest logit is a draw from their softmax.
pub(crate) fn sample(op: &Sample, inputs: &[Array], output: &Desc) -> Result<Array> {
    let logits: Vec<_> = inputs[0].values().collect();
    let vocabulary = logits.len() / output.layout().len();
    let counters = inputs.get(1).map(|it| view(it, |layout| layout.broadcast_to(output.shape())));
    let (counters, temperature) = (counters.transpose()?, f64::from(op.temperature()));

    let draw = |(row, logits): (usize, &[Scalar])| {
        let counter = counters.as_ref().map_or(0, |counters| at(counters, row).to_i64() as u32);
        let score = |token: usize| {
            let noise = gumbel(op.seed, [(row * vocabulary + token) as u32, counter]);
            ((logits[token].to_f64() + temperature * noise) / temperature.max(1.0)) as f32
        };
        let mut tokens = eligible(op, logits);
        tokens.sort_unstable();
        let scored = tokens.into_iter().map(|token| (token as i64, score(token)));
        scored.reduce(|best, next| if next.1 > best.1 { next } else { best }).map_or(0, |it| it.0)
    };
    Array::from_values(
        output.dtype(),
        output.shape(),
        logits.chunks(vocabulary).enumerate().map(draw),
    )
}

/// The tokens that can be drawn, in order of rank.
fn eligible(op: &Sample, logits: &[Scalar]) -> Vec<usize> {
    let mut tokens = order(logits, true);
    let peak = logits[tokens[0]].to_f64();
    if op.is_greedy() || !peak.is_finite() {
        return vec![tokens[0]];
    }
    if op.top_k > 0 {
        tokens.truncate(op.top_k);
    }
    if op.top_p() < 1.0 {
        let mass =
            |&token: &usize| ((logits[token].to_f64() - peak) / f64::from(op.temperature())).exp();
        let mut wanted = f64::from(op.top_p()) * tokens.iter().map(mass).sum::<f64>();
        tokens.retain(|token| {
            let is_needed = wanted > 0.0;
            wanted -= mass(token);
            is_needed
        });
    }
    tokens
}

fn gumbel(seed: u64, counter: [u32; 2]) -> f64 {
    let [word, _] = threefry([seed as u32, (seed >> 32) as u32], counter);
    let fraction = (f64::from(word) + 0.5) / 2_f64.powi(32);
    -(-(-fraction.min(1.0 - 2_f64.powi(-24))).ln_1p()).ln()
}
