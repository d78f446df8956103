pub(crate) mod slack;

use lanefold_core::DType::{self, BF16, Bool, F16, F32, U8};
use lanefold_core::op::{Expr, Matmul};
use lanefold_core::{Array, Desc, Op, Quant, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::quant::{stored, stored_shape};
use crate::table::{Family, Row, len, ops};

const MM: &str = "matmul";

pub(crate) const FAMILY: Family = Family {
    name: "matmul",
    ops: &[ops(MM, DType::FLOATS)
        .attributes("format precision epsilon=1e-5 activation=none")
        .optional_inputs("norm_weight bias residual")],
    input,
    allowance,
    cases: CASES,
};

/// A matmul's shape is [.., M, K], and `dense` or `linear` gives N.
#[rustfmt::skip]
const CASES: &[Row] = &[
    (MM, "routes-67x45x83", "f32", &[67, 83], "", |it| dense(it, 45)),
    (MM, "routes-131x72x104", "f16", &[131, 104], "", |it| dense(it, 72)),
    (MM, "routes-linear-37x133x77", "f16", &[2, 37, 77], "bias", |it| linear(it, 133)),
    (MM, "routes-linear-3x70x520", "f16", &[3, 520], "", |it| linear(it, 70)),
    (MM, "routes-q4_k-2x37x768", "f32", &[2, 768], "format=q4_k", |it| linear(it, 37)),
    (MM, "routes-q8_0-35x67x96", "f16", &[35, 96], "format=q8_0", |it| linear(it, 67)),
    (MM, "routes-normed-3x70x523", "f32", &[3, 523], "norm_weight", |it| linear(it.dtype("other", F16)?, 70)),

    (MM, "normed-rows-1", ALL, &[1, 1024], "norm_weight residual epsilon=0.5", |it| linear(it, 130)),
    (MM, "normed-rows-40", "f32 f16", &[2, 20, 72], "norm_weight bias", |it| linear(it, 33)),
    (MM, "normed-by-columns", "f32", &[2, 64], "norm_weight", |it| dense(it, 40)),
    (MM, "normed-one-column", "f32", &[5, 64], "norm_weight", |it| linear(it, 1)),
    (MM, "normed-views", "f16", &[2, 35], "norm_weight", |it| linear(it, 35)?.dtype("norm_weight", F32)?.flip("norm_weight", 0)?.alias("input output")),
    (MM, "normed-no-terms", "f32", &[2, 0], "norm_weight", |it| linear(it, 3)),
    (MM, "normed-q4_0", "f32", &[1, 576], "norm_weight format=q4_0", |it| linear(it, 37)),
    (MM, "normed-q4_k", "f16", &[2, 512], "norm_weight format=q4_k", |it| linear(it, 37)),
    (MM, "normed-mxfp4", "f32", &[4, 96], "norm_weight format=mxfp4", |it| linear(it, 37)),

    (MM, "no-rows", "f32", &[0, 8], "", |it| dense(it, 3)),
    (MM, "no-columns", "f32", &[2, 8], "", |it| dense(it, 0)),
    (MM, "no-terms", "f16", &[2, 0], "", |it| dense(it, 3)),
    (MM, "no-terms-with-bias", "f32", &[20, 0], "bias", |it| linear(it, 3)),
    (MM, "1x1x1", "f32", &[1, 1], "", |it| dense(it, 1)),
    (MM, "outer-product", "f16", &[33, 1], "", |it| dense(it, 65)),
    (MM, "one-column", "f32", &[129, 70], "", |it| dense(it, 1)),
    (MM, "15x17x16", "f16", &[15, 16], "", |it| dense(it, 17)),
    (MM, "33x31x63", "bf16", &[33, 63], "", |it| linear(it, 31)),
    (MM, "64x128x32", "f32 f16", &[64, 32], "", |it| dense(it, 128)),
    (MM, "127x129x33", "f16", &[127, 33], "", |it| linear(it, 129)),
    (MM, "257x255x15", "f16", &[257, 15], "", |it| dense(it, 255)),
    (MM, "255x257x17", "f32", &[255, 17], "", |it| linear(it, 257)),
    (MM, "256x256x64", "f16", &[256, 64], "", |it| linear(it, 256)),
    (MM, "65x63x257", "f32", &[65, 257], "precision=fast", |it| dense(it, 63)),
    (MM, "32x64x128", "bf16", &[32, 128], "precision=fast", |it| linear(it, 64)),

    (MM, "rows-1", "f16", &[1, 1024], "", |it| linear(it, 130)),
    (MM, "rows-1-by-columns", "f32", &[1, 255], "", |it| dense(it, 130)),
    (MM, "rows-2", "bf16", &[2, 129], "", |it| linear(it, 33)),
    (MM, "rows-4-by-columns", "f16", &[4, 256], "", |it| dense(it, 64)),
    (MM, "rows-5", "f32", &[5, 128], "", |it| linear(it, 7)),
    (MM, "rows-6-in-a-batch", "f16", &[3, 2, 72], "", |it| linear(it, 40)),
    (MM, "rows-7", "f16", &[7, 127], "", |it| linear(it, 65)),
    (MM, "rows-8", "f32", &[8, 264], "", |it| linear(it.dtype("other", F16)?, 48)),
    (MM, "rows-9", "f16", &[9, 264], "", |it| linear(it, 48)),

    (MM, "input-transposed", "f16", &[72, 40], "", |it| dense(it, 56)?.transpose("input", 0, 1)),
    (MM, "both-transposed", "f32", &[35, 41], "", |it| linear(it, 37)?.transpose("input", 0, 1)),
    (MM, "output-transposed", "f16", &[35, 40], "", |it| dense(it, 37)?.transpose("output", 0, 1)),
    (MM, "nan-beside-rows", "f16", &[35, 43], "", |it| dense(it, 37)?.gap("input", 5)?.gap("other output", 3)),
    (MM, "nan-beside-few-rows", "f16", &[3, 43], "", |it| dense(it, 37)?.stride("other", &[1, 48])?.gap("input", 5)),
    (MM, "offset-1", "f16", &[40, 64], "", |it| linear(it, 48)?.offset(ALL, 1)),
    (MM, "spread-and-flipped", "bf16", &[19, 21], "", |it| dense(it, 23)?.flip("input output", 1)?.flip("other", 0)?.spread(ALL, 3)),
    (MM, "broadcast-rows-and-terms", "f32", &[19, 24], "", |it| dense(it, 20)?.broadcast("input other", 0)),

    (MM, "batched", "f16", &[5, 33, 24], "", |it| it.shape("other", &[5, 24, 17])),
    (MM, "batches-broadcast", "f32", &[2, 1, 3, 17, 9], "", |it| it.shape("other", &[4, 1, 9, 18])),
    (MM, "batch-of-heads", "f16", &[2, 3, 20, 16], "", |it| it.shape("other", &[2, 3, 16, 20])?.transpose("input output", 1, 2)?.flip("other", 0)),
    (MM, "batch-of-lone-rows", "f16", &[19, 1, 40], "bias residual", |it| linear(it, 33)?.flip("input", 0)?.alias("residual output")),
    (MM, "batch-with-gaps", "f32", &[2, 3, 4, 24], "", |it| dense(it, 17)?.transpose("input", 0, 1)),
    (MM, "batch-sharing-some-weights", "f16", &[2, 3, 4, 24], "", |it| it.shape("other", &[2, 3, 24, 17])?.broadcast("other", 1)),
    (MM, "rank-8", "f32", &[2, 1, 2, 3, 1, 2, 3, 5], "", |it| it.shape("other", &[2, 2, 1, 2, 2, 5, 4])?.transpose("input", 0, 5)),

    (MM, "f16-weights", "f32", &[40, 72], "", |it| linear(it.dtype("other", F16)?, 33)),
    (MM, "f16-weights-exact", "f32", &[40, 72], "precision=exact", |it| dense(it.dtype("other", F16)?, 33)?.compute("input", beyond_f16)),
    (MM, "bf16-weights", "f32", &[40, 72], "", |it| linear(it.dtype("other", BF16)?, 33)?.compute("other", beyond_f16)),
    (MM, "special", "f32", &[40, 3], "", |it| dense(it, 40)?.fill("input other", Fill::Spiked)),
    (MM, "sums-beyond-f16", "f16", &[20, 64], "", |it| dense(it, 20)?.compute("input other", |_, x| x * 80.0)),
    (MM, "long", "f32 f16", &[20, 4099], "bias", |it| linear(it, 24)),

    (MM, "large-input", "f32", &[2100, 130], "", |it| dense(it, 12)),
    (MM, "large-input-transposed", "f32", &[2100, 130], "", |it| dense(it, 12)?.transpose("input", 0, 1)),
    (MM, "large-other", "f16", &[12, 520], "bias activation=relu", |it| dense(it, 1030)),
    (MM, "large-other-transposed", "f16", &[1, 520], "", |it| linear(it, 1030)),
    (MM, "large-output", "f32", &[521, 9], "residual", |it| dense(it, 515)),
    (MM, "large-batch", "f32", &[900, 18, 17], "", |it| it.shape("other", &[900, 17, 3])),
    (MM, "large-q8_0", "f16", &[2, 1056], "format=q8_0", |it| linear(it, 1001)),

    (MM, "over-both-inputs", "f32", &[70, 70], "", |it| it.alias(ALL)),
    (MM, "residual-in-place", "f16", &[40, 48], "bias residual", |it| linear(it, 33)?.alias("residual output")),
    (MM, "long-residual-in-place", "f32", &[17, 2048], "residual", |it| dense(it, 16)?.alias("residual output")),
    (MM, "f32-bias-gelu", "bf16", &[40, 48], "bias activation=gelu", |it| linear(it.dtype("bias", F32)?, 72)),
    (MM, "loud-gelu-tanh", "f32", &[20, 8], "activation=gelu_tanh", |it| dense(it, 20)?.compute("input", |_, x| x * 30.0)),
    (MM, "few-rows-silu", "f16", &[2, 96], "bias activation=silu residual", |it| linear(it, 35)),
    (MM, "rounds-only-at-the-store", "f16", &[20, 64], "", |it| fuse(it, 0, x(0) * 1e-4)?.compute("input other", |_, x| x * 300.0)),
    (MM, "mixed-epilogue", "f16", &[2, 19, 24], "", mixed_epilogue),
    (MM, "10-more-inputs", "f32", &[19, 24], "", |it| fuse(it, 10, (1..=10).fold(x(0), |sum, i| x(i) - sum))),

    (MM, "q8_0-rows-1", "f32", &[1, 1056], "format=q8_0", |it| linear(it, 37)),
    (MM, "q8_0-rows-3", "bf16", &[3, 96], "format=q8_0", |it| from_byte(it, 1)),
    (MM, "q8_0-rows-40", "f32", &[40, 96], "format=q8_0 precision=exact", |it| from_byte(it, 3 * 102)),
    (MM, "q4_0-rows-1", "f16", &[1, 1056], "format=q4_0", |it| from_byte(it, 2)),
    (MM, "q4_0-rows-3", "f32", &[3, 160], "format=q4_0 precision=exact bias", |it| linear(it, 37)),
    (MM, "q4_0-rows-40", "bf16", &[40, 96], "format=q4_0", |it| from_byte(it, 3)),
    (MM, "q5_0-rows-1", "bf16", &[1, 32], "format=q5_0", |it| linear(it, 37)),
    (MM, "q5_0-rows-3", "f16", &[3, 160], "format=q5_0", |it| from_byte(it, 1)),
    (MM, "q5_0-rows-40", "f32", &[40, 96], "format=q5_0", |it| linear(it, 37)),
    (MM, "q4_k-rows-1", "f16", &[1, 1280], "format=q4_k residual", |it| linear(it, 37)?.alias("residual output")),
    (MM, "q4_k-rows-3", "bf16", &[3, 256], "format=q4_k", |it| from_byte(it, 1)),
    (MM, "q4_k-rows-40", "f16", &[40, 768], "format=q4_k", |it| linear(it, 37)),
    (MM, "q6_k-rows-1", "f32", &[1, 768], "format=q6_k precision=exact", |it| linear(it, 37)),
    (MM, "q6_k-rows-3", "bf16", &[3, 256], "format=q6_k", |it| from_byte(it, 3)),
    (MM, "q6_k-rows-40", "f16", &[40, 768], "format=q6_k", |it| from_byte(it, 210)),
    (MM, "mxfp4-rows-1", "bf16", &[1, 2880], "format=mxfp4", |it| linear(it, 37)),
    (MM, "mxfp4-rows-3", "f32", &[3, 96], "format=mxfp4", |it| from_byte(it, 1)?.offset("scales", 3)),
    (MM, "mxfp4-rows-40", "f16", &[40, 96], "format=mxfp4 bias", |it| linear(it, 37)),
    (MM, "mxfp4-batched", "f32", &[3, 2, 64], "format=mxfp4", |it| it.shape("other", &[3, 9, 32])?.shape("scales", &[3, 9, 2])),
    (MM, "mxfp8-rows-1", "f32", &[1, 1056], "format=mxfp8", |it| linear(it, 37)),
    (MM, "mxfp8-rows-3", "bf16", &[3, 96], "format=mxfp8", |it| from_byte(it, 1)),
    (MM, "mxfp8-rows-40", "f16", &[40, 96], "format=mxfp8", |it| linear(it, 37)),
    (MM, "q4_0-views", "f16", &[12, 64], "format=q4_0", |it| linear(it, 9)?.transpose("input other", 0, 1)?.flip("other", 0)),
];

/// Gives the product `columns` columns, with `other` stored as [K, N].
fn dense(matmul: Draft, columns: usize) -> Result<Draft> {
    let (op, first) = (matmul.op().clone(), *matmul.first());
    op.inputs()[1..]
        .iter()
        .try_fold(matmul, |matmul, name| matmul.shape(name, &shape_of(&op, name, &first, columns)))
}

/// The same, with `other` stored as [N, K], as a layer's weights are, and quantised rows always.
fn linear(matmul: Draft, columns: usize) -> Result<Draft> {
    let matmul = dense(matmul, columns)?;
    if format_of(matmul.op()).is_some() { Ok(matmul) } else { matmul.transpose("other", 0, 1) }
}

fn from_byte(matmul: Draft, offset: usize) -> Result<Draft> {
    linear(matmul, 37)?.offset("other", offset)
}

fn beyond_f16(_: usize, normal: f64) -> f64 {
    normal * 1e6
}

fn x(index: usize) -> Expr {
    Expr::input(index)
}

fn fuse(matmul: Draft, inputs: usize, formula: Expr) -> Result<Draft> {
    const NAMES: &[&str] = &["x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10"];
    matmul.with_op(Matmul::new().with_epilogue(formula, &NAMES[..inputs]))
}

fn mixed_epilogue(matmul: Draft) -> Result<Draft> {
    let formula = x(1).select(x(0) * x(2) + x(3).cast(F32), f64::NEG_INFINITY);
    let masked = fuse(matmul, 3, formula)?.dtype("x1", Bool)?.shape("x1", &[2, 1, 24])?;
    masked.dtype("x2", F32)?.shape("x2", &[19, 1])?.dtype("x3", U8)?.transpose("x3", 1, 2)
}

fn format_of(op: &Op) -> Option<Quant> {
    if let Op::Matmul(matmul) = op { matmul.format } else { None }
}

/// The shape of an input, where the product has `columns` columns.
fn shape_of(op: &Op, name: &str, first: &Desc, columns: usize) -> Vec<usize> {
    let (inner, leading) = first.shape().split_last().map_or((1, &[][..]), |it| (*it.0, it.1));
    match (name, format_of(op)) {
        ("input", _) => first.shape().into(),
        ("other" | "scales", Some(format)) => stored_shape(format, name, &[columns, inner]),
        ("other", None) => vec![inner, columns],
        ("norm_weight", _) => vec![inner],
        ("bias", _) => vec![columns],
        _ => [leading, &[columns]].concat(),
    }
}

fn input(op: &Op, name: &str, first: &Desc) -> Result<Operand> {
    let shape = shape_of(op, name, first, len(first, -1).min(4096));
    match (name, format_of(op)) {
        ("other" | "scales", Some(format)) => stored(format, name, &shape),
        _ => Operand::contiguous(first.dtype(), &shape),
    }
}

fn allowance(op: &Op, inputs: &[Array], _: &Array) -> Result<Allowance> {
    let Op::Matmul(matmul) = op else { return Ok(Allowance::Identical) };
    slack::of_matmul(matmul, inputs).map(Allowance::Elements)
}
