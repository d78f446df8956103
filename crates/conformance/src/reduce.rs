use lanefold_core::{Array, DType, Desc, Op, Result};

use crate::Operand;
use crate::allowance::{Allowance, ROUNDING};
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, ops};

const AXES: &str = "axes keepdim=false";

pub(crate) const FAMILY: Family = Family {
    name: "reduce",
    ops: &[
        ops("sum prod min max argmin argmax", DType::ALL).attributes(AXES),
        ops("mean", DType::FLOATS).attributes(AXES),
        ops("cumsum", DType::ALL).attributes("axis=-1"),
    ],
    input,
    allowance,
    cases: CASES,
};

#[rustfmt::skip]
const CASES: &[Row] = &[
    ("sum", "routes-rows-4", "f32", &[67, 4], "axes=-1", Ok),
    ("sum", "routes-rows-7", "f32", &[67, 7], "axes=-1", Ok),
    ("sum", "routes-rows-264", "f16 i64", &[3, 264], "axes=-1", Ok),
    ("argmax", "routes-rows-130", "f32", &[7, 130], "axes=-1", small),
    ("sum", "routes-leading", "f32 bf16", &[130, 24], "axes=0", Ok),
    ("argmin", "routes-leading", "f16", &[130, 7], "axes=0", small),
    ("sum", "routes-tall", "f16", &[1100, 136], "axes=0", Ok),
    ("argmax", "routes-tall", "i64", &[1100, 6], "axes=0", small),
    ("cumsum", "routes-rows-264", "f16 u8", &[3, 264], "", Ok),
    ("cumsum", "routes-rows-257", "f32", &[3, 257], "", Ok),

    ("sum mean prod min max argmin argmax", "edges", ALL, &[201, 9], "axes=1", spiked),
    ("cumsum", "edges", ALL, &[201, 9], "", spiked),
    ("sum max argmax", "edges-leading", "f32", &[9, 201], "axes=0", spiked),
    ("max argmax", "all-least", "f32", &[3, 33], "axes=1", |it| it.fill("input", Fill::Cycle(&[f64::NEG_INFINITY]))),
    ("max argmax", "all-least", "i32 i64", &[3, 33], "axes=1", |it| it.fill("input", Fill::Cycle(&[-1e30]))),
    ("min argmin", "all-greatest", "f32 u32", &[3, 33], "axes=1", |it| it.fill("input", Fill::Cycle(&[f64::INFINITY]))),
    ("min", "huge", "f32", &[2], "", |it| it.fill("input", Fill::Cycle(&[2e30, 1e30]))),
    ("max argmin", "late-nans", "f32", &[100_003], "", |it| it.compute("input", |i, x| if i % 30_011 == 30_010 { f64::NAN } else { x })),
    ("argmax", "low-word-decides", "i64", &[5, 333], "axes=1", |it| it.fill("input", Fill::Integers(|i| (-7 << 32) + i * 0x9e37_79b9 % (1 << 32)))),
    ("sum cumsum", "ones", "f16 bf16", &[4096], "", ones),
    ("mean", "sum-overflows-f16", "f16", &[2, 300], "axes=1", |it| it.compute("input", |_, x| 1000.0 + x)),

    ("sum", "rows-1", "f16", &[5, 1], "axes=1", Ok),
    ("sum", "rows-33", "f32", &[3, 33], "axes=1", Ok),
    ("mean", "rows-4096", "f32 bf16", &[3, 4096], "axes=1 keepdim=true", Ok),
    ("sum", "rows-100003", "f32 u8", &[2, 100_003], "axes=1", small),
    ("mean prod argmax", "rows-100003", "f16", &[2, 100_003], "axes=1", Ok),
    ("prod", "rows-1000", "f32 i64", &[3, 1000], "axes=1", Ok),
    ("sum", "many-short-rows", "f16", &[70_000, 4], "axes=1", Ok),
    ("max", "many-short-rows", "u8", &[70_001, 3], "axes=1", Ok),
    ("sum argmax", "long-leading", "f16", &[100_003, 3], "axes=0", small),
    ("mean min", "wide-leading", "bf16", &[5, 4100], "axes=0", Ok),
    ("max", "wide-leading", "u8", &[5, 1001], "axes=0", Ok),
    ("sum argmin", "middle", "f32", &[3, 37, 20], "axes=1 keepdim=true", Ok),
    ("mean argmax", "apart", "f32", &[4, 5, 6, 7], "axes=0,2", small),
    ("sum argmin", "outer", "i32", &[6, 5, 33], "axes=-1,0", small),
    ("sum argmax", "everything-transposed", "f32", &[33, 65], "", |it| small(it)?.transpose("input", 0, 1)),
    ("sum", "no-axes", "i32", &[3, 5], "axes=", Ok),
    ("sum argmax", "rank-0", "f32", &[], "", Ok),
    ("sum argmax", "rank-8", "f16", &[2, 3, 2, 2, 3, 2, 2, 3], "axes=1,3,5,7", |it| it.transpose("input", 0, 6)),
    ("sum mean prod", "of-nothing", "f32", &[3, 0], "axes=1", Ok),
    ("prod", "of-nothing", "u8", &[0], "", Ok),
    ("max", "empty", "f32", &[0, 3], "axes=1", Ok),
    ("cumsum", "empty", "f32", &[3, 0], "", Ok),

    ("sum", "offset-1", "f16", &[5, 64], "axes=1", |it| it.offset(ALL, 1)),
    ("max", "spread-output", "bf16 bool", &[9, 3], "axes=1", |it| it.spread("output", 3)?.offset("output", 1)),
    ("argmax", "flipped", "f32", &[5, 40], "axes=1", |it| small(it)?.flip("input", 1)?.flip("output", 0)),
    ("sum", "broadcast", "f32", &[300, 40], "axes=0", |it| it.broadcast("input", 0)),
    ("sum", "overlap", "f32", &[300, 40], "axes=1", |it| it.alias(ALL)),
    ("min", "one-buffer-odd", "u8", &[5, 7], "axes=0", |it| it.end_to_end("output input")),

    ("sum", "large-ones", "f32", &[600_000], "", ones),
    ("argmax mean", "large-everything", "f32", &[270_001], "", Ok),
    ("sum", "large-rows", "f32", &[521, 515], "axes=1", Ok),
    ("sum argmin", "large-leading", "f32", &[521, 515], "axes=0", Ok),
    ("max", "large-output", "i64", &[2, 140_001], "axes=0", Ok),

    ("cumsum", "rows-1", "f32", &[5, 1], "", Ok),
    ("cumsum", "rows-100003", "f32 i32", &[2, 100_003], "", small),
    ("cumsum", "many-short-rows", "f16", &[70_001, 3], "", Ok),
    ("cumsum", "leading", "f32 i64", &[130, 21], "axis=0", Ok),
    ("cumsum", "long-leading", "bf16", &[100_003, 3], "axis=0", small),
    ("cumsum", "middle", "f16", &[3, 37, 5], "axis=1", Ok),
    ("cumsum", "rank-8", "f32", &[2, 3, 2, 2, 3, 2, 2, 3], "axis=4", |it| it.transpose("input", 0, 7)),
    ("cumsum", "flipped-and-spread", "bf16", &[5, 70], "", |it| it.flip("input", 1)?.spread("output", 3)),
    ("cumsum", "in-place", "f32", &[3, 5000], "", |it| it.alias(ALL)),
    ("cumsum", "overlap-shifted", "f16", &[5000], "", |it| it.share(&[("input", 0), ("output", 1)])),
    ("cumsum", "large-row", "f32 u8", &[270_001], "", small),
    ("cumsum", "large-leading", "f32", &[521, 515], "axis=0", Ok),
];

fn small(reduce: Draft) -> Result<Draft> {
    reduce.fill("input", Fill::Small)
}

fn spiked(reduce: Draft) -> Result<Draft> {
    reduce.fill("input", Fill::Spiked)
}

fn ones(reduce: Draft) -> Result<Draft> {
    reduce.fill("input", Fill::Cycle(&[1.0]))
}

fn input(op: &Op, _: &str, first: &Desc) -> Result<Operand> {
    Ok(Operand::new(*first).holding(if op.name() == "prod" { Fill::Factors } else { Fill::Random }))
}

fn allowance(op: &Op, inputs: &[Array], output: &Array) -> Result<Allowance> {
    match op.name() {
        "min" | "max" => Ok(Allowance::Equal),
        "prod" => {
            // Each factor rounds once, by half a unit at most, whatever the order.
            let factors = inputs[0].values().len() / output.values().len();
            let share = factors as f64 * ROUNDING / 2.0;
            Ok(Allowance::Elements(output.values().map(|it| share * it.to_f64().abs()).collect()))
        }
        _ => Allowance::for_sums(op, inputs),
    }
}
