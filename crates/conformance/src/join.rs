use lanefold_core::DType;
use lanefold_core::op::Concat;

use crate::allowance::Allowance;
use crate::draft::ALL;
use crate::fill::Fill;
use crate::table::{Family, Row, like_the_first, ops, spell};

pub(crate) const FAMILY: Family = Family {
    name: "join",
    ops: &[
        ops("concat", DType::ALL).attributes("axis=0").plainest(|_| "x1".into()),
        ops("pad", DType::ALL).attributes("before after value=0").plainest(|first| {
            let ones = spell(&vec![1; first.shape().len()]);
            format!("before={ones} after={ones}")
        }),
    ],
    input: like_the_first,
    allowance: |_, _, _| Ok(Allowance::Identical),
    cases: CASES,
};

#[rustfmt::skip]
const CASES: &[Row] = &[
    ("concat", "edges", ALL, &[13, 5], "axis=1", |it| it.shape("x1", &[13, 2])?.fill("x0 x1", Fill::Edges)),
    ("concat", "whole-words", "f16", &[3, 64], "axis=0", Ok),
    ("concat", "one-input", "f32", &[3, 5], "", |it| it.with_op(Concat::new(0, 1)?)),
    ("concat", "40-inputs", "f32 u8", &[1], "", |it| it.with_op(Concat::new(0, 40)?)),
    ("concat", "an-empty-input", "f32", &[2, 3, 4], "axis=-2 x1 x2", |it| it.shape("x1", &[2, 0, 4])),
    ("concat", "empty", "f32", &[0, 3], "axis=1", Ok),
    ("concat", "rank-8", "f32", &[2, 3, 2, 2, 3, 2, 2, 3], "axis=5", |it| it.transpose("x1", 0, 7)),
    ("concat", "views", "bf16", &[5, 7], "x1 x2", |it| it.transpose("x0", 0, 1)?.flip("x1", 1)?.broadcast("x2", 0)?.spread("output", 3)?.offset(ALL, 1)),
    ("concat", "with-itself", "f32", &[2], "", |it| it.alias("x0 x1")),
    ("concat", "swaps-halves-in-place", "f16", &[2501], "", |it| it.share(&[("x0", 2501), ("x1 output", 0)])),
    ("concat", "large", "f32", &[521, 257], "axis=1", Ok),

    ("pad", "edges", ALL, &[13, 5], "before=1,2 after=0,4 value=1", |it| it.fill("input", Fill::Edges)),
    ("pad", "with-infinity", "f16", &[3, 8], "before=0,8 after=0,8 value=-inf", Ok),
    ("pad", "with-high-word", "i64", &[5], "value=-9007199254740993", Ok),
    ("pad", "by-nothing", "f32", &[3, 5], "before=0,0 after=0,0", Ok),
    ("pad", "of-nothing", "f32", &[0, 3], "value=NaN", Ok),
    ("pad", "rank-0", "f32", &[], "", Ok),
    ("pad", "rank-8", "f32", &[2, 1, 2, 2, 1, 2, 2, 1], "", Ok),
    ("pad", "views", "u8", &[5, 7], "", |it| it.transpose("input", 0, 1)?.gap("output", 1)?.flip("output", 0)?.offset(ALL, 1)),
    ("pad", "overlap", "f32", &[70, 70], "", |it| it.alias(ALL)),
    ("pad", "large", "f32", &[521, 515], "", Ok),
];
