use lanefold_core::DType::{self, BF16, F16, F32};
use lanefold_core::{Desc, Op, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, ops};

/// Experts that each token goes to, in the plainest call.
const SLOTS: usize = 4;

pub(crate) const FAMILY: Family = Family {
    name: "experts",
    ops: &[ops("accumulate", DType::FLOATS)],
    input,
    allowance: |op, inputs, _| Allowance::for_sums_of_products(op, inputs),
    cases: CASES,
};

#[rustfmt::skip]
const CASES: &[Row] = &[
    ("accumulate", "in-place", ALL, &[7, 72], "", |it| it.alias("input output")),
    ("accumulate", "routes-mixed", "f32", &[2, 3, 40], "", |it| it.dtype("terms weights", F16)),
    ("accumulate", "odd-width", "f16", &[5, 37], "", |it| slots(it, 1)?.dtype("weights", F32)),
    ("accumulate", "19-slots", "f32", &[40], "", |it| slots(it, 19)?.dtype("terms", BF16)),
    ("accumulate", "no-slots", "f32", &[3, 8], "", |it| slots(it, 0)),
    ("accumulate", "no-tokens", "f32", &[0, 8], "", Ok),
    ("accumulate", "spiked", "f32", &[70, 8], "", |it| it.fill("input terms weights", Fill::Spiked)),
    ("accumulate", "views", "bf16", &[5, 16], "", |it| it.transpose("terms", 0, 1)?.flip("weights", 1)?.broadcast("input", 0)?.spread("output", 3)?.offset(ALL, 1)),
    ("accumulate", "over-its-terms", "f32", &[70, 64], "", |it| it.share(&[("terms", 0), ("output", 64)])),
    ("accumulate", "large", "f32 f16", &[301, 520], "", |it| it.alias("input output")),
];

fn slots(accumulate: Draft, slots: usize) -> Result<Draft> {
    let [terms, weights] = accumulated(accumulate.first(), slots);
    accumulate.shape("terms", &terms)?.shape("weights", &weights)
}

/// The shapes of the terms and of the weights.
fn accumulated(input: &Desc, slots: usize) -> [Vec<usize>; 2] {
    [[&[slots], input.shape()].concat(), [tokens(input), &[slots]].concat()]
}

fn tokens(input: &Desc) -> &[usize] {
    input.shape().split_last().map_or(&[], |(_, tokens)| tokens)
}

fn input(_: &Op, name: &str, first: &Desc) -> Result<Operand> {
    let [terms, weights] = accumulated(first, SLOTS);
    match name {
        "terms" => Operand::contiguous(first.dtype(), &terms),
        "weights" => Operand::contiguous(first.dtype(), &weights),
        _ => Ok(Operand::new(*first)),
    }
}
