use lanefold_core::DType::{self, F16, F32, I32, I64, U8, U32};
use lanefold_core::{Desc, Op, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, len, ops};

pub(crate) const FAMILY: Family = Family {
    name: "rope",
    ops: &[
        ops("rope", DType::FLOATS).attributes("interleaved=false").optional_inputs("positions"),
        ops("rope_append", DType::FLOATS).attributes("interleaved=false").allowances(|_, _, _| {
            // Queries and keys are rotated, and values only moved.
            Ok(vec![Allowance::Rows(Vec::new()), Allowance::Rows(Vec::new()), Allowance::Identical])
        }),
    ],
    input,
    allowance: |_, _, _| Ok(Allowance::Rows(Vec::new())),
    cases: CASES,
};

/// The tables are random, not true angles, so that no wrong entry can pass for the right one.
#[rustfmt::skip]
const CASES: &[Row] = &[
    ("rope", "half-split", ALL, &[2, 5, 3, 64], "", Ok),
    ("rope", "interleaved", ALL, &[2, 5, 3, 64], "interleaved=true", Ok),
    ("rope", "partial", "f32 bf16", &[2, 5, 3, 64], "", |it| tables(it, 9, 8)),
    ("rope", "partial-odd", "f16", &[2, 5, 3, 11], "", |it| tables(it, 5, 3)),
    ("rope", "partial-odd-interleaved", "f16", &[2, 5, 3, 11], "interleaved=true", |it| tables(it, 5, 3)),
    ("rope", "one-pair", "bf16", &[1, 3, 1, 2], "", Ok),
    ("rope", "no-pairs", "f32", &[1, 3, 2, 8], "", |it| tables(it, 3, 0)),
    ("rope", "no-tokens", "f32", &[2, 0, 2, 8], "positions", Ok),
    ("rope", "f32-tables", "f16 bf16", &[2, 5, 3, 64], "", |it| it.dtype("cos sin", F32)),
    ("rope", "special", "f32", &[2, 5, 3, 12], "", |it| tables(it, 5, 4)?.fill("input", Fill::Spiked)),

    ("rope", "i32-positions", "f32", &[2, 5, 3, 16], "positions", |it| tables(it, 300, 8)),
    ("rope", "u8-positions-for-all", "f16", &[2, 5, 3, 16], "positions", |it| tables(it, 300, 8)?.dtype("positions", U8)?.shape("positions", &[5])),
    ("rope", "u32-position-for-each", "bf16", &[4, 3, 3, 16], "positions interleaved=true", |it| tables(it, 300, 8)?.dtype("positions", U32)?.shape("positions", &[4, 1])),
    ("rope", "i64-far-positions", "f32", &[2, 5, 1, 2], "positions", |it| tables(it, 131_072, 1)?.dtype("positions", I64)),

    ("rope", "into-a-cache", "f32 f16", &[2, 3, 4, 16], "positions", |it| it.stride("output", &[1280, 16, 320, 1])?.offset("output", 7 * 16)),
    ("rope", "from-a-projection", "bf16", &[2, 3, 4, 16], "", |it| it.stride("input", &[576, 192, 16, 1])?.offset("input", 64)),
    ("rope", "offset-1", "f16", &[2, 3, 2, 16], "interleaved=true", |it| it.offset(ALL, 1)),
    ("rope", "views", "bf16", &[2, 5, 3, 10], "", |it| it.flip("input", 3)?.transpose("cos", 0, 1)?.flip("sin", 0)?.spread("output", 3)),
    ("rope", "in-place", "f32 f16", &[2, 9, 4, 70], "", |it| tables(it, 9, 33)?.alias("input output")),
    ("rope", "overlap-shifted", "f32", &[2, 9, 4, 64], "", |it| it.share(&[("input", 0), ("output", 64)])),

    ("rope", "large", "f32", &[1, 521, 8, 64], "", Ok),
    ("rope", "large-with-positions", "f16", &[3, 350, 4, 128], "positions interleaved=true", Ok),

    ("rope_append", "half-split", ALL, &[4, 5, 3, 64], "", Ok),
    ("rope_append", "interleaved", ALL, &[4, 5, 3, 64], "interleaved=true", Ok),
    ("rope_append", "decode", "f32", &[1, 1, 15, 64], "", |it| in_place(cache(it, 40, 3)?.fill("lengths", Fill::Cycle(&[40.0]))?.dtype("keys values", F16)?)),
    ("rope_append", "head-major", "f16", &[2, 3, 8, 16], "interleaved=true", |it| in_place(cache(it, 9, 2)?.transpose("keys values new_keys new_values", 1, 2)?)),
    ("rope_append", "padded", "f32", &[3, 4, 3, 8], "", |it| it.fill("lengths", Fill::Cycle(&[0.0, 3.0, 4.0]))),
    ("rope_append", "partial", "bf16", &[2, 3, 6, 24], "", |it| cache(it, 9, 2)?.shape("cos sin", &[12, 4])?.dtype("cos sin", F32)),
    ("rope_append", "partial-odd-interleaved", "f16", &[2, 3, 6, 10], "interleaved=true", |it| cache(it, 9, 2)?.shape("cos sin", &[9, 3])),
    ("rope_append", "one-i64-length", "f32", &[2, 3, 4, 16], "", |it| it.dtype("lengths", I64)?.shape("lengths", &[])?.fill("lengths", Fill::Cycle(&[4.0]))),
    ("rope_append", "no-tokens", "f32", &[2, 0, 3, 8], "", Ok),
    ("rope_append", "views", "f16", &[4, 3, 4, 8], "", |it| it.flip("input", 2)?.transpose("cos", 0, 1)?.offset("query", 1)?.spread("new_keys", 3)),
    ("rope_append", "crossed", "f32", &[4, 3, 3, 8], "", |it| it.alias("keys new_values")?.alias("values new_keys")?.alias("input query")),
    ("rope_append", "large", "f32", &[1, 400, 24, 32], "", |it| in_place(cache(it, 1100, 8)?.fill("lengths", Fill::Cycle(&[1000.0]))?.transpose("keys values new_keys new_values", 1, 2)?)),
];

/// Gives the cache this many slots and heads, and spreads the lengths over all of it.
fn cache(append: Draft, slots: usize, heads: usize) -> Result<Draft> {
    let [batch, size] = [0, 3].map(|axis| len(append.first(), axis));
    let append = append.shape("keys values", &[batch, slots, heads, size])?;
    append.shape("cos sin", &[slots, size / 2])?.fill("lengths", Fill::Below(slots + 1))
}

fn in_place(append: Draft) -> Result<Draft> {
    append.alias("keys new_keys")?.alias("values new_values")
}

/// Gives the tables this shape, and spreads any positions over all of it.
fn tables(rope: Draft, rows: usize, pairs: usize) -> Result<Draft> {
    let rope = rope.shape("cos sin", &[rows, pairs])?;
    if rope.has("positions") { rope.fill("positions", Fill::Below(rows)) } else { Ok(rope) }
}

fn input(op: &Op, name: &str, first: &Desc) -> Result<Operand> {
    let [batch, tokens, size] = [0, 1, 3].map(|axis| len(first, axis));
    let rows = if matches!(op, Op::RopeAppend(_)) { 2 * tokens + 1 } else { tokens };
    match name {
        "cos" | "sin" => Operand::contiguous(first.dtype(), &[rows, size / 2]),
        "keys" | "values" => Operand::contiguous(first.dtype(), &[batch, rows, 1, size]),
        "lengths" => Ok(Operand::contiguous(I32, &[batch])?.holding(Fill::Below(rows + 1))),
        "positions" => Ok(Operand::contiguous(I32, &[batch, tokens])?.holding(Fill::Below(tokens))),
        _ => Ok(Operand::new(*first)),
    }
}
