use lanefold_core::DType::{self, F32};
use lanefold_core::op::NormKind;
use lanefold_core::{Array, Desc, Op, Result};

use crate::Operand;
use crate::allowance::{Allowance, FEW_ROUNDINGS};
use crate::draft::ALL;
use crate::fill::Fill;
use crate::table::{Family, Row, len, ops};

const EVERY: &str = "rms_norm layer_norm l2_norm";
const EXTRAS: &str = "residual weight bias";

pub(crate) const FAMILY: Family = Family {
    name: "norm",
    ops: &[
        ops("rms_norm layer_norm", DType::FLOATS)
            .attributes("epsilon=1e-5")
            .optional_inputs(EXTRAS),
        ops("l2_norm", DType::FLOATS).attributes("epsilon=1e-12").optional_inputs(EXTRAS),
    ],
    input,
    allowance,
    cases: CASES,
};

#[rustfmt::skip]
const CASES: &[Row] = &[
    ("rms_norm", "routes-16", "f32", &[23, 16], "weight", Ok),
    ("layer_norm", "routes-7", "bf16", &[35, 7], "weight bias", Ok),
    ("layer_norm", "routes-264", "f16", &[5, 264], EXTRAS, Ok),

    (EVERY, "special", ALL, &[40, 12], "", |it| it.fill("input", Fill::Spiked)),
    (EVERY, "zero-rows", "f32", &[40, 12], "", |it| it.compute("input", |i, x| if i < 24 { 0.0 } else { x })),
    (EVERY, "zero-rows-no-epsilon", "f32", &[40, 12], "epsilon=0", |it| it.compute("input", |i, x| if i < 24 { 0.0 } else { x })),
    (EVERY, "faint", "f32", &[40, 12], "epsilon=3e-3", |it| it.compute("input", |_, x| x * 1e-3)),
    (EVERY, "squares-overflow-f16", "f16", &[40, 12], "", |it| it.fill("input", Fill::Cycle(&[800.0, -800.0]))),
    ("layer_norm", "far-from-zero", "f32 f16", &[3, 1000], "", |it| it.compute("input", |_, x| 1000.0 + x)),
    ("layer_norm", "far-from-zero-long", "f32", &[1, 100_003], "", |it| it.compute("input", |_, x| 1000.0 + x)),
    ("layer_norm", "outlier-first", "f32", &[3, 1000], "", |it| it.compute("input", |i, x| if i % 1000 == 0 { 3e4 } else { x })),

    ("rms_norm layer_norm", "width-1", "f16", &[5, 1], "weight bias", Ok),
    ("l2_norm", "width-33", "f16", &[3, 33], EXTRAS, Ok),
    ("rms_norm", "width-4096", ALL, &[3, 4096], "weight", Ok),
    ("layer_norm", "width-4096", "f32 bf16", &[3, 4096], EXTRAS, Ok),
    ("rms_norm", "width-100003", "f16", &[2, 100_003], "residual weight", Ok),
    ("rms_norm", "many-short-rows", "f16", &[70_001, 4], "", Ok),
    ("layer_norm", "one-axis", "f32", &[257], "bias", Ok),
    ("rms_norm", "rank-8", "f32", &[2, 3, 2, 2, 3, 2, 2, 5], "weight", |it| it.transpose("input", 0, 6)?.transpose("output", 1, 3)),
    ("rms_norm", "no-rows", "f32", &[0, 8], "weight", Ok),
    ("layer_norm", "no-width", "f32", &[3, 0], EXTRAS, Ok),

    ("layer_norm", "f32-parameters", "f16 bf16", &[3, 256], "weight bias", |it| it.dtype("weight bias", F32)),
    ("layer_norm", "offset-1", "f32 f16", &[3, 64], EXTRAS, |it| it.offset(ALL, 1)),
    ("rms_norm", "transposed", "f32", &[24, 24], "weight", |it| it.transpose("input", 0, 1)?.flip("weight", 0)),
    ("rms_norm", "spread-outputs", "bf16", &[5, 21], "residual", |it| it.broadcast("residual", 0)?.spread("output", 3)?.flip("sum", 1)),
    ("rms_norm", "in-place", "f32 f16", &[5, 256], "residual weight", |it| it.alias("input output")?.alias("residual sum")),
    ("layer_norm", "in-place-long", "bf16", &[2, 50_001], "residual", |it| it.alias("input sum")?.alias("residual output")),
    ("layer_norm", "overlap-shifted", "f32", &[50, 64], "", |it| it.share(&[("input", 0), ("output", 64)])),
    ("layer_norm", "one-buffer-odd", "f16", &[3, 5], EXTRAS, |it| it.end_to_end("input output residual sum weight bias")),

    ("rms_norm", "large", "f32", &[521, 512], "weight", Ok),
    ("layer_norm", "large-odd", "f16", &[1030, 513], EXTRAS, Ok),
];

fn input(_: &Op, name: &str, first: &Desc) -> Result<Operand> {
    match name {
        "weight" | "bias" => Operand::contiguous(first.dtype(), &[len(first, -1)]),
        _ => Ok(Operand::new(*first)),
    }
}

/// Two things may cancel: the bias with what it is added to, and a layer norm's row with its mean.
fn allowance(op: &Op, inputs: &[Array], output: &Array) -> Result<Allowance> {
    let width = len(output.desc(), -1);
    let named = |name| op.inputs().iter().position(|&it| it == name).map(|at| inputs[at].to_f64());
    let weight = named("weight").unwrap_or_else(|| vec![1.0; width]);
    let bias = named("bias").unwrap_or_else(|| vec![0.0; width]);
    let mut rows = inputs[0].to_f64();
    rows.iter_mut().zip(named("residual").unwrap_or_default()).for_each(|(x, more)| *x += more);

    let slack = rows.chunks(width).flat_map(|row| {
        let offset = match op {
            Op::Norm(norm) if norm.kind == NormKind::Layer => {
                size_in_deviations(row, norm.epsilon())
            }
            _ => 0.0,
        };
        let terms = weight.iter().zip(&bias);
        terms.map(move |(weight, bias)| FEW_ROUNDINGS * (offset * weight.abs() + bias.abs()))
    });
    Ok(Allowance::Rows(slack.collect()))
}

/// The mean magnitude of a row, over what a layer norm divides it by.
fn size_in_deviations(row: &[f64], epsilon: f32) -> f64 {
    let mean_of =
        |term: &dyn Fn(f64) -> f64| row.iter().map(|&x| term(x)).sum::<f64>() / row.len() as f64;
    let mean = mean_of(&|x| x);
    mean_of(&f64::abs) / (mean_of(&|x| (x - mean).powi(2)) + f64::from(epsilon)).sqrt()
}
