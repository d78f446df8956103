mod slack;

use lanefold_core::DType::{self, Bool, F32};
use lanefold_core::{Desc, Op, Result};

use crate::Operand;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, identical, len, ops};

const GATE: &str = "engram_gate";
const BACK: &str = "engram_gate_backward";

const ATTRIBUTES: &str = "epsilon=1e-5 residual=false zero=sign";

pub(crate) const FAMILY: Family = Family {
    name: "engram",
    ops: &[
        ops(GATE, DType::FLOATS)
            .attributes(ATTRIBUTES)
            .optional_inputs("conv_norm_scale mask")
            .allowances(slack::allowances),
        ops(BACK, DType::FLOATS)
            .attributes(ATTRIBUTES)
            .optional_inputs("mask")
            .allowances(slack::allowances),
    ],
    input,
    allowance: identical,
    cases: CASES,
};

const V41: &str = "residual=true zero=copysign epsilon=1e-20";
const EVERY_OPTION: &str = "residual=true zero=copysign conv_norm_scale mask";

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

    (GATE, "routes-every-option", "bf16", &[2, 5, 3, 136], EVERY_OPTION, Ok),
    (GATE, "residual", ALL, &[1, 3, 4, 5120], V41, Ok),
    (GATE, "residual-in-place", "f32 bf16", &[2, 3, 4, 264], V41, |it| project(it)?.alias("query output")),
    (GATE, "residual-in-place-wide", "f16", &[1, 1, 2, 40_001], V41, |it| it.alias("query output")),
    (GATE, "copysign-of-zero", "f32", &[1, 3, 2, 64], V41, |it| it.compute("key query", |i, _| if i % 2 == 0 { 0.0 } else { -0.0 })),
    (GATE, "normed", ALL, &[1, 3, 4, 2560], "conv_norm_scale", Ok),
    (GATE, "normed-faint", "f32", &[1, 3, 2, 64], "conv_norm_scale epsilon=1e-6", |it| it.compute("value", |_, x| x * 1e-3)),
    (GATE, "normed-over-both-inputs", "f16", &[1, 3, 3, 33], EVERY_OPTION, |it| it.alias("key output")?.alias("query gated_value_normed")),
    (GATE, "masked-special-key", "f32", &[1, 3, 2, 64], "mask", |it| it.compute("key", special)?.fill("mask", Fill::Cycle(&[0.0, 1.0]))),
    (GATE, "mask-views", "f16", &[3, 5, 2, 8], "mask", |it| it.transpose("mask", 0, 1)?.flip("mask", 1)?.offset("mask", 3)),
    (GATE, "large-every-option", "f32", &[2, 70, 4, 1024], EVERY_OPTION, project),

    (BACK, "routes-3", "f16", &[2, 9, 3, 3], "", Ok),
    (BACK, "routes-136", "f32", &[2, 5, 3, 136], "residual=true mask", Ok),
    (BACK, "width-1", "f32", &[1, 5, 4, 1], "", Ok),
    (BACK, "width-5120", ALL, &[1, 3, 4, 5120], V41, Ok),
    (BACK, "width-2560", ALL, &[2, 3, 4, 2560], "", Ok),
    (BACK, "width-40001", "bf16", &[1, 2, 1, 40_001], "residual=true", Ok),
    (BACK, "no-tokens", "f32", &[2, 0, 4, 64], "", Ok),
    (BACK, "no-streams", "f32", &[1, 2, 0, 64], "", Ok),
    (BACK, "runs", "bf16", &[1, 259, 4, 5120], "residual=true mask", Ok),
    (BACK, "runs-of-wide-rows", "f32", &[1, 131, 1, 40_960], "", Ok),
    (BACK, "many-short-rows", "f32", &[1, 70_001, 1, 4], "", Ok),
    (BACK, "f32-scales", "bf16", &[1, 7, 2, 66], "", |it| it.dtype("key_norm_scale query_norm_scale", F32)),
    (BACK, "projection", "f16", &[2, 3, 4, 64], "", project),
    (BACK, "sequences-apart", "f32", &[3, 5, 2, 24], "mask", |it| it.transpose("query d_key", 0, 1)?.flip("d_output", 3)),
    (BACK, "in-place", "f32", &[1, 5, 4, 64], "residual=true", in_place),
    (BACK, "zero-rows-least-epsilon", "f32", &[1, 3, 2, 64], V41, |it| it.compute("key query", |_, _| 0.0)),
    (BACK, "faint", "f32", &[1, 3, 2, 64], "epsilon=1e-6", |it| it.compute("key query", |_, x| x * 1e-3)),
    (BACK, "nearly-open", "f32", &[1, 3, 2, 64], "", |it| it.compute("key_norm_scale query_norm_scale", |_, x| x * 20.0)),
    (BACK, "special-key", "f32", &[1, 3, 2, 64], "", |it| it.compute("key", special)),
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

/// Puts a gradient over each float input but the query, whose own goes over the incoming one.
fn in_place(backward: Draft) -> Result<Draft> {
    let backward =
        backward.alias("key d_key")?.alias("d_output d_query")?.alias("value d_value")?;
    backward.alias("key_norm_scale d_key_norm_scale")?.alias("query_norm_scale d_query_norm_scale")
}

fn input(_: &Op, name: &str, key: &Desc) -> Result<Operand> {
    let [batch, tokens, streams, width] = [0, 1, 2, 3].map(|axis| len(key, axis));
    match name {
        "key" | "query" | "d_output" => Ok(Operand::new(*key)),
        "mask" => Ok(Operand::contiguous(Bool, &[batch, tokens])?.holding(Fill::Below(3))),
        "value" => Operand::contiguous(key.dtype(), &[batch, tokens, width]),
        _ => Operand::contiguous(key.dtype(), &[streams, width]),
    }
}
