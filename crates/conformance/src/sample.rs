use lanefold_core::DType::{self, I32, I64, U8};
use lanefold_core::{Desc, Op, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, ops};

pub(crate) const FAMILY: Family = Family {
    name: "sample",
    ops: &[ops("sample", DType::FLOATS)
        .attributes("temperature=1 top_k=0 top_p=1 seed=0")
        .optional_inputs("counter")],
    input,
    allowance: |_, _, _| Ok(Allowance::Identical),
    cases: CASES,
};

/// Tokens must be the reference's. Rounding could change about one draw in a million, and these have none so close.
#[rustfmt::skip]
const CASES: &[Row] = &[
    ("sample", "greedy", "f32", &[9, 1500], "temperature=0 counter", spiked),
    ("sample", "plain", ALL, &[33, 1500], "temperature=0.7 seed=18364758544493064720 counter", Ok),
    ("sample", "top-k", "f32", &[33, 1500], "top_k=40 counter", Ok),
    ("sample", "top-p", "f32", &[33, 1500], "top_p=0.3 temperature=2 counter", Ok),
    ("sample", "routes-top-p", "f32", &[5, 4100], "top_p=0.05", Ok),
    ("sample", "top-k-above-a-workgroup", "f32", &[9, 3001], "top_k=2000 top_p=0.5", Ok),
    ("sample", "top-k-of-all", "f32", &[33, 5], "top_k=9 top_p=0.8", Ok),
    ("sample", "one-token", "f32", &[1], "top_p=0.5", Ok),
    ("sample", "no-rows", "f32", &[0, 5], "", Ok),

    ("sample", "ties-top-k", "f32", &[65, 40], "top_k=3", |it| it.fill("input", Fill::Small)),
    ("sample", "ties-top-p", "f32", &[65, 40], "top_p=0.25", |it| it.fill("input", Fill::Cycle(&[-0.0, 0.0]))),
    ("sample", "spiked", "f32", &[200, 12], "", spiked),
    ("sample", "spiked-top-k", "f32", &[200, 12], "top_k=5 top_p=0.7", spiked),
    ("sample", "spiked-top-p", "f32", &[200, 12], "top_p=0.7", spiked),
    ("sample", "all-hidden", "f32", &[3, 40], "top_p=0.7", |it| it.fill("input", Fill::Cycle(&[f64::NEG_INFINITY]))),
    ("sample", "cold", "f32", &[33, 40], "temperature=1e-40 top_p=0.9", Ok),
    ("sample", "hot", "f32", &[33, 40], "temperature=3e38 top_p=0.61", |it| it.compute("input", |at, x| if at % 3 == 0 { f64::NEG_INFINITY } else { x })),

    ("sample", "views-top-k", "bf16", &[3, 5, 33], "top_k=7 top_p=0.9 counter", views),
    ("sample", "views-top-p", "f16", &[3, 5, 33], "top_p=0.6 counter", views),
    ("sample", "one-counter", "f32", &[7, 33], "counter", |it| it.shape("counter", &[])?.dtype("counter", U8)),
    ("sample", "over-its-counter", "f32", &[700, 9], "top_k=4 counter", |it| it.dtype("counter", I64)?.alias("counter output")),

    ("sample", "large-top-k", "f32", &[3, 128_256], "temperature=0.6 top_k=50 top_p=0.9 counter", Ok),
    ("sample", "large-top-p", "f32", &[3, 128_256], "top_p=0.2 counter", Ok),
];

fn spiked(sample: Draft) -> Result<Draft> {
    sample.fill("input", Fill::Spiked)
}

fn views(sample: Draft) -> Result<Draft> {
    let inputs = sample.dtype("counter", I64)?.transpose("input", 0, 2)?.flip("input", 2)?;
    inputs.flip("counter", 1)?.spread("output", 3)?.offset(ALL, 1)
}

fn input(_: &Op, name: &str, first: &Desc) -> Result<Operand> {
    match (name, first.shape().split_last()) {
        ("counter", Some((_, rows))) => Operand::contiguous(I32, rows),
        _ => Ok(Operand::new(*first)),
    }
}
