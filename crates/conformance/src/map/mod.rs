pub(crate) mod drift;

use lanefold_core::DType::{self, BF16, Bool, F16, F32, I32, I64, U8, U32};
use lanefold_core::op::{Expr, Map};
use lanefold_core::{Array, Desc, Error, Op, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::{EDGE_SHAPE, Fill};
use crate::table::{Family, Row, len, ops, spell};

const NUMBERS: &[DType] = &[F32, F16, BF16, I32, U32, I64, U8];
const INTEGERS: &[DType] = &[I32, U32, I64, U8];
const BITS: &[DType] = &[I32, U32, I64, U8, Bool];

const SIGNS: &str = "neg abs sign sqr";
const FUNCTIONS: &str = "recip sqrt rsqrt exp expm1 log log1p sin cos tanh erf erfc";
const ROUNDINGS_AND_TESTS: &str = "ceil floor round isnan isinf";
const ACTIVATIONS: &str = "sigmoid silu gelu gelu_tanh";
const ARITHMETIC: &str = "add sub mul div rem pow";
const ORDERINGS: &str = "minimum maximum eq ne lt le gt ge";
const GATED: &str = "swiglu geglu geglu_tanh";

/// A formula has no name to start from, so its case starts as a copy.
const FUSED: &str = "copy";

pub(crate) const FAMILY: Family = Family {
    name: "map",
    ops: &[
        ops("copy", DType::ALL),
        ops("cast", DType::ALL)
            .attributes("dtype")
            .plainest(|first| format!("dtype={}", if first.dtype() == F32 { F16 } else { F32 })),
        ops("fill", DType::ALL).attributes("dtype=f32 shape value").plainest(|like| {
            format!("dtype={} shape={} value=1", like.dtype(), spell(like.shape()))
        }),
        ops("arange", DType::ALL)
            .attributes("dtype=f32 start=0 end step=1")
            .plainest(|like| format!("dtype={} end={}", like.dtype(), like.layout().len())),
        ops(SIGNS, NUMBERS),
        ops(FUNCTIONS, DType::FLOATS),
        ops(ROUNDINGS_AND_TESTS, DType::FLOATS),
        ops(ACTIVATIONS, DType::FLOATS),
        ops("elu", DType::FLOATS).attributes("alpha=1"),
        ops("relu", DType::ALL),
        ops("clamp", DType::ALL).attributes("min max").plainest(|_| "min=0 max=1".into()),
        ops("affine", NUMBERS).attributes("scale=1 shift=0"),
        ops(ARITHMETIC, NUMBERS),
        ops(ORDERINGS, DType::ALL),
        ops("not", BITS),
        ops("and or xor", BITS),
        ops("shl shr", INTEGERS),
        ops("where", DType::ALL),
        ops(GATED, DType::FLOATS).optional_inputs("gate_bias value_bias"),
    ],
    input,
    allowance,
    cases: CASES,
};

#[rustfmt::skip]
const CASES: &[Row] = &[
    ("add", "routes-plain", "f32 f16 u8", &[5, 208], "", Ok),
    ("copy", "routes-transposed", "f32 bf16 u8 i64", &[2, 67, 45], "", |it| it.transpose("input", 1, 2)),
    ("copy", "routes-transposed-whole-tiles", "f32 f16", &[64, 64], "", |it| it.transpose("input", 0, 1)),

    ("copy relu not", "edges", ALL, EDGE_SHAPE, "", edges),
    (SIGNS, "edges", ALL, EDGE_SHAPE, "", edges),
    (FUNCTIONS, "edges", ALL, EDGE_SHAPE, "", edges),
    (ROUNDINGS_AND_TESTS, "edges", ALL, EDGE_SHAPE, "", edges),
    (ACTIVATIONS, "edges", ALL, EDGE_SHAPE, "", edges),
    ("elu", "edges", ALL, EDGE_SHAPE, "alpha=1.5", edges),
    ("clamp", "edges", ALL, EDGE_SHAPE, "min=0 max=1", edges),
    ("clamp", "crossed-bounds", "f32", EDGE_SHAPE, "min=2 max=-inf", edges),
    ("clamp", "wide-bounds", "i64", EDGE_SHAPE, "min=-4294967297 max=9007199254740993", edges),
    ("affine", "edges", ALL, EDGE_SHAPE, "scale=3 shift=5", edges),
    ("affine", "cancelling", "f32", &[999], "scale=0.1 shift=-100", |it| it.compute("input", |_, x| 1000.0 + x)),
    (ARITHMETIC, "edges", ALL, EDGE_SHAPE, "", pairs),
    (ORDERINGS, "edges", ALL, EDGE_SHAPE, "", pairs),
    ("and or xor shl shr", "edges", ALL, EDGE_SHAPE, "", pairs),
    ("where", "edges", ALL, EDGE_SHAPE, "", pairs),
    (GATED, "edges", ALL, EDGE_SHAPE, "", |it| it.fill("gate", Fill::Edges)),
    ("log", "near-one", "f32", &[2000], "", |it| it.compute("input", |i, x| 1.0 + x / (8 << (i % 20)) as f64)),
    ("pow", "small-exponents", "f32 i64", &[2000], "", |it| it.fill("other", Fill::Small)),

    ("cast", "to-f32", ALL, EDGE_SHAPE, "dtype=f32", edges),
    ("cast", "to-f16", ALL, EDGE_SHAPE, "dtype=f16", edges),
    ("cast", "to-bf16", ALL, EDGE_SHAPE, "dtype=bf16", edges),
    ("cast", "to-i32", ALL, EDGE_SHAPE, "dtype=i32", edges),
    ("cast", "to-u32", ALL, EDGE_SHAPE, "dtype=u32", edges),
    ("cast", "to-i64", ALL, EDGE_SHAPE, "dtype=i64", edges),
    ("cast", "to-u8", ALL, EDGE_SHAPE, "dtype=u8", edges),
    ("cast", "to-bool", ALL, EDGE_SHAPE, "dtype=bool", edges),
    ("cast", "ties-to-f16", "f32", EDGE_SHAPE, "dtype=f16", |it| it.compute("input", ties)),
    ("cast", "ties-to-bf16", "f32", EDGE_SHAPE, "dtype=bf16", |it| it.compute("input", ties)),

    ("fill", "odd-offset", ALL, &[3, 7], "", |it| it.offset("output", 1)),
    ("fill", "nan", "f32 f16", &[3], "value=NaN", Ok),
    ("fill", "infinity", "f32 bf16", &[3], "value=-inf", Ok),
    ("fill", "largest", "f32", &[3], "value=3.4028234663852886e38", Ok),
    ("fill", "least", "i64", &[3], "value=-9223372036854775807", Ok),
    ("arange", "plain", "f32 f16 bf16 i32 u32 i64", &[2100], "", Ok),
    ("arange", "falling", "u8", &[], "start=255 end=0 step=-2", Ok),
    ("arange", "plain", "bool", &[2], "", Ok),
    ("arange", "fractions", "f32", &[], "start=-2.5 end=7 step=0.1", Ok),
    ("arange", "carrying", "i64", &[], "start=-9000000000 end=9000000000 step=99999989", Ok),
    ("arange", "flipped", "i32", &[77], "", |it| it.flip("output", 0)),

    ("add", "rank-0", "f32 u8", &[], "", Ok),
    ("add", "empty", "f32", &[3, 0, 2], "", Ok),
    ("add", "rank-8", "f16", &[2, 3, 2, 2, 3, 2, 2, 3], "", |it| it.transpose("input", 0, 7)?.transpose("other", 2, 5)?.flip("other", 3)?.transpose("output", 1, 4)),
    ("add", "broadcast-row", "f32 bf16", &[3, 5, 64], "", |it| it.shape("other", &[64])),
    ("add", "broadcast-column", "f16 i64", &[3, 5, 64], "", |it| it.shape("other", &[5, 1])),
    ("add", "broadcast-both", "f32 u8", &[7, 1, 9], "", |it| it.shape("other", &[5, 1])),
    ("mul", "broadcast-scalar", "f16", &[5, 64], "", |it| it.shape("other", &[])?.offset("other", 3)),
    ("where", "broadcast", "f32", &[4, 33], "", |it| it.shape("condition", &[33])?.shape("other", &[])?.fill("other", Fill::Cycle(&[f64::NEG_INFINITY]))),
    ("add", "offset-3", "f32 f16 u8", &[70], "", |it| it.offset(ALL, 3)),
    ("add", "offsets-differ", "bf16 u8", &[70], "", |it| it.offset("input", 1)?.offset("other", 8)?.offset("output", 2)),
    ("add", "offset-far", "f32", &[64], "", |it| it.offset(ALL, 700_008)),
    ("copy", "inside-a-word", "u8", &[2], "", |it| it.offset("output", 1)),
    ("copy", "spread-output", "f32 f16 bf16 i64 u8 bool", &[5, 41], "", |it| it.spread("output", 3)?.offset("output", 1)),
    ("copy", "rows-share-words", "f16 u8", &[67, 5], "", |it| it.gap("output", 2)),
    ("copy", "whole-rows-apart", "bf16", &[9, 64], "", |it| it.gap("input", 8)?.gap("output", 16)),
    ("copy", "transposed-output", "f16 bool", &[37, 35], "", |it| it.transpose("output", 0, 1)?.offset("output", 1)),
    ("copy", "permuted", "f32", &[3, 4, 5, 6], "", |it| it.stride("input", &[1, 90, 3, 15])),
    ("sub", "flipped", "f32 u8", &[6, 24], "", |it| it.flip("input", 0)?.flip("other output", 1)),
    ("lt", "spread", "i64", &[6, 11], "", |it| it.spread("input", 2)?.spread("output", 2)),
    ("cast", "transposed", "f32", &[33, 70], "dtype=bf16", |it| it.transpose("input", 0, 1)),

    ("mul", "in-place-both", "f32 f16", &[333], "", |it| it.alias(ALL)),
    ("add", "in-place-odd", "bf16 u8", &[333], "", |it| it.share(&[("input output", 1)])),
    ("add", "overlap-transposed", "f32", &[70, 70], "", |it| it.transpose("other", 0, 1)?.alias(ALL)),
    ("add", "overlap-broadcast", "f16", &[70, 70], "", |it| it.shape("other", &[70])?.alias(ALL)),
    ("copy", "overlap-shifted", "f32 u8", &[5000], "", |it| it.share(&[("input", 0), ("output", 1)])),
    ("copy", "overlap-flipped", "i64", &[5000], "", |it| it.flip("input", 0)?.alias(ALL)),
    ("copy", "overlap-interleaved", "f16", &[500], "", |it| it.spread(ALL, 2)?.share(&[("input", 0), ("output", 1)])),
    ("cast", "overlap-widening", "f16", &[5000], "dtype=f32", |it| it.alias(ALL)),
    ("add", "one-buffer-odd", "f16 u8", &[15], "", |it| it.end_to_end("input output other")),

    ("add", "large", "f32", &[270_001], "", Ok),
    ("add", "large-broadcast-in-place", "f16", &[1030, 513], "", |it| it.shape("other", &[513])?.alias("input output")),
    ("copy", "large-transposed", "f32", &[521, 515], "", |it| it.transpose("input", 0, 1)),
    ("cast", "large-flipped", "u8", &[140_001], "dtype=i64", |it| it.flip("input", 0)),
    ("arange", "large", "i32", &[270_001], "", Ok),

    ("swiglu", "halves", "f32 bf16", &[5, 64], "", |it| it.gap("gate value", 64)?.share(&[("gate", 0), ("value", 64)])),
    ("geglu", "odd-halves-with-biases", "f16", &[5, 33], "gate_bias value_bias", |it| it.gap("gate value", 33)?.share(&[("gate", 0), ("value", 33)])),
    (FUSED, "routes-bias-gelu", "f32 f16 bf16", &[11, 136], "", |it| fuse(it, 2, (x(0) + x(1)).gelu())?.shape("x1", &[136])),
    ("relu", "routes-flat", "bf16 u8", &[1003], "", Ok),
    ("copy", "routes-transposed-by-words", "f32 f16", &[136, 72], "", |it| it.transpose("input", 0, 1)),
    (FUSED, "whole-quotients", "f32", &[6000], "", whole_quotients),
    (FUSED, "rounds-only-at-the-store", "f16", &[99], "", |it| fuse(it, 1, (x(0) * 1e6 + 0.5) * 1e-6)),
    (FUSED, "rounds-at-a-cast", "f32", EDGE_SHAPE, "", |it| fuse(it, 1, x(0).cast(F16).cast(BF16).cast(F32))?.fill("x0", Fill::Edges)),
    (FUSED, "wraps-at-each-step", "u8 i32", &[999], "", |it| fuse(it, 2, (x(0) * x(1) + 200) / 3)),
    (FUSED, "unequal-to-itself", "f32", EDGE_SHAPE, "", |it| fuse(it, 1, x(0).ne(x(0)))?.fill("x0", Fill::Edges)),
    (FUSED, "times-zero", "f32", EDGE_SHAPE, "", |it| fuse(it, 1, x(0) * Expr::from(0))?.fill("x0", Fill::Edges)),
    (FUSED, "mixed-dtypes", "f16", &[7, 19], "", mixed_dtypes),
    (FUSED, "position", "u32", &[9, 7], "", |it| fuse(it, 1, x(0) ^ Expr::position())?.transpose(ALL, 0, 1)),
    (FUSED, "unused-input", "f32", &[1, 7], "", |it| fuse(it, 2, -x(0))?.shape("x1", &[3, 1])),
    (FUSED, "40-inputs", "f32 f16 i64", &[3, 11], "", |it| fuse(it, 40, (1..40).fold(x(0), |sum, i| x(i) - sum))),
    (FUSED, "40-inputs-in-place", "u8", &[3, 11], "", |it| fuse(it, 40, (1..40).fold(x(0), |sum, i| x(i) - sum))?.alias("x0 x39 output")),
    (FUSED, "200-constants", "f32 i32", &[99], "", |it| fuse(it, 1, (1..=200).fold(x(0), |sum, i| x(0) * i - sum))),
];

fn edges(map: Draft) -> Result<Draft> {
    map.fill("input", Fill::Edges)
}

fn pairs(map: Draft) -> Result<Draft> {
    edges(map)?.fill("other", Fill::SlowEdges)
}

/// Odd numbers of 9 and of 12 bits, which lie midway between two bf16 or two f16, at scales down to f16's least.
fn ties(index: usize, normal: f64) -> f64 {
    let odd = if index.is_multiple_of(2) { 257 + index % 256 } else { 2048 + index % 2048 };
    (odd as f64 * 2_f64.powi((index % 43) as i32 - 37)).copysign(normal)
}

fn x(index: usize) -> Expr {
    Expr::input(index)
}

fn fuse(copy: Draft, inputs: usize, formula: Expr) -> Result<Draft> {
    copy.with_op(Map::new(formula, inputs)?)
}

/// A quotient that is a hair short of a whole number floors to the one below.
fn whole_quotients(copy: Draft) -> Result<Draft> {
    let divisions = fuse(copy, 2, (x(0) / x(1)).floor())?;
    let divisions = divisions.fill("x0", Fill::Integers(|i| (i / 100 - 30) * (i % 100 + 1)))?;
    divisions.fill("x1", Fill::Integers(|i| i % 100 + 1))
}

fn mixed_dtypes(copy: Draft) -> Result<Draft> {
    let formula = (x(1) & x(2).gt(0)).select(x(0).cast(F32) * x(3).cast(F32), f64::NEG_INFINITY);
    fuse(copy, 4, formula)?.dtype("x1", Bool)?.dtype("x2", I64)?.dtype("x3", U8)
}

fn input(_: &Op, name: &str, first: &Desc) -> Result<Operand> {
    match name {
        "condition" => Operand::contiguous(Bool, first.shape()),
        _ if name.ends_with("bias") => Operand::contiguous(first.dtype(), &[len(first, -1)]),
        _ => Ok(Operand::new(*first)),
    }
}

fn allowance(op: &Op, inputs: &[Array], output: &Array) -> Result<Allowance> {
    match op {
        Op::Map(map) => drift::allowance(map, inputs, output),
        _ => Err(Error::unsupported(op.name(), "it is not a map")),
    }
}
