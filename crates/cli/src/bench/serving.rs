//! Benchmarks of the ops that serve a model or an index, beside its products.

use anyhow::Result;
use lanefold::op::PolarScan;
use lanefold::{DType, Op, Quant};

use super::data::Data;
use super::experts;
use super::shape::Shape;
use super::workload::{Check, Input, Workload};

pub(super) const OPS: &[&str] = &["sample", "topk", "expert_matmul", "accumulate", "polar_scan"];

/// Vectors whose codes lie together, as a search index has them.
const TILE: usize = 128;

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
    let block = shape.format().map_or(1, Quant::block_len);
    if let Some(last) = shape.sizes.last_mut() {
        *last = last.next_multiple_of(block).max(least);
    }
}

pub(super) fn workload(shape: &Shape) -> Result<Workload> {
    match shape.what.as_str() {
        "sample" => sample(shape),
        "topk" => topk(shape),
        "accumulate" => experts::accumulate(shape),
        "polar_scan" => scan(shape),
        _ => experts::matmul(shape),
    }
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
