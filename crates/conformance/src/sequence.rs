use lanefold_core::DType::{self, Bool, I32, I64, U8, U32};
use lanefold_core::op::Ragged;
use lanefold_core::{Array, Desc, Op, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, len, ops};

pub(crate) const FAMILY: Family = Family {
    name: "sequence",
    ops: &[
        ops("pool_first", DType::ALL),
        ops("pool_mean", DType::FLOATS).optional_inputs("mask"),
        ops("pack", DType::ALL)
            .attributes("total")
            .plainest(|padded| format!("total={}", len(padded, 0) * len(padded, 1) / 2)),
        ops("unpack", DType::ALL)
            .attributes("tokens")
            .plainest(|packed| format!("tokens={}", len(packed, 0).isqrt())),
    ],
    input,
    allowance,
    cases: CASES,
};

#[rustfmt::skip]
const CASES: &[Row] = &[
    ("pool_first", "edges", ALL, &[9, 3, 7], "", edges),
    ("pool_first", "views", "f16", &[5, 3, 7], "", views),
    ("pool_first", "large", "f32", &[521, 2, 257], "", Ok),

    ("pool_mean", "plain", ALL, &[3, 37, 64], "", Ok),
    ("pool_mean", "mask-hides-nan", ALL, &[40, 3, 7], "mask", |it| it.fill("input", Fill::Spiked)),
    ("pool_mean", "i64-mask", "f32", &[3, 9, 8], "mask", |it| it.dtype("mask", I64)?.fill("mask", Fill::Integers(|i| (i % 3) << 32))),
    ("pool_mean", "i32-mask", "f16", &[3, 9, 8], "mask", |it| it.dtype("mask", I32)?.fill("mask", Fill::Small)),
    ("pool_mean", "u32-mask", "bf16", &[3, 9, 8], "mask", |it| it.dtype("mask", U32)?.fill("mask", Fill::Small)),
    ("pool_mean", "u8-mask-views", "f16", &[5, 9, 7], "mask", |it| views(it.dtype("mask", U8)?.fill("mask", Fill::Small)?.transpose("mask", 0, 1)?)),
    ("pool_mean", "no-tokens", "f32", &[3, 0, 8], "", Ok),
    ("pool_mean", "no-tokens-to-mask", "f32", &[3, 0, 8], "mask", Ok),
    ("pool_mean", "tokens-100003", "f16", &[1, 100_003, 3], "mask", |it| it.compute("input", |_, x| 3.0 + x)),
    ("pool_mean", "overlap", "f32", &[70, 3, 40], "", |it| it.alias(ALL)),
    ("pool_mean", "large", "f32", &[9, 117, 256], "mask", Ok),
    ("pool_mean", "large-sequence", "f32", &[1, 1030, 256], "mask", Ok),

    ("pack", "edges", ALL, &[12, 5, 7], "", edges),
    ("pack", "empty-sequences", "f16", &[6, 4, 64], "total=7", |it| it.dtype("offsets", I64)?.fill("offsets", WITH_EMPTY_SEQUENCES)),
    ("pack", "full", "f32", &[3, 4, 8], "total=12", |it| it.dtype("offsets", U32)),
    ("pack", "no-tokens", "f32", &[3, 4, 8], "total=0", Ok),
    ("pack", "views", "bf16", &[12, 5, 7], "", |it| views(it.dtype("offsets", U8)?.flip("offsets", 0)?)),
    ("pack", "many-sequences", "f32", &[9001, 3, 2], "", Ok),
    ("pack", "overlap", "f32", &[30, 9, 40], "", |it| it.alias("input output")),
    ("pack", "large", "f32", &[40, 30, 256], "total=1100", Ok),

    ("unpack", "edges", ALL, &[30, 7], "", edges),
    ("unpack", "empty-sequences", "f16", &[7, 64], "tokens=4", |it| it.dtype("offsets", I64)?.shape("offsets", &[7])?.fill("offsets", WITH_EMPTY_SEQUENCES)),
    ("unpack", "no-tokens", "f32", &[0, 8], "tokens=4", |it| it.dtype("offsets", U32)),
    ("unpack", "views", "bf16", &[30, 7], "", |it| views(it.dtype("offsets", U8)?.flip("offsets", 0)?)),
    ("unpack", "overlap", "f32", &[130, 40], "", |it| it.alias("input output")),
    ("unpack", "large", "f32", &[1030, 256], "", Ok),
];

/// First, last, and two in a row.
const WITH_EMPTY_SEQUENCES: Fill = Fill::Cycle(&[0.0, 0.0, 4.0, 4.0, 4.0, 7.0, 7.0]);

fn edges(op: Draft) -> Result<Draft> {
    op.fill("input", Fill::Edges)
}

fn views(op: Draft) -> Result<Draft> {
    op.transpose("input", 0, 1)?.flip("input", 1)?.spread("output", 3)?.offset(ALL, 1)
}

fn input(op: &Op, name: &str, first: &Desc) -> Result<Operand> {
    let (batch, tokens, total) = match (name, op) {
        ("offsets", &Op::Ragged(Ragged::Pack { total, .. })) => {
            (len(first, 0), len(first, 1), total)
        }
        ("offsets", &Op::Ragged(Ragged::Unpack { tokens, .. })) => {
            // Enough sequences to leave about half of the batch as padding.
            (2 * len(first, 0) / tokens.max(1) + 1, tokens, len(first, 0))
        }
        ("mask", _) => return Operand::contiguous(Bool, &[len(first, 0), len(first, 1)]),
        _ => return Ok(Operand::new(*first)),
    };
    Ok(Operand::contiguous(I32, &[batch + 1])?.holding(Fill::Offsets { total, tokens }))
}

fn allowance(op: &Op, inputs: &[Array], _: &Array) -> Result<Allowance> {
    if op.name() == "pool_mean" {
        Allowance::for_sums(op, inputs)
    } else {
        Ok(Allowance::Identical)
    }
}
