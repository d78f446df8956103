use lanefold_core::DType::{self, F32};
use lanefold_core::{Array, Desc, Op, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::table::{Family, Row, len, ops};

const GATE: &str = "engram_gate";

pub(crate) const FAMILY: Family = Family {
    name: "engram",
    ops: &[ops(GATE, DType::FLOATS).attributes("epsilon=1e-5")],
    input,
    allowance,
    cases: CASES,
};

/// Between them, the variants of the `routes` cases take every fold route on any device.
#[rustfmt::skip]
const CASES: &[Row] = &[
    (GATE, "routes-3", ALL, &[2, 17, 4, 3], "", Ok),
    (GATE, "routes-16", ALL, &[1, 23, 3, 16], "", Ok),
    (GATE, "routes-130", ALL, &[1, 7, 3, 130], "", Ok),
    (GATE, "routes-1000", ALL, &[1, 3, 3, 1000], "", Ok),

    (GATE, "width-1", ALL, &[1, 5, 4, 1], "", Ok),
    (GATE, "width-2", ALL, &[1, 5, 4, 2], "", Ok),
    (GATE, "width-7", ALL, &[3, 5, 1, 7], "", Ok),
    (GATE, "width-33", ALL, &[1, 3, 1, 33], "", Ok),
    (GATE, "width-257", ALL, &[1, 3, 2, 257], "", Ok),
    (GATE, "width-256", ALL, &[2, 3, 4, 256], "", Ok),
    (GATE, "width-2560", ALL, &[1, 3, 4, 2560], "", Ok),
    (GATE, "width-4096", ALL, &[1, 3, 4, 4096], "", Ok),
    (GATE, "width-5120", ALL, &[1, 3, 4, 5120], "", Ok),
    (GATE, "width-7168", ALL, &[1, 3, 4, 7168], "", Ok),
    (GATE, "width-100003", ALL, &[1, 1, 2, 100_003], "", Ok),
    (GATE, "width-200000", ALL, &[1, 2, 1, 200_000], "", Ok),

    (GATE, "one-row", ALL, &[1, 1, 1, 5120], "", Ok),
    (GATE, "no-tokens", ALL, &[1, 0, 4, 64], "", Ok),
    (GATE, "no-width", ALL, &[1, 2, 4, 0], "", Ok),
    (GATE, "many-short-rows", ALL, &[1, 70_001, 1, 4], "", Ok),
    (GATE, "many-rows", ALL, &[3, 350, 4, 64], "", Ok),
    (GATE, "many-wide-rows", ALL, &[1, 131, 4, 4096], "", Ok),
    (GATE, "many-odd-rows", ALL, &[2, 401, 3, 333], "", Ok),

    (GATE, "f32-scales", ALL, &[1, 3, 4, 256], "", |it| it.dtype("key_norm_scale query_norm_scale", F32)),
    (GATE, "one-f32-scale", ALL, &[1, 3, 4, 66], "", |it| it.dtype("query_norm_scale", F32)),

    (GATE, "offset-1", ALL, &[1, 3, 2, 64], "", |it| it.offset(ALL, 1)),
    (GATE, "offset-2", ALL, &[1, 3, 2, 64], "", |it| it.offset(ALL, 2)),
    (GATE, "offset-8", ALL, &[1, 3, 2, 64], "", |it| it.offset(ALL, 8)),
    (GATE, "offset-far", ALL, &[1, 3, 2, 64], "", |it| it.offset(ALL, 700_008)),
    (GATE, "projection", ALL, &[2, 3, 4, 64], "", project),
    (GATE, "transposed", ALL, &[2, 3, 4, 24], "", |it| it.stride("key", &[1, 2, 6, 24])?.stride("output", &[24, 48, 144, 1])),
    (GATE, "strided-output", ALL, &[1, 3, 2, 21], "", |it| it.stride("output", &[0, 130, 65, 3])),
    (GATE, "flipped", ALL, &[2, 3, 4, 24], "", |it| it.flip("query", 1)?.flip("output", 2)),
    (GATE, "flipped-rows", ALL, &[1, 3, 4, 24], "", |it| it.flip("key", 3)?.flip("output", 3)),
    (GATE, "broadcast", ALL, &[2, 3, 4, 24], "", |it| it.stride("query", &[0, 24, 0, 1])?.stride("key_norm_scale", &[1, 0])),

    (GATE, "in-place-key", ALL, &[1, 5, 4, 256], "", |it| it.share(&[("key", 0), ("output", 0)])),
    (GATE, "in-place-query", ALL, &[1, 5, 3, 33], "", |it| it.share(&[("query", 1), ("output", 1)])),
    (GATE, "in-place-both", ALL, &[1, 5, 4, 64], "", |it| it.share(&[("key", 0), ("query", 0), ("output", 0)])),
    (GATE, "in-place-large", ALL, &[1, 70, 4, 2560], "", |it| it.share(&[("query", 0), ("output", 0)])),
    (GATE, "overlap-shifted", ALL, &[1, 50, 4, 64], "", |it| it.share(&[("key", 0), ("output", 64)])),
    (GATE, "overlap-value", ALL, &[1, 70, 4, 2560], "", |it| it.share(&[("value", 300_000), ("output", 0)])),
    (GATE, "overlap-large", ALL, &[1, 70, 4, 2560], "", |it| it.share(&[("key", 5), ("output", 0)])),
    (GATE, "one-buffer", ALL, &[1, 3, 2, 64], "", one_buffer),
    (GATE, "one-buffer-odd", ALL, &[1, 3, 3, 5], "", one_buffer),
    (GATE, "one-buffer-f32-scales", ALL, &[1, 3, 3, 5], "", |it| it.dtype("key_norm_scale", F32)?.share(&[("key_norm_scale", 0), ("output", 31)])),
    (GATE, "one-buffer-far-apart", ALL, &[1, 3, 2, 64], "", |it| it.share(&[("key", 0), ("output", 700_000)])),

    (GATE, "zero-key", ALL, &[1, 3, 2, 64], "", |it| it.compute("key", |_, _| 0.0)),
    (GATE, "zero-rows-least-epsilon", ALL, &[1, 3, 2, 64], "epsilon=1e-20", |it| it.compute("key query", |_, _| 0.0)),
    (GATE, "zero-rows-no-epsilon", ALL, &[1, 3, 2, 64], "epsilon=0.0", |it| it.compute("key", |i, x| if i < 64 { 0.0 } else { x })),
    (GATE, "faint", ALL, &[1, 3, 2, 64], "epsilon=1e-6", |it| it.compute("key query", |_, x| x * 1e-3)),
    (GATE, "loud", ALL, &[1, 3, 2, 64], "", |it| it.compute("key query value", |_, x| x * 1e4)),
    (GATE, "saturated", ALL, &[1, 3, 2, 64], "", |it| it.compute("key_norm_scale query_norm_scale", |_, x| x * 1e4)),
    (GATE, "special-key", ALL, &[1, 3, 2, 64], "", |it| it.compute("key", special)),
    (GATE, "special-value", ALL, &[1, 3, 2, 64], "", |it| it.compute("value", special)),
];

/// One in each of the first three rows of 64.
fn special(index: usize, normal: f64) -> f64 {
    match index {
        5 => f64::NAN,
        70 => f64::INFINITY,
        191 => f64::NEG_INFINITY,
        _ => normal,
    }
}

/// Puts the output between two inputs.
fn one_buffer(gate: Draft) -> Result<Draft> {
    gate.end_to_end("key output query value key_norm_scale query_norm_scale")
}

/// Makes the key and the value views of one projection, as a real layer does.
fn project(gate: Draft) -> Result<Draft> {
    let [tokens, streams, width] = [1, 2, 3].map(|axis| len(gate.first(), axis));
    let token = ((streams + 1) * width) as isize;
    gate.stride("key", &[tokens as isize * token, token, width as isize, 1])?
        .stride("value", &[tokens as isize * token, token, 1])?
        .share(&[("key", 0), ("value", streams * width)])
}

fn input(_: &Op, name: &str, key: &Desc) -> Result<Operand> {
    let [batch, tokens, streams, width] = [0, 1, 2, 3].map(|axis| len(key, axis));
    match name {
        "key" | "query" => Ok(Operand::new(*key)),
        "value" => Operand::contiguous(key.dtype(), &[batch, tokens, width]),
        _ => Operand::contiguous(key.dtype(), &[streams, width]),
    }
}

/// The gate jumps by one part in a thousand where d crosses zero, and its slope is unbounded beside the
/// jump. So the few rows whose gate is all but one half are allowed that much. An exact half is not: it
/// comes from a row of zeros, where rounding plays no part.
fn allowance(_: &Op, inputs: &[Array], output: &Array) -> Result<Allowance> {
    let (streams, width) = (output.shape()[2], output.shape()[3]);
    let norm = |row: &[f64]| row.iter().map(|x| x * x).sum::<f64>().sqrt();
    let value_norms: Vec<_> = inputs[2].to_f64().chunks(width).map(norm).collect();
    let mut slack = output.to_f64();
    for (number, row) in slack.chunks_mut(width).enumerate() {
        let gate = norm(row) / value_norms[number / streams];
        let share = if gate != 0.5 && (gate - 0.5).abs() < 0.005 { 1e-3 } else { 0.0 };
        row.iter_mut().for_each(|x| *x = x.abs() * share);
    }
    Ok(Allowance::Rows(slack))
}
