use lanefold_core::DType::{self, I32, I64, U8, U32};
use lanefold_core::{Array, Desc, Op, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, len, ops};

const EVERY: &str = "index_select gather scatter scatter_add index_add";

pub(crate) const FAMILY: Family = Family {
    name: "index",
    ops: &[ops(EVERY, DType::ALL).attributes("axis=0")],
    input,
    allowance,
    cases: CASES,
};

/// Indices are drawn at random, so every scatter meets duplicates and leaves some places alone.
#[rustfmt::skip]
const CASES: &[Row] = &[
    ("index_select gather", "edges", ALL, &[67, 7], "", |it| it.fill("input", Fill::Edges)),
    ("scatter", "edges", ALL, &[67, 7], "", |it| it.fill("input source", Fill::Edges)),
    ("scatter_add index_add", "edges", ALL, &[67, 7], "", |it| it.fill("input source", Fill::Spiked)),
    (EVERY, "u8-index-last-axis", "f16", &[3, 300], "axis=-1", |it| it.dtype("index", U8)?.offset("index", 1)),
    (EVERY, "u32-index-middle-axis", "f32", &[3, 9, 8], "axis=1", |it| it.dtype("index", U32)),
    (EVERY, "i64-index-views", "bf16", &[9, 5], "", views),
    ("gather scatter", "rank-8", "f32", &[2, 3, 2, 2, 3, 2, 2, 3], "axis=4", |it| it.transpose("input", 0, 7)?.transpose("index", 1, 5)),

    ("index_select", "embedding", "f32 f16 u8", &[50, 256], "", |it| it.shape("index", &[3, 7])),
    ("index_select", "rank-0-index", "f32", &[5, 9], "", |it| it.shape("index", &[])),
    ("index_select", "table-from-row-3", "f16", &[50, 34], "", |it| it.offset("input", 3 * 34)),
    ("index_select", "broadcast", "f32", &[6, 9], "", |it| it.shape("index", &[4, 5])?.broadcast("index", 0)?.broadcast("input", 1)),
    ("index_select", "no-indices", "f32", &[5, 9], "", |it| it.shape("index", &[0])),
    ("index_select", "overlap", "f32", &[300, 40], "", |it| it.alias("input output")),
    ("gather", "smaller-index", "f32", &[5, 9, 7], "axis=1", |it| it.shape("index", &[4, 20, 3])),
    ("gather", "over-its-index", "i32", &[5000], "", |it| it.alias("index output")),

    ("scatter scatter_add", "all-to-one-place", "f16 i64", &[3, 5], "", |it| sources(it, &[3000, 5])?.fill("index", Fill::Cycle(&[1.0]))),
    ("scatter_add", "histogram", "f32", &[7], "", |it| sources(it, &[100_003])?.fill("source", Fill::Small)),
    ("index_add", "many-to-few", "f32 bf16", &[4, 64], "", |it| it.shape("index", &[700])?.shape("source", &[700, 64])),
    ("scatter scatter_add", "no-indices", "f32", &[5, 9], "", |it| sources(it, &[0, 9])),
    ("index_add", "empty", "f32", &[5, 0], "", Ok),
    ("scatter", "broadcast", "u8", &[30, 9], "", |it| it.broadcast("index", 1)?.broadcast("source", 0)),
    ("scatter scatter_add index_add", "in-place", "f16", &[70, 33], "", |it| it.share(&[("input output", 1)])),
    ("scatter_add", "over-its-source", "f32", &[70, 33], "", |it| it.alias("input source output")),

    ("index_select", "large-table", "f32", &[4201, 64], "", |it| it.shape("index", &[900])),
    ("index_select", "large-output", "f16", &[50, 513], "", |it| it.shape("index", &[1030])),
    ("gather", "large-axis", "f32", &[270_001], "", Ok),
    ("scatter scatter_add", "large-axis", "f32", &[270_001], "", |it| sources(it, &[900])),
    ("scatter", "large-source", "i32", &[300], "", |it| sources(it, &[270_001])),
    ("index_add", "large-table", "f32", &[4201, 64], "", |it| it.shape("index", &[300])?.shape("source", &[300, 64])),
];

fn sources(scatter: Draft, shape: &[usize]) -> Result<Draft> {
    scatter.shape("index source", shape)
}

fn views(op: Draft) -> Result<Draft> {
    let inputs =
        op.dtype("index", I64)?.flip("index", 0)?.transpose("input", 0, 1)?.flip("input", 0)?;
    inputs.spread("output", 3)?.offset(ALL, 1)
}

/// There are as many indices along the axis as there are places.
fn input(op: &Op, name: &str, first: &Desc) -> Result<Operand> {
    let places = match op {
        Op::Gather(gather) if name == "index" => len(first, gather.axis),
        Op::Scatter(scatter) if name == "index" => len(first, scatter.axis),
        _ => return Ok(Operand::new(*first)),
    };
    let by_slice = matches!(op.name(), "index_select" | "index_add");
    let shape = if by_slice { &[places] } else { first.shape() };
    Ok(Operand::contiguous(I32, shape)?.holding(Fill::Below(places)))
}

fn allowance(op: &Op, inputs: &[Array], _: &Array) -> Result<Allowance> {
    match op.name() {
        "scatter_add" | "index_add" => Allowance::for_sums(op, inputs),
        _ => Ok(Allowance::Identical),
    }
}
