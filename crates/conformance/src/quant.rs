use lanefold_core::DType::{self, I32, I64, U8};
use lanefold_core::{Desc, Op, Quant, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, len, ops};

const DQ: &str = "dequantize";

pub(crate) const FAMILY: Family = Family {
    name: "quant",
    ops: &[ops(DQ, DType::FLOATS)
        .attributes("format dtype=f32")
        .optional_inputs("index")
        .plainest(|values| format!("format=q8_0 dtype={}", values.dtype()))],
    input,
    allowance: |_, _, _| Ok(Allowance::Equal),
    cases: CASES,
};

/// A shape counts values, not bytes.
#[rustfmt::skip]
const CASES: &[Row] = &[
    (DQ, "q8_0", "f32", &[5, 96], "format=q8_0", Ok),
    (DQ, "q4_0", "f32", &[5, 96], "format=q4_0", |it| it.offset("input", 1)),
    (DQ, "q5_0", "f32", &[5, 96], "format=q5_0", Ok),
    (DQ, "q4_k", "f32", &[2, 3, 768], "format=q4_k", Ok),
    (DQ, "q6_k", "f32 f16", &[5, 768], "format=q6_k", |it| it.offset("input", 3)),
    (DQ, "mxfp4-every-scale", "f32", &[256, 32], "format=mxfp4", every_scale),
    (DQ, "mxfp8-every-code", ALL, &[2, 256], "format=mxfp8", |it| it.fill("input", Fill::Integers(|i| i))),
    (DQ, "mxfp8-every-scale", "f32", &[256, 32], "format=mxfp8", |it| it.fill("input", Fill::Integers(|i| 0x40 + i % 32))?.fill("scales", Fill::Integers(|i| i))),
    (DQ, "views", "bf16", &[5, 96], "format=mxfp4", |it| it.flip("input", 0)?.transpose("scales", 0, 1)?.spread(ALL, 3)),
    (DQ, "no-rows", "f32", &[0, 32], "", Ok),
    (DQ, "embedding", "f16", &[50, 256], "format=q4_k index", |it| it.dtype("index", I64)?.shape("index", &[3, 7])),
    (DQ, "rank-0-index", "bf16", &[9, 96], "format=mxfp4 index", |it| it.dtype("index", U8)?.shape("index", &[])),
    (DQ, "large-output", "f32", &[260, 1056], "format=q4_0", Ok),
    (DQ, "large-table", "f32", &[11_000, 96], "index", |it| it.shape("index", &[300])),
];

/// The two least scales meet no code whose product would be subnormal.
fn every_scale(dequantize: Draft) -> Result<Draft> {
    let codes = Fill::Integers(|i| (i * 37) | if i < 32 { 0x44 >> (i / 16) } else { 0 });
    dequantize.fill("input", codes)?.fill("scales", Fill::Integers(|i| i))
}

fn input(op: &Op, name: &str, first: &Desc) -> Result<Operand> {
    match op {
        Op::Dequantize(op) if name != "index" => {
            stored(op.format, name, &stored_shape(op.format, name, first.shape()))
        }
        _ => Ok(Operand::contiguous(I32, &[len(first, 0)])?.holding(Fill::Below(len(first, 0)))),
    }
}

/// That of the blocks of some `values`, or of their scales if the operand is called so.
pub(crate) fn stored_shape(format: Quant, name: &str, values: &[usize]) -> Vec<usize> {
    let (width, rows) = values.split_last().map_or((1, &[][..]), |it| (*it.0, it.1));
    let per_block = if name == "scales" { 1 } else { format.block_bytes() };
    [rows, &[width.div_ceil(format.block_len()) * per_block]].concat()
}

/// Valid blocks or scales, in a [`stored_shape`].
pub(crate) fn stored(format: Quant, name: &str, shape: &[usize]) -> Result<Operand> {
    let fill = match (name, format) {
        ("scales", Quant::Mxfp8) => Fill::Formula(|_, x| 120.0 + x),
        ("scales", _) => Fill::Formula(|_, x| 126.0 + x),
        _ => Fill::Blocks(format),
    };
    Ok(Operand::contiguous(U8, shape)?.holding(fill))
}
