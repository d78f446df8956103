//! Benchmarks of `matmul`, as a linear layer calls it.

use anyhow::{Context, Result, ensure};
use lanefold::{DType, Op};
use lanefold_core::{Desc, Quant};

use super::data::Data;
use super::sample::{Part, Slice};
use super::shape::Shape;
use super::stock::Operands;
use super::workload::{Check, Input, Workload};

const AXES: [&str; 3] = ["M", "N", "K"];

/// The rows and the columns of a sample.
const ROWS: usize = 8;
const COLUMNS: usize = 48;

pub(super) fn shrink(shape: &mut Shape, cut: impl Fn(usize) -> usize) -> Result<()> {
    let [m, n, k] = shape.sizes(AXES)?.map(cut);
    shape.sizes = vec![m, n, k.next_multiple_of(shape.format().map_or(1, Quant::block_len))];
    Ok(())
}

pub(super) fn workload(shape: &Shape) -> Result<Workload> {
    shape.allow(&["weight=", "kn", "bias", "activation=", "precision="])?;
    let [m, n, k] = shape.sizes(AXES)?;
    let (mut inputs, mut attrs) =
        (vec![Input::normal(shape.dtype, &[m, k])?], shape.attrs(&["activation", "precision"]));
    inputs.extend(weights(shape, n, k)?);
    attrs.extend(shape.format().map(|format| ("format", format.name())));
    let bias = shape.option("bias").is_some();
    if bias {
        inputs.push(Input::normal(shape.dtype, &[n])?);
    }
    let op = Op::parse("matmul", &attrs, |input| bias && input == "bias")?;
    let workload = Workload::new("matmul", op, &inputs, Check::Parts(part))?;
    Ok(workload.with_arithmetic(m, 2.0 * m as f64 * n as f64 * k as f64))
}

/// `other`, and any `scales`.
fn weights(shape: &Shape, n: usize, k: usize) -> Result<Vec<Input>> {
    let row_major = shape.option("kn").is_some();
    if let Some(format) = shape.format() {
        ensure!(!row_major, "a quantised weight is always stored as N x K, so it cannot be `kn`");
        return quantised(format, &[n], k);
    }
    let name = shape.option("weight").unwrap_or(shape.dtype.name());
    let dtype = name.parse().ok().with_context(|| {
        let formats: Vec<_> = Quant::ALL.iter().map(|format| format.name()).collect();
        format!("the weight `{name}` is no dtype, and none of {}", formats.join(", "))
    })?;
    Ok(vec![match row_major {
        true => Input::normal(dtype, &[k, n])?,
        false => Input::normal(dtype, &[n, k])?.viewed(|layout| layout.transpose(0, 1))?,
    }])
}

/// The blocks of `rows` of `k` values, and any scales.
pub(super) fn quantised(format: Quant, rows: &[usize], k: usize) -> Result<Vec<Input>> {
    let len = format.block_len();
    ensure!(
        k.is_multiple_of(len),
        "K is {k}, which is no whole number of {format} blocks of {len}"
    );
    let input =
        |data, bytes: usize| Input::new(data, DType::U8, &[rows, &[k / len * bytes]].concat());
    let mut inputs = vec![input(Data::Blocks(format), format.block_bytes())?];
    inputs.extend(format.has_scales().then(|| input(Data::Exponents, 1)).transpose()?);
    Ok(inputs)
}

/// A band of rows, at scattered columns.
fn part(op: &Op, operands: &Operands, third: usize) -> Result<Part> {
    let output = operands.outputs[0].desc();
    let columns = |desc: &Desc, axis| Slice::scattered(desc, axis, COLUMNS, third);
    let rows = Slice::spread(0, output.shape()[0], ROWS, third);
    let mut inputs = Vec::new();
    for ((name, view), pattern) in op.inputs().iter().zip(&operands.inputs).zip(&operands.patterns)
    {
        let desc = view.desc();
        inputs.push(pattern.view(&match *name {
            "input" => rows.of(desc)?,
            "other" if desc.dtype().is_float() => columns(desc, 1)?,
            _ => columns(desc, 0)?,
        })?);
    }
    Ok(Part { op: op.clone(), inputs, output: columns(&rows.of(output)?, 1)? })
}
