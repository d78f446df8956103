use lanefold_core::DType::{self, Bool, F32};
use lanefold_core::{Array, Op, Result};

use crate::allowance::{Allowance, FEW_ROUNDINGS};
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, like_the_first, ops};

const BOTH: &str = "softmax log_softmax";
const HIDDEN: f64 = f64::NEG_INFINITY;

pub(crate) const FAMILY: Family = Family {
    name: "softmax",
    ops: &[ops(BOTH, DType::FLOATS)
        .attributes("axis=-1 scale=1 causal=false window")
        .optional_inputs("mask")],
    input: like_the_first,
    allowance,
    cases: CASES,
};

#[rustfmt::skip]
const CASES: &[Row] = &[
    ("softmax", "routes-4", "f32", &[35, 4], "", Ok),
    ("softmax", "routes-7", "f32", &[35, 7], "", Ok),
    ("softmax", "routes-264", "f16", &[5, 264], "mask causal=true", Ok),
    ("log_softmax", "routes-33", "bf16", &[9, 33], "", Ok),

    (BOTH, "special", ALL, &[60, 12], "", |it| it.fill("input", Fill::Spiked)),
    (BOTH, "loud", "f32", &[60, 12], "", |it| it.compute("input", |_, x| x * 1e4)),
    (BOTH, "far-from-zero", "f32", &[60, 12], "", |it| it.compute("input", |i, x| if i < 360 { x + 1e4 } else { x - 1e4 })),
    (BOTH, "only-the-last", "f32", &[2, 1024], "", |it| it.compute("input", |i, _| if i == 1023 { 0.0 } else { HIDDEN })),
    ("softmax", "only-the-last-long", "f32", &[70_000], "", |it| it.compute("input", |i, _| if i == 69_999 { 0.0 } else { HIDDEN })),
    ("softmax", "rising", "f32", &[70_000], "", |it| it.compute("input", |i, _| i as f64 / 256.0)),

    (BOTH, "length-1", "f32", &[5, 1], "", Ok),
    ("softmax", "length-33", "f16", &[3, 33], "", Ok),
    (BOTH, "length-1000", "f32", &[3, 1000], "scale=0.125", Ok),
    ("softmax", "length-4096", ALL, &[3, 4096], "", Ok),
    (BOTH, "length-70000", "f32 f16", &[2, 70_000], "", Ok),
    ("softmax", "many-short-rows", "f16", &[70_001, 3], "", Ok),
    (BOTH, "leading", "f32", &[33, 20], "axis=0", Ok),
    ("softmax", "middle", "bf16", &[3, 9, 5], "axis=1 mask", |it| it.shape("mask", &[9, 1])),
    ("softmax", "rank-8", "f32", &[2, 3, 2, 2, 3, 2, 2, 5], "", |it| it.transpose("input", 0, 6)?.transpose("output", 1, 3)),
    ("softmax", "no-rows", "f32", &[0, 8], "", Ok),
    ("softmax", "no-length", "f32", &[3, 0], "", Ok),

    (BOTH, "bool-mask", "f32 f16", &[60, 3], "mask scale=-2", bool_mask),
    ("softmax", "bool-mask-of-padding", "bf16", &[2, 3, 5, 64], "mask", |it| bool_mask(it)?.shape("mask", &[2, 1, 1, 64])),
    ("softmax", "bool-mask-below-any-stand-in", "f32", &[60, 3], "mask", |it| bool_mask(it)?.fill("input", Fill::Cycle(&[-3e38]))),
    ("softmax", "bool-mask-hides-nan", "f32", &[60, 3], "mask", |it| bool_mask(it)?.fill("input", Fill::Spiked)),
    (BOTH, "added-mask", "f32", &[2, 30, 4], "mask scale=0.5", |it| it.shape("mask", &[30, 4])?.compute("mask", |_, x| if x < 0.0 { HIDDEN } else { x })),
    ("softmax", "f32-mask", "f16", &[5, 40], "mask", |it| it.dtype("mask", F32)?.shape("mask", &[40])),
    (BOTH, "causal", "f32", &[2, 33, 33], "causal=true", Ok),
    ("softmax", "causal-with-cache", "f16", &[2, 3, 1000], "causal=true scale=0.125", Ok),
    ("softmax", "causal-with-few-keys", "f32", &[2, 9, 5], "causal=true", Ok),
    ("softmax", "causal-hides-nan", "f32", &[9, 6, 6], "causal=true", |it| it.fill("input", Fill::Spiked)),
    ("softmax", "window", "f32", &[2, 33, 40], "window=3", Ok),
    ("softmax", "window-0", "f32", &[2, 33, 40], "window=0", Ok),
    ("softmax", "widest-window", "f32", &[2, 33, 40], "window=4294967295", Ok),
    ("log_softmax", "causal-window-mask", "bf16", &[2, 33, 40], "causal=true window=5 mask", bool_mask),

    ("softmax", "offset-1", "f16", &[3, 64], "mask", |it| it.offset(ALL, 1)),
    ("softmax", "views", "f32 bf16", &[9, 21], "causal=true", |it| it.transpose("input", 0, 1)?.flip("input", 1)?.spread("output", 3)),
    ("softmax", "in-place", "f32 f16", &[5, 257], "", |it| it.alias(ALL)),
    ("softmax", "overlap-shifted", "f32", &[50, 64], "", |it| it.share(&[("input", 0), ("output", 64)])),

    ("softmax", "large-causal", "f32", &[521, 530], "causal=true", Ok),
    ("log_softmax", "large-masked", "f16", &[2, 515, 513], "mask window=100", |it| bool_mask(it)?.shape("mask", &[515, 513])),
];

fn bool_mask(softmax: Draft) -> Result<Draft> {
    softmax.dtype("mask", Bool)
}

/// Where one element outweighs the rest, its log-softmax is the logarithm of a sum that is all but 1.
fn allowance(op: &Op, _: &[Array], output: &Array) -> Result<Allowance> {
    let elements = if op.name() == "log_softmax" { output.values().len() } else { 0 };
    Ok(Allowance::Rows(vec![FEW_ROUNDINGS; elements]))
}
