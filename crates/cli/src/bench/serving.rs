//! Benchmarks of sampling, of a mixture of experts and of vector search.

use anyhow::{Context, Result, ensure};
use lanefold::op::PolarScan;
use lanefold::{DType, Op};
use lanefold_core::{Desc, Quant};

use super::data::Data;
use super::sample::{Part, Slice};
use super::shape::Shape;
use super::stock::Operands;
use super::workload::{Check, Input, Workload, bytes};

pub(super) const OPS: &[&str] = &["sample", "topk", "expert_matmul", "accumulate", "polar_scan"];

/// Vectors whose codes lie together, as a search index has them.
const TILE: usize = 128;

/// The tokens and the columns of a sample of an expert matmul.
const TOKENS: usize = 4;
const COLUMNS: usize = 12;

/// At the sizes of Llama 3's vocabulary, of gpt-oss, and of a million embeddings.
pub(super) fn names() -> Vec<String> {
    let names = [
        "expert_matmul/512x5760x2880/f32/weight=mxfp4/experts=32",
        "expert_matmul/4096x2880x2880/f16/weight=mxfp4/experts=128",
        "expert_matmul/1x5760x2880/f32/weight=mxfp4/experts=32",
        "accumulate/16384x2880/f32/slots=4",
        "accumulate/16384x2880/f16/slots=4",
        "polar_scan/1x1048576x768/f32",
        "polar_scan/4x1048576x768/f32",
        "polar_scan/1x1048576x768/f32/radii",
        "topk/1x1048576/f32/k=100",
        "topk/4096x128/f32/k=4",
        "sample/1x128256/f32/temperature=0",
        "sample/1x128256/f32",
        "sample/1x128256/f32/top_p=0.9",
        "sample/1x128256/f32/top_k=40/top_p=0.9",
    ];
    names.map(String::from).into()
}

/// A handful of rows or queries stays, and the last size may have to be whole blocks.
pub(super) fn shrink(shape: &mut Shape, cut: impl Fn(usize) -> usize) {
    let least = shape.count("k").ok().flatten().unwrap_or(1);
    shape.sizes.iter_mut().filter(|size| **size > 8).for_each(|size| *size = cut(*size));
    let block = format(shape).map_or(1, Quant::block_len);
    if let Some(last) = shape.sizes.last_mut() {
        *last = last.next_multiple_of(block).max(least);
    }
}

pub(super) fn workload(shape: &Shape) -> Result<Workload> {
    match shape.what.as_str() {
        "sample" => sample(shape),
        "topk" => topk(shape),
        "accumulate" => accumulate(shape),
        "polar_scan" => scan(shape),
        _ => expert_matmul(shape),
    }
}

fn format(shape: &Shape) -> Option<Quant> {
    shape.option("weight")?.parse().ok()
}

fn slots(shape: &Shape) -> Result<usize> {
    Ok(shape.count("slots")?.unwrap_or(4))
}

fn sample(shape: &Shape) -> Result<Workload> {
    shape.allow(&["temperature=", "top_k=", "top_p="])?;
    let sizes @ [rows, _] = shape.sizes(["rows", "vocabulary"])?;
    let op = Op::parse("sample", &shape.attrs(&["temperature", "top_k", "top_p"]), |_| true)?;
    let counter = Input::new(Data::Below(1 << 20), DType::I32, &[rows])?;
    Ok(Workload::new("sample", op, &[Input::normal(shape.dtype, &sizes)?, counter], Check::Whole)?)
}

fn topk(shape: &Shape) -> Result<Workload> {
    shape.allow(&["k="])?;
    let input = Input::normal(shape.dtype, &shape.sizes(["rows", "width"])?)?.sliced_along(0);
    let op = Op::parse("topk", &shape.attrs(&["k"]), |_| false)?;
    Ok(Workload::new("topk", op, &[input], Check::Slices(0))?)
}

fn accumulate(shape: &Shape) -> Result<Workload> {
    shape.allow(&["slots="])?;
    let ([tokens, hidden], slots) = (shape.sizes(["tokens", "hidden"])?, slots(shape)?);
    let inputs = [
        Input::normal(shape.dtype, &[tokens, hidden])?.sliced_along(0),
        Input::normal(shape.dtype, &[slots, tokens, hidden])?.sliced_along(1),
        Input::normal(shape.dtype, &[tokens, slots])?.sliced_along(0),
    ];
    let op = Op::parse("accumulate", &[], |_| false)?;
    Ok(Workload::new("accumulate", op, &inputs, Check::Slices(0))?)
}

fn scan(shape: &Shape) -> Result<Workload> {
    shape.allow(&["radii"])?;
    let [queries, vectors, dimensions] = shape.sizes(["queries", "vectors", "dimensions"])?;
    let radii = shape.option("radii").is_some();
    let width = if radii { 4 } else { 16 };
    let groups = dimensions.div_ceil(2 * width);
    let tiled = |data, dtype| {
        let stored = Input::new(data, dtype, &[vectors.div_ceil(TILE), groups, TILE, width])?;
        stored.sliced_along(0).viewed(|layout| layout.transpose(1, 2))
    };
    let table = Input::normal(shape.dtype, &[queries, groups * width, PolarScan::BINS])?;
    let mut inputs = vec![table, tiled(Data::Below(256), DType::U8)?];
    inputs.extend(radii.then(|| tiled(Data::Normal, DType::F32)).transpose()?);
    let op = Op::parse("polar_scan", &[], |_| radii)?;
    Ok(Workload::new("polar_scan", op, &inputs, Check::Slices(1))?)
}

fn expert_matmul(shape: &Shape) -> Result<Workload> {
    shape.allow(&["weight=", "experts=", "slots=", "precision="])?;
    let ([tokens, n, k], slots) = (shape.sizes(["tokens", "N", "K"])?, slots(shape)?);
    let experts = shape.count("experts")?.context("`experts=` is required")?;
    let (mut inputs, mut attrs) =
        (vec![Input::normal(shape.dtype, &[tokens, k])?], shape.attrs(&["precision"]));
    if let Some(name) = shape.option("weight") {
        let format: Quant = name.parse()?;
        let blocks = k / format.block_len();
        ensure!(k.is_multiple_of(format.block_len()), "K is no whole number of {format} blocks");
        let stored = [experts, n, blocks * format.block_bytes()];
        inputs.push(Input::new(Data::Blocks(format), DType::U8, &stored)?);
        if format.has_scales() {
            inputs.push(Input::new(Data::Exponents, DType::U8, &[experts, n, blocks])?);
        }
        attrs.push(("format", format.name()));
    } else {
        inputs.push(Input::normal(shape.dtype, &[experts, n, k])?);
    }
    // One token's experts differ, and many tokens load them unevenly.
    let rows = slots * tokens;
    let picks = if rows <= experts { Data::Permutation(experts) } else { Data::Below(experts) };
    inputs.push(Input::new(picks, DType::I64, &[slots, tokens])?);
    inputs.push(Input::normal(shape.dtype, &[experts, n])?);

    let op = Op::parse("expert_matmul", &attrs, |input| input == "bias")?;
    let mut workload = Workload::new("expert_matmul", op, &inputs, Check::Parts(part))?;
    let by_expert = inputs[1..].iter().filter(|input| input.desc.dtype() != DType::I64);
    let each: u64 = by_expert.map(|input| bytes(&input.desc) / experts as u64).sum();
    workload.traffic -= each * experts.saturating_sub(rows) as u64;
    Ok(workload.with_arithmetic(rows.div_ceil(experts), 2.0 * rows as f64 * n as f64 * k as f64))
}

/// A few tokens, at columns an odd step apart, which so fall on many places within a tile.
fn part(op: &Op, operands: &Operands, third: usize) -> Result<Part> {
    let output = operands.outputs[0].desc();
    let (tokens, n) = (output.shape()[1], output.shape()[2]);
    let (count, step) = (COLUMNS.min(n), ((n / COLUMNS).max(1) - 1) | 1);
    let columns = |desc: &Desc, axis| {
        let reach = Slice::spread(axis, n, (count - 1) * step + 1, third).of(desc)?;
        anyhow::Ok(Desc::new(desc.dtype(), reach.layout().step_by(axis, step)?))
    };
    let rows = |desc: &Desc, axis| Slice::spread(axis, tokens, TOKENS, third).of(desc);
    let mut inputs = Vec::new();
    for ((name, view), pattern) in op.inputs().iter().zip(&operands.inputs).zip(&operands.patterns)
    {
        inputs.push(pattern.view(&match *name {
            "input" => rows(view.desc(), 0)?,
            "index" => rows(view.desc(), 1)?,
            _ => columns(view.desc(), 1)?,
        })?);
    }
    Ok(Part { op: op.clone(), inputs, output: columns(&rows(output, 1)?, 2)? })
}
