use lanefold_core::DType::{self, BF16, F16, F32, I32, I64, U8};
use lanefold_core::op::{Dequantize, ExpertMatmul};
use lanefold_core::{Array, Desc, Op, Result};
use lanefold_cpu::evaluate;

use crate::Operand;
use crate::allowance::{Allowance, FEW_ROUNDINGS, narrowing};
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, len, ops};

const MM: &str = "expert_matmul";

/// In the plainest calls: the experts, the columns of each, and those that a token goes to.
const EXPERTS: usize = 5;
const COLUMNS: usize = 36;
const SLOTS: usize = 4;

pub(crate) const FAMILY: Family = Family {
    name: "experts",
    ops: &[
        ops(MM, DType::FLOATS).attributes("format precision").optional_inputs("bias"),
        ops("accumulate", DType::FLOATS),
    ],
    input,
    allowance,
    cases: CASES,
};

/// A matmul's shape is [tokens, K], and its index [slots, tokens].
#[rustfmt::skip]
const CASES: &[Row] = &[
    (MM, "prefill", "f32", &[45, 96], "format=mxfp4 bias", Ok),
    (MM, "one-token", "f32", &[1, 1056], "format=mxfp4 bias", |it| experts(it, 32, 70)),
    (MM, "two-tokens", "f32", &[2, 256], "format=q4_k", |it| it.dtype("index", I64)?.transpose("index", 0, 1)),
    (MM, "dense", "f16", &[30, 77], "bias", |it| experts(it, 3, 35)?.dtype("bias", F32)),
    (MM, "dense-one-token", "f32", &[77], "", |it| it.dtype("weight", BF16)?.dtype("index", U8)),
    (MM, "stored-k-by-n", "f16", &[2, 24], "", |it| experts(it, 5, 40)?.transpose("weight", 1, 2)),
    (MM, "an-input-for-each-slot", "bf16", &[30, 64], "format=q8_0 precision=fast", |it| it.shape("input", &[SLOTS, 30, 64])),
    (MM, "all-to-one", "f32", &[150, 32], "format=mxfp4", |it| it.fill("index", Fill::Cycle(&[3.0]))),
    (MM, "whole-tiles", "f32", &[256, 32], "format=mxfp4", |it| it.fill("index", Fill::Cycle(&[4.0, 0.0]))),
    (MM, "one-expert", "f32", &[9, 32], "format=mxfp4 bias", |it| experts(it, 1, 36)),
    (MM, "no-tokens", "f32", &[0, 8], "", Ok),
    (MM, "no-terms", "f16", &[3, 0], "format=mxfp4 bias", Ok),
    (MM, "views", "f16", &[9, 32], "format=mxfp4 bias", views),
    (MM, "views-one-token", "f16", &[1, 32], "format=mxfp4 bias", views),
    (MM, "over-its-input", "f32", &[2, 36], "", |it| it.alias("input output")),
    (MM, "large-weight", "f32", &[20, 512], "bias", |it| experts(it, 9, 70)),
    (MM, "large-expert", "f32", &[1, 1024], "bias", |it| experts(it, 2, 300)),
    (MM, "large-output", "f32", &[700, 32], "format=mxfp4", |it| experts(it, 5, 128)),

    ("accumulate", "in-place", ALL, &[7, 72], "", |it| it.alias("input output")),
    ("accumulate", "routes-mixed", "f32", &[2, 3, 40], "", |it| it.dtype("terms weights", F16)),
    ("accumulate", "odd-width", "f16", &[5, 37], "", |it| slots(it, 1)?.dtype("weights", F32)),
    ("accumulate", "19-slots", "f32", &[40], "", |it| slots(it, 19)?.dtype("terms", BF16)),
    ("accumulate", "no-slots", "f32", &[3, 8], "", |it| slots(it, 0)),
    ("accumulate", "no-tokens", "f32", &[0, 8], "", Ok),
    ("accumulate", "spiked", "f32", &[70, 8], "", |it| it.fill("input terms weights", Fill::Spiked)),
    ("accumulate", "views", "bf16", &[5, 16], "", |it| it.transpose("terms", 0, 1)?.flip("weights", 1)?.broadcast("input", 0)?.spread("output", 3)?.offset(ALL, 1)),
    ("accumulate", "over-its-terms", "f32", &[70, 64], "", |it| it.share(&[("terms", 0), ("output", 64)])),
    ("accumulate", "large", "f32 f16", &[301, 520], "", |it| it.alias("input output")),
];

fn experts(matmul: Draft, experts: usize, columns: usize) -> Result<Draft> {
    let (op, first) = (matmul.op().clone(), *matmul.first());
    let mut by_expert =
        ["weight", "scales", "bias"].into_iter().filter(|it| op.inputs().contains(it));
    let matmul = matmul.fill("index", Fill::Below(experts))?;
    by_expert.try_fold(matmul, |matmul, name| {
        matmul.shape(name, &shape_of(&op, name, &first, [experts, columns]))
    })
}

fn views(matmul: Draft) -> Result<Draft> {
    let inputs = matmul.flip("input", 1)?.flip("weight", 0)?.transpose("scales bias", 0, 1)?;
    inputs.flip("index", 0)?.transpose("output", 0, 2)?.offset(ALL, 1)
}

fn slots(accumulate: Draft, slots: usize) -> Result<Draft> {
    let first = *accumulate.first();
    let terms = accumulate.shape("terms", &[&[slots], first.shape()].concat())?;
    terms.shape("weights", &[tokens(&first), &[slots]].concat())
}

fn tokens(input: &Desc) -> &[usize] {
    input.shape().split_last().map_or(&[], |(_, tokens)| tokens)
}

fn shape_of(op: &Op, name: &str, first: &Desc, [experts, columns]: [usize; 2]) -> Vec<usize> {
    let depth = len(first, -1);
    let format = if let Op::ExpertMatmul(matmul) = op { matmul.format } else { None };
    let (blocks, bytes) =
        format.map_or((depth, 1), |it| (depth / it.block_len(), it.block_bytes()));
    match name {
        "weight" => vec![experts, columns, blocks * bytes],
        "scales" => vec![experts, columns, blocks],
        "bias" => vec![experts, columns],
        "index" => [&[SLOTS], tokens(first)].concat(),
        "terms" => [&[SLOTS], first.shape()].concat(),
        "weights" => [tokens(first), &[SLOTS]].concat(),
        _ => first.shape().into(),
    }
}

fn input(op: &Op, name: &str, first: &Desc) -> Result<Operand> {
    let (dtype, fill) = match (name, op) {
        ("weight", &Op::ExpertMatmul(ExpertMatmul { format: Some(format), .. })) => {
            (U8, Fill::Blocks(format))
        }
        ("scales", _) => (U8, Fill::Formula(|_, x| 126.0 + x)),
        ("index", _) => (I32, Fill::Below(EXPERTS)),
        _ => (first.dtype(), Fill::Random),
    };
    Ok(Operand::contiguous(dtype, &shape_of(op, name, first, [EXPERTS, COLUMNS]))?.holding(fill))
}

fn allowance(op: &Op, inputs: &[Array], _: &Array) -> Result<Allowance> {
    match op {
        Op::ExpertMatmul(matmul) => slack(matmul, inputs).map(Allowance::Elements),
        _ => Allowance::for_sums_of_products(op, inputs),
    }
}

/// As for a matmul: with x and y moved by at most dx and dy, a term moves by |x|·dy + dx·(|y| + dy).
fn slack(op: &ExpertMatmul, inputs: &[Array]) -> Result<Vec<f64>> {
    let (factors, rest) = inputs.split_at(op.factors());
    let weight = match op.format {
        Some(format) => evaluate(&Dequantize::new(format, F32).into(), &factors[1..])?.remove(0),
        None => factors[1].clone(),
    };
    let mapped = |array: &Array, change: &dyn Fn(f64) -> f64| {
        Array::from_values(F32, array.shape(), array.values().map(|x| change(x.to_f64())))
    };
    let product = |left: &dyn Fn(f64) -> f64, right: &dyn Fn(f64) -> f64| {
        let inputs = [mapped(&factors[0], left)?, mapped(&weight, right)?, rest[0].clone()];
        evaluate(&ExpertMatmul::new().into(), &inputs).map(|outputs| outputs[0].to_f64())
    };
    let moved = |value| narrowing(value, op.precision(factors[0].dtype(), factors[1].dtype()));
    let of_weight = product(&f64::abs, &|y| FEW_ROUNDINGS * y.abs() + moved(y))?;
    let of_input = product(&moved, &|y| y.abs() + moved(y))?;
    Ok(of_weight.iter().zip(of_input).map(|(a, b)| a + b).collect())
}
