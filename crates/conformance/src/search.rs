use lanefold_core::DType::{F32, U8};
use lanefold_core::op::PolarScan;
use lanefold_core::{Desc, Op, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, len, ops};

pub(crate) const FAMILY: Family = Family {
    name: "search",
    ops: &[ops("polar_scan", &[F32]).optional_inputs("radii")],
    input,
    allowance: |op, inputs, _| Allowance::for_sums_of_products(op, inputs),
    cases: CASES,
};

/// Shapes are [queries, .., pairs].
#[rustfmt::skip]
const CASES: &[Row] = &[
    ("polar_scan", "routes-compact", "f32", &[1, 33, 32, 256], "", |it| tiled(it, "codes")),
    ("polar_scan", "precise", "f32", &[1, 9, 32, 200], "radii", |it| tiled(it, "codes radii")),
    ("polar_scan", "seven-queries", "f32", &[7, 300, 80], "", Ok),
    ("polar_scan", "wide-precise-groups", "f32", &[2, 70, 24], "radii", |it| it.shape("codes radii", &[70, 3, 8])),
    ("polar_scan", "one-vector", "f32", &[1, 16], "", Ok),
    ("polar_scan", "no-pairs", "f32", &[2, 3, 0], "", Ok),
    ("polar_scan", "no-vectors", "f32", &[2, 0, 16], "", Ok),
    ("polar_scan", "spiked", "f32", &[1, 300, 4], "radii", |it| it.fill("table radii", Fill::Spiked)),
    ("polar_scan", "views", "f32", &[2, 70, 8], "radii", |it| it.transpose("table", 1, 2)?.flip("codes", 2)?.flip("radii", 0)?.transpose("output", 0, 1)?.offset(ALL, 1)),
    ("polar_scan", "over-its-radii", "f32", &[1, 3000, 4], "radii", |it| it.alias("radii output")),

    ("polar_scan", "large", "f32", &[2, 4400, 32, 16], "", |it| tiled(it, "codes")),
    ("polar_scan", "large-groups-apart", "f32", &[1, 5000, 64], "radii", |it| it.transpose("radii", 0, 1)),
];

/// Stores each group of a tile's vectors together.
fn tiled(scan: Draft, names: &str) -> Result<Draft> {
    scan.transpose(names, 1, 2)
}

/// The pairs are rounded up to whole groups.
fn input(op: &Op, name: &str, first: &Desc) -> Result<Operand> {
    let width = if op.inputs().contains(&"radii") { 4 } else { 16 };
    let (queries, groups) = (len(first, 0), len(first, -1).div_ceil(width));
    let vectors = first.shape().get(1..first.shape().len().saturating_sub(1)).unwrap_or_default();
    let shape = [vectors, &[groups, width]].concat();
    match name {
        "table" => Operand::contiguous(first.dtype(), &[queries, groups * width, PolarScan::BINS]),
        "codes" => Ok(Operand::contiguous(U8, &shape)?.holding(Fill::Below(256))),
        _ => Operand::contiguous(F32, &shape),
    }
}
