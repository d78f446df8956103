//! Benchmarks of a mixture of experts.

use anyhow::{Context, Result};
use lanefold::{DType, Desc, Op, Quant};

use super::data::Data;
use super::matmul::quantised;
use super::sample::{Part, Slice};
use super::shape::Shape;
use super::stock::Operands;
use super::workload::{Check, Input, Workload, bytes};

/// The tokens and the columns of a sample of an expert matmul.
const TOKENS: usize = 4;
const COLUMNS: usize = 12;

fn slots(shape: &Shape) -> Result<usize> {
    Ok(shape.count("slots")?.unwrap_or(4))
}

pub(super) fn accumulate(shape: &Shape) -> Result<Workload> {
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

pub(super) fn matmul(shape: &Shape) -> Result<Workload> {
    shape.allow(&["weight=", "experts=", "slots=", "precision="])?;
    let ([tokens, n, k], slots) = (shape.sizes(["tokens", "N", "K"])?, slots(shape)?);
    let experts = shape.count("experts")?.context("`experts=` is required")?;
    let (mut inputs, mut attrs) =
        (vec![Input::normal(shape.dtype, &[tokens, k])?], shape.attrs(&["precision"]));
    if let Some(name) = shape.option("weight") {
        let format: Quant = name.parse()?;
        inputs.extend(quantised(format, &[experts, n], k)?);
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

/// A few tokens, at scattered columns.
fn part(op: &Op, operands: &Operands, third: usize) -> Result<Part> {
    let output = operands.outputs[0].desc();
    let tokens = output.shape()[1];
    let columns = |desc: &Desc, axis| Slice::scattered(desc, axis, COLUMNS, third);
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
