use std::ops::Range;

use lanefold_core::op::Attention;
use lanefold_core::{Array, DType, Desc, Op, Result};

use crate::lines::{at, indices, view};

/// The tokens of one sequence, counted through the whole batch.
struct Sequence {
    queries: Range<usize>,
    keys: Range<usize>,
}

/// A key that a query sees.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    /// Its row among the keys and among the values, counting heads through the whole batch.
    pub row: usize,
    /// Its scaled score, plus any mask.
    pub logit: f64,
    /// Its weight, where the greatest logit has 1.
    pub weight: f64,
}

/// Computes an attention whose operands are valid, showing `watch` the terms of each row of the output, and
/// what their weights are divided by.
pub fn trace_attention(
    op: &Attention,
    inputs: &[Array],
    output: &Desc,
    mut watch: impl FnMut(&[Term], f64),
) -> Result<Array> {
    let names = Op::from(*op).inputs();
    let named = |name| names.iter().position(|&it| it == name).map(|index| &inputs[index]);
    let sides = |array: &Array| *array.shape().last_chunk().expect("the rule gives three axes");
    let [[tokens, heads, size], [capacity, kv_heads, _], [_, _, value_size]] =
        [0, 1, 2].map(|index| sides(&inputs[index]));
    let [query, key, value] = [0, 1, 2].map(|index| inputs[index].to_f64());
    let scores = [output.shape()[0], heads, tokens, capacity];
    let mask = named("mask").map(|mask| view(mask, |it| it.broadcast_to(&scores))).transpose()?;

    let mut result = Vec::new();
    for (batch, Sequence { queries, keys }) in sequences(op, inputs, named)?.iter().enumerate() {
        for (i, head) in (0..queries.len()).flat_map(|i| (0..heads).map(move |head| (i, head))) {
            let kv_row = |j: usize| (keys.start + j) * kv_heads + head / (heads / kv_heads);
            let query = &query[((queries.start + i) * heads + head) * size..][..size];
            let logit = |j: usize| {
                let ahead = (j + queries.len()) as i64 - (i + keys.len()) as i64;
                let too_far = op.window.is_some_and(|half| ahead.unsigned_abs() > half as u64);
                let place = ((batch * heads + head) * tokens + i) * capacity + j;
                let bias = match mask.as_ref().map(|it| (it.dtype(), at(it, place).to_f64())) {
                    _ if op.causal && ahead > 0 || too_far => return None,
                    Some((DType::Bool, 0.0)) => return None,
                    Some((DType::Bool, _)) | None => 0.0,
                    Some((_, bias)) => bias,
                };
                let score: f64 =
                    query.iter().zip(&key[kv_row(j) * size..]).map(|(q, k)| q * k).sum();
                Some((j, score * f64::from(op.scale(size)) + bias))
            };
            let seen: Vec<_> = (0..keys.len()).filter_map(logit).collect();
            let sink = named("sink").map_or(f64::NEG_INFINITY, |sink| at(sink, head).to_f64());

            // Finite, so that logits of -inf all weigh nothing.
            let peak = seen.iter().fold(sink.max(f64::MIN), |peak, &(_, logit)| peak.max(logit));
            let term =
                |(j, logit): (_, f64)| Term { row: kv_row(j), logit, weight: (logit - peak).exp() };
            let terms: Vec<_> = seen.into_iter().map(term).collect();
            let total = terms.iter().fold((sink - peak).exp(), |total, term| total + term.weight);
            watch(&terms, total);
            let mut sums = vec![0.0; value_size];
            for Term { row, weight, .. } in terms {
                let values = &value[row * value_size..];
                sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
            }
            result.extend(sums.iter().map(|sum| if total == 0.0 { 0.0 } else { sum / total }));
        }
    }
    Array::from_values(output.dtype(), output.shape(), result)
}

fn sequences<'a>(
    op: &Attention,
    inputs: &[Array],
    named: impl Fn(&'static str) -> Option<&'a Array>,
) -> Result<Vec<Sequence>> {
    let (query, key) = (inputs[0].shape(), inputs[1].shape());
    if let Some(offsets) = named("offsets") {
        let ranges = |offsets: &Array, total: usize| {
            let offsets = indices(*op, offsets, total + 1)?;
            if !offsets.is_sorted() || offsets[0] != 0 || offsets[offsets.len() - 1] != total {
                return Err(Op::from(*op).out_of_range());
            }
            Ok(offsets.windows(2).map(|pair| pair[0]..pair[1]).collect::<Vec<_>>())
        };
        let keys = ranges(named("key_offsets").unwrap_or(offsets), key[0])?;
        let pairs = ranges(offsets, query[0])?.into_iter().zip(keys);
        return Ok(pairs.map(|(queries, keys)| Sequence { queries, keys }).collect());
    }
    let (batch, tokens, capacity) = (query[0], query[1], key[1]);
    let lengths = match named("lengths") {
        Some(lengths) => {
            indices(*op, &view(lengths, |it| it.broadcast_to(&[batch]))?, capacity + 1)?
        }
        None => vec![capacity; batch],
    };
    let sequence = |(b, len): (usize, usize)| Sequence {
        queries: b * tokens..(b + 1) * tokens,
        keys: b * capacity..b * capacity + len,
    };
    Ok(lengths.into_iter().enumerate().map(sequence).collect())
}
