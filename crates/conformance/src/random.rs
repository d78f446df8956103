use lanefold_core::{Array, DType, Op, Result};

use crate::allowance::{Allowance, FEW_ROUNDINGS};
use crate::draft::ALL;
use crate::table::{Family, Row, like_the_first, ops, spell};

pub(crate) const FAMILY: Family = Family {
    name: "random",
    ops: &[ops("uniform normal", DType::FLOATS)
        .attributes("dtype=f32 shape seed=0")
        .plainest(|like| format!("dtype={} shape={}", like.dtype(), spell(like.shape())))],
    input: like_the_first,
    allowance,
    cases: CASES,
};

#[rustfmt::skip]
const CASES: &[Row] = &[
    ("normal", "one-word", "f32 bf16", &[2], "", Ok),
    ("uniform normal", "wide-seed", ALL, &[7, 1001], "seed=18364758544493064720", Ok),
    ("uniform", "rank-0", "f32", &[], "", Ok),
    ("uniform", "empty", "f32", &[3, 0], "", Ok),
    ("uniform", "transposed", "f32", &[9, 7], "seed=1", |it| it.transpose("output", 0, 1)?.flip("output", 0)),
    ("uniform normal", "spread", "f16", &[9, 7], "seed=2", |it| it.spread("output", 3)?.offset("output", 1)),
    ("uniform normal", "large", "f32", &[521, 515], "seed=3", Ok),
];

/// A normal value is a radius times a cosine, whose error is absolute beside its zeros.
fn allowance(op: &Op, _: &[Array], output: &Array) -> Result<Allowance> {
    const LARGEST_RADIUS: f64 = 5.8;
    Ok(match op.name() {
        "uniform" => Allowance::Identical,
        _ => Allowance::Elements(vec![LARGEST_RADIUS * FEW_ROUNDINGS; output.values().len()]),
    })
}
