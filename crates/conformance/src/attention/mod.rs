mod slack;

use lanefold_core::DType::{self, BF16, Bool, F16, F32, I32, I64, U8, U32};
use lanefold_core::{Array, Desc, Error, Op, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, len, ops};

const OP: &str = "attention";
const HIDDEN: f64 = f64::NEG_INFINITY;

pub(crate) const FAMILY: Family = Family {
    name: "attention",
    ops: &[ops(OP, DType::FLOATS)
        .attributes("causal=false window scale precision")
        .optional_inputs("mask sink lengths offsets key_offsets")],
    input,
    allowance,
    cases: CASES,
};

/// The shape is the query's. `keys` gives the number of keys and of their heads, where those differ.
#[rustfmt::skip]
const CASES: &[Row] = &[
    (OP, "routes-causal-grouped", "f16", &[2, 77, 4, 64], "causal=true", |it| keys(it, 141, 2)),
    (OP, "routes-size-40-masked", "f32", &[1, 37, 2, 40], "mask sink", |it| bool_mask(keys(it, 70, 2)?)),
    (OP, "routes-decode", "f16", &[3, 1, 4, 128], "lengths", |it| cached(keys(it, 300, 1)?, &[300.0, 0.0, 131.0])),
    (OP, "routes-ragged-window", "f16", &[150, 2, 32], "offsets window=20", |it| offsets(it, "offsets", &[0.0, 3.0, 3.0, 101.0, 150.0])),

    (OP, "size-64", ALL, &[2, 64, 2, 64], "", Ok),
    (OP, "size-16", "f16", &[1, 129, 2, 16], "", Ok),
    (OP, "size-40", "f16", &[1, 33, 3, 40], "", |it| keys(it, 65, 3)),
    (OP, "size-80", "f16", &[1, 65, 1, 80], "scale=0.25", |it| keys(it, 31, 1)),
    (OP, "size-128", "f16", &[1, 63, 2, 128], "", |it| keys(it, 128, 1)),
    (OP, "size-256", "f32 f16", &[1, 35, 1, 256], "", |it| keys(it, 67, 1)),
    (OP, "size-19", "f16", &[2, 17, 3, 19], "", Ok),
    (OP, "size-1", "f32", &[1, 1, 1, 1], "", Ok),
    (OP, "narrower-values", "f16", &[1, 40, 2, 96], "", |it| it.shape("value", &[1, 40, 2, 64])),
    (OP, "wider-values-decode", "f32", &[1, 1, 2, 16], "", |it| keys(it, 70, 1)?.shape("value", &[1, 70, 1, 41])),
    (OP, "groups-of-3", "bf16", &[2, 20, 6, 32], "causal=true", |it| keys(it, 20, 2)),
    (OP, "groups-of-8", "f16", &[1, 20, 16, 32], "", |it| keys(it, 45, 2)),
    (OP, "no-queries", "f32", &[2, 0, 2, 16], "", |it| keys(it, 5, 2)),
    (OP, "no-keys", "f16", &[2, 20, 2, 16], "", |it| keys(it, 0, 2)),

    (OP, "decode", "f16", &[1, 1, 16, 64], "causal=true", |it| keys(it, 3001, 2)),
    (OP, "decode-groups-of-3", "f32", &[2, 1, 3, 80], "", |it| keys(it, 2049, 1)),
    (OP, "decode-size-256", "bf16", &[1, 1, 2, 256], "", |it| keys(it, 515, 2)),
    (OP, "decode-4-tokens", "f16", &[1, 4, 4, 64], "causal=true", |it| keys(it, 1026, 2)),
    (OP, "decode-window", "f16", &[2, 1, 2, 64], "causal=true window=127 sink", |it| keys(it, 2000, 1)),
    (OP, "decode-only-the-last", "f32", &[1, 1, 1, 16], "mask", |it| keys(it, 1024, 1)?.compute("mask", |i, _| if i == 1023 { 0.0 } else { HIDDEN })),
    (OP, "decode-all-hidden", "f16", &[1, 1, 2, 16], "mask", |it| keys(it, 1024, 1)?.fill("mask", Fill::Cycle(&[HIDDEN]))),

    (OP, "causal", "f32 f16", &[1, 200, 1, 64], "causal=true", Ok),
    (OP, "causal-with-few-keys", "f16", &[1, 150, 2, 32], "causal=true", |it| keys(it, 37, 2)),
    (OP, "causal-with-many-keys", "f32", &[1, 37, 2, 32], "causal=true", |it| keys(it, 150, 2)),
    (OP, "window", "f16", &[1, 300, 1, 64], "window=64", Ok),
    (OP, "window-0", "f32", &[1, 70, 1, 16], "window=0", |it| keys(it, 40, 1)),
    (OP, "widest-window", "f32", &[1, 40, 1, 16], "window=4294967295", |it| keys(it, 70, 1)),
    (OP, "causal-window-sink", "bf16", &[1, 170, 4, 16], "causal=true window=31 sink", |it| keys(it, 200, 2)?.dtype("sink", F32)),

    (OP, "bool-mask", "f16", &[2, 35, 2, 32], "mask", |it| bool_mask(it)?.shape("mask", &[2, 2, 35, 35])),
    (OP, "padding-mask", "f16", &[3, 130, 1, 32], "mask", |it| bool_mask(it)?.shape("mask", &[3, 1, 1, 130])?.compute("mask", padding)),
    (OP, "routes-band-mask", "f16", &[1, 150, 2, 16], "mask", |it| keys(it, 300, 1)?.compute("mask", band)),
    (OP, "added-mask", "f32 f16", &[2, 20, 2, 32], "mask", |it| keys(it, 100, 1)?.compute("mask", |i, x| hide(i, x, HIDDEN))),
    (OP, "least-f32-mask", "f32 f16", &[1, 20, 2, 32], "mask", |it| keys(it, 100, 2)?.dtype("mask", F32)?.compute("mask", |i, x| hide(i, x, f32::MIN.into()))),
    (OP, "mask-of-heads-causal", "bf16", &[2, 33, 3, 16], "mask causal=true", |it| it.shape("mask", &[3, 33, 33])?.transpose("mask", 1, 2)),
    (OP, "sink-far-from-the-scores", "f32", &[1, 20, 4, 16], "sink causal=true", |it| keys(it, 15, 4)?.fill("sink", Fill::Cycle(&[200.0, -200.0, HIDDEN, 3.0]))),

    (OP, "lengths-prefill", "f32 f16", &[4, 40, 2, 32], "lengths causal=true", |it| cached(keys(it, 160, 1)?, &[40.0, 0.0, 131.0, 7.0])),
    (OP, "lengths-decode", "f32", &[3, 1, 4, 32], "lengths", |it| cached(keys(it, 2100, 2)?.dtype("lengths", I64)?, &[1.0, 2099.0, 700.0])),
    (OP, "one-length-window", "bf16", &[2, 3, 2, 64], "lengths causal=true window=40", |it| cached(keys(it, 256, 1)?.dtype("lengths", U32)?.shape("lengths", &[])?, &[100.0])),
    (OP, "lengths-mask-sink", "f16", &[2, 17, 2, 16], "lengths mask sink", |it| cached(keys(it, 64, 2)?.dtype("lengths", U8)?, &[0.0, 33.0])),

    (OP, "ragged", "f32", &[140, 2, 16], "offsets", |it| offsets(it, "offsets", &[0.0, 0.0, 70.0, 70.0, 70.0, 71.0, 140.0, 140.0])),
    (OP, "ragged-many-causal", "f16", &[300, 4, 16], "offsets causal=true", |it| keys(it, 300, 2)?.dtype("offsets", I64)?.shape("offsets", &[101])?.fill("offsets", Fill::Offsets { total: 300, tokens: 6 })),
    (OP, "ragged-keys", "f16", &[50, 2, 64], "offsets key_offsets causal=true", |it| offsets(offsets(keys(it, 200, 1)?, "offsets", &[0.0, 1.0, 1.0, 10.0, 45.0, 50.0])?, "key_offsets", &[0.0, 90.0, 99.0, 99.0, 198.0, 200.0])),
    (OP, "ragged-decode", "bf16", &[3, 4, 32], "offsets key_offsets sink", |it| offsets(offsets(keys(it, 900, 1)?, "offsets", &[0.0, 1.0, 2.0, 3.0])?, "key_offsets", &[0.0, 700.0, 701.0, 900.0])),

    (OP, "packed-projection", "f16", &[2, 37, 2, 32], "", |it| it.stride("query key value", &[37 * 192, 192, 32, 1])?.share(&[("query", 0), ("key", 64), ("value", 128)])),
    (OP, "heads-first", "f16", &[2, 37, 3, 32], "causal=true", |it| it.transpose(ALL, 1, 2)),
    (OP, "nan-beside-heads", "f16", &[1, 37, 2, 20], "", |it| it.gap(ALL, 4)),
    (OP, "views", "bf16", &[2, 19, 2, 16], "", |it| it.transpose("key", 1, 3)?.flip("query value", 1)?.broadcast("value", 0)?.spread("output", 3)?.offset(ALL, 1)),
    (OP, "over-its-inputs", "f32", &[1, 130, 2, 16], "", |it| it.alias(ALL)),

    (OP, "rising", "f32 f16", &[1, 20, 1, 64], "", rising),
    (OP, "rising-decode", "f16", &[1, 1, 1, 64], "", rising),
    (OP, "scores-beyond-f16", "f16", &[1, 20, 1, 16], "", |it| it.fill("query", Fill::Cycle(&[-130.0]))?.fill("key", Fill::Cycle(&[130.0]))?.compute("value", |_, x| 8.0 + x)),
    (OP, "values-beyond-f16", "bf16", &[1, 20, 1, 16], "", |it| it.compute("value", |_, x| x * 1e6)),
    (OP, "f16-cache", "f32", &[1, 40, 4, 64], "causal=true", |it| keys(it, 90, 2)?.dtype("key value", F16)),
    (OP, "bf16-cache-decode", "f32", &[1, 1, 4, 64], "", |it| keys(it, 600, 2)?.dtype("key value", BF16)),
    (OP, "fast", "f32 bf16", &[1, 70, 2, 64], "precision=fast causal=true", Ok),
    (OP, "exact", "f16", &[1, 70, 2, 64], "precision=exact", Ok),

    (OP, "large-batch", "f32", &[130, 17, 2, 64], "", Ok),
    (OP, "large-cache-heads-first", "f16", &[1, 1, 4, 64], "", |it| keys(it, 2100, 4)?.transpose("key value", 1, 2)),
];

fn keys(attention: Draft, tokens: usize, heads: usize) -> Result<Draft> {
    let (queries, mut shape) = (len(attention.first(), -3), attention.shape_of("key")?);
    let last = shape.len() - 1;
    (shape[last - 2], shape[last - 1]) = (tokens, heads);
    let attention = attention.shape("key value", &shape)?;
    if attention.has("mask") { attention.shape("mask", &[queries, tokens]) } else { Ok(attention) }
}

fn bool_mask(attention: Draft) -> Result<Draft> {
    attention.dtype("mask", Bool)
}

/// Of three sequences of 130 keys, one is full, one short and one empty.
fn padding(index: usize, _: f64) -> f64 {
    f64::from(index < 130 + 37)
}

/// In rows of 300 keys, shows 20 that move along with the query, and the very last to query 140.
fn band(index: usize, normal: f64) -> f64 {
    let (query, key) = (index / 300, index % 300);
    if (query + 47..query + 67).contains(&key) || (query, key) == (140, 299) {
        normal
    } else {
        HIDDEN
    }
}

/// In rows of 100 keys, hides all of row 3, the first 70 of row 5, and others at random.
fn hide(index: usize, normal: f64, hidden: f64) -> f64 {
    if matches!(index, 300..400 | 500..570) || normal < -0.5 { hidden } else { normal }
}

/// Sets the lengths, and fills the slots past them with NaN.
fn cached(attention: Draft, lengths: &'static [f64]) -> Result<Draft> {
    let shape = attention.shape_of("key")?;
    let stale = Fill::Stale { lengths, capacity: shape[1], width: shape[2] * shape[3] };
    attention.fill("lengths", Fill::Cycle(lengths))?.fill("key value", stale)
}

fn offsets(attention: Draft, name: &str, offsets: &'static [f64]) -> Result<Draft> {
    attention.shape(name, &[offsets.len()])?.fill(name, Fill::Cycle(offsets))
}

/// Each score is about 1/8 above the last, so every tile rescales, and the last is beyond the range of exp.
fn rising(attention: Draft) -> Result<Draft> {
    let attention = keys(attention, 1000, 1)?.compute("query", |_, x| 1.0 + x / 8.0)?;
    attention.compute("key", |index, _| (index / 64) as f64 / 64.0)
}

/// Given offsets, a first input of four axes stands for full sequences, end to end.
fn input(op: &Op, name: &str, first: &Desc) -> Result<Operand> {
    let (tokens, heads) = (len(first, -3), len(first, -2));
    let (sequences, total) = match *first.shape() {
        [batch, _, _, _] => (batch, batch * tokens),
        _ => (3, tokens),
    };
    let indices = |len, fill| Ok(Operand::contiguous(I32, &[len])?.holding(fill));
    match name {
        "mask" => Operand::contiguous(first.dtype(), &[tokens, tokens]),
        "sink" => Operand::contiguous(first.dtype(), &[heads]),
        "lengths" => indices(sequences, Fill::Below(tokens + 1)),
        "offsets" | "key_offsets" => indices(sequences + 1, Fill::Offsets { total, tokens }),
        _ if op.inputs().contains(&"offsets") => {
            Operand::contiguous(first.dtype(), &[total, heads, len(first, -1)])
        }
        _ => Ok(Operand::new(*first)),
    }
}

fn allowance(op: &Op, inputs: &[Array], output: &Array) -> Result<Allowance> {
    match op {
        Op::Attention(attention) => {
            slack::slack(attention, inputs, output).map(Allowance::Elements)
        }
        _ => Err(Error::unsupported(op.name(), "it is not an attention")),
    }
}
