//! Benchmarks of `attention`.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use lanefold::op::Attention;
use lanefold::{Array, DType, Op};
use lanefold_core::Desc;

use super::data::Data;
use super::sample::{Part, Slice};
use super::shape::Shape;
use super::stock::Operands;
use super::workload::{Check, Input, Workload};

const AXES: [&str; 4] = ["batch", "heads", "tokens", "head size"];

/// The queries of a sample.
const QUERIES: usize = 16;

pub(super) fn shrink(shape: &mut Shape, cut: impl Fn(usize) -> usize) -> Result<()> {
    let [batch, heads, tokens, size] = shape.sizes(AXES)?;
    shape.sizes = vec![cut(batch), heads, cut(tokens), size];
    for (name, value) in &mut shape.options {
        if name == "window" || name == "cache" || name == "unmasked" {
            *value = cut(value.parse()?).to_string();
        }
    }
    Ok(())
}

pub(super) fn workload(shape: &Shape) -> Result<Workload> {
    shape.allow(&[
        "kv_heads=",
        "cache=",
        "kv=",
        "causal",
        "window=",
        "unmasked=",
        "ragged",
        "precision=",
    ])?;
    let [batch, heads, tokens, size] = shape.sizes(AXES)?;
    let (kv_heads, cache) = (shape.count("kv_heads")?.unwrap_or(heads), shape.count("cache")?);
    let keys = cache.unwrap_or(tokens);
    ensure!(keys >= tokens, "a cache of {keys} cannot hold {tokens} tokens");

    let kv_dtype = shape.option("kv").map_or(Ok(shape.dtype), str::parse)?;
    let is_ragged = shape.option("ragged").is_some();
    let operand = |dtype, len, heads| match is_ragged {
        true => Input::normal(dtype, &[batch * len, heads, size]),
        false => Input::normal(dtype, &[batch, len, heads, size]),
    };
    let (query, key) = (operand(shape.dtype, tokens, heads)?, operand(kv_dtype, keys, kv_heads)?);
    let mut inputs = vec![query, key.clone(), key];
    let unmasked = shape.count("unmasked")?;
    if let Some(count) = unmasked {
        let mask = (0..keys).map(|key| i64::from(key < count)).collect();
        inputs.push(Input::new(Data::Listed(mask), DType::Bool, &[keys])?);
    }
    if cache.is_some() {
        inputs.push(Input::new(Data::Listed(vec![keys as i64]), DType::I32, &[batch])?);
    }
    if is_ragged {
        ensure!(inputs.len() == 3, "a `ragged` batch has no cache and no mask");
        let offsets = (0..=batch).map(|sequence| (sequence * tokens) as i64).collect();
        inputs.push(Input::new(Data::Listed(offsets), DType::I32, &[batch + 1])?);
    }
    let mut op =
        *options(&Op::parse("attention", &shape.attrs(&["precision", "window"]), |_| false)?)?;
    op.causal = shape.option("causal").is_some();
    (op.mask, op.lengths, op.offsets) = (unmasked.is_some(), cache.is_some(), is_ragged);

    let workload = Workload::new("attention", op.into(), &inputs, Check::Parts(part))?;
    // Hidden keys count for nothing, so that skipping them shows in the time and not in the rate.
    let seen = |at| visible(&op, at, unmasked.unwrap_or(keys).min(keys)).len() as f64;
    let pairs: f64 = (keys - tokens..keys).map(seen).sum();
    Ok(workload.with_arithmetic(tokens, 4.0 * pairs * (batch * heads) as f64 * size as f64))
}

fn options(op: &Op) -> Result<&Attention> {
    let Op::Attention(options) = op else { bail!("{} is not attention", op.name()) };
    Ok(options)
}

/// The keys that a query sees, which stands at key `at`.
fn visible(op: &Attention, at: usize, keys: usize) -> Range<usize> {
    let reach = op.window.unwrap_or(at + keys);
    at.saturating_sub(reach)..keys.min(at + 1 + if op.causal { 0 } else { reach })
}

/// A few queries of the heads that share one kv head.
fn part(op: &Op, operands: &Operands, third: usize) -> Result<Part> {
    let op = options(op)?;
    let mut descs = Vec::from_iter(operands.inputs.iter().map(|view| *view.desc()));
    let mut output = *operands.outputs[0].desc();
    if op.offsets {
        // Its sequences are of one length, and so make an ordinary batch.
        let batch = descs[3].shape()[0] - 1;
        for desc in descs[..3].iter_mut().chain([&mut output]) {
            let shape = [&[batch, desc.shape()[0] / batch], &desc.shape()[1..]].concat();
            *desc = Desc::contiguous(desc.dtype(), &shape)?;
        }
    }
    let desc = |index: usize| &descs[index];
    let [batch, tokens, heads] = [0, 1, 2].map(|axis| desc(0).shape()[axis]);
    let [keys, kv_heads] = [1, 2].map(|axis| desc(1).shape()[axis]);
    let (sequence, queries) =
        (Slice::spread(0, batch, 1, third), Slice::spread(1, tokens, QUERIES, third));
    let (kv_head, group) = (Slice::spread(2, kv_heads, 1, third), heads / kv_heads);
    let group = Slice { axis: 2, start: kv_head.start * group, len: group };

    // Cut out of their sequence, the queries lose their places, so a mask says what each one sees.
    let first = keys - tokens + queries.start;
    let seen: Vec<_> = (first..first + queries.len).map(|at| visible(op, at, keys)).collect();
    let reach = seen[0].start..seen[queries.len - 1].end;
    let given =
        if op.mask { operands.patterns[3].view(desc(3))?.to_f64() } else { vec![1.0; keys] };
    let sees = |seen: &Range<usize>, key| seen.contains(&key) && given[key] != 0.0;
    let mask = seen.iter().flat_map(|seen| reach.clone().map(|key| sees(seen, key)));
    let mask = Array::from_values(DType::Bool, &[queries.len, reach.len()], mask)?;
    let mut masked = *op;
    (masked.mask, masked.causal, masked.window, masked.lengths) = (true, false, None, false);
    masked.offsets = false;

    let reach = Slice { axis: 1, start: reach.start, len: reach.len() };
    let (of_queries, of_keys) = ([sequence, queries, group], [sequence, reach, kv_head]);
    let cut = |desc: &Desc, slices: [Slice; 3]| {
        slices.into_iter().try_fold(*desc, |desc, slice| slice.of(&desc))
    };
    let mut inputs = Vec::new();
    for (index, slices) in [of_queries, of_keys, of_keys].into_iter().enumerate() {
        inputs.push(operands.patterns[index].view(&cut(desc(index), slices)?)?);
    }
    inputs.push(mask);
    Ok(Part { op: masked.into(), inputs, output: cut(&output, of_queries)? })
}
