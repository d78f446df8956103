use lanefold_core::DType::{self, F16, F32};
use lanefold_core::op::{PoolingKind, ResizeKind};
use lanefold_core::{Array, Desc, Layout, Op, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::matmul::slack;
use crate::table::{Family, Row, len, ops};

const CONV: &str = "conv";
const TRANSPOSE: &str = "conv_transpose";
const BOTH: &str = "conv conv_transpose";
const POOLS: &str = "max_pool avg_pool";
const RESIZES: &str = "resize_nearest resize_bilinear";

pub(crate) const FAMILY: Family = Family {
    name: "conv",
    ops: &[
        ops(CONV, DType::FLOATS)
            .attributes("stride=1 dilation=1 padding=0 padding_after groups=1 precision activation=none")
            .optional_inputs("bias residual"),
        ops(TRANSPOSE, DType::FLOATS)
            .attributes("stride=1 dilation=1 padding=0 padding_after output_padding=0 groups=1 precision activation=none")
            .optional_inputs("bias residual"),
        ops("max_pool", DType::FLOATS)
            .attributes("size stride=1 dilation=1 padding=0 padding_after ceil=false")
            .plainest(|_| "size=1".into()),
        ops("avg_pool", DType::FLOATS)
            .attributes("size stride=1 dilation=1 padding=0 padding_after ceil=false count_padding=true")
            .plainest(|_| "size=1".into()),
        ops("resize_nearest", DType::ALL).attributes("size").plainest(|_| "size=3".into()),
        ops("resize_bilinear", DType::FLOATS)
            .attributes("size align_corners=false")
            .plainest(|_| "size=3".into()),
    ],
    input,
    allowance,
    cases: CASES,
};

const UNEVEN: &str = "stride=2,3 dilation=2,1 padding=3,0 padding_after=1,2";

#[rustfmt::skip]
const CASES: &[Row] = &[
    (CONV, "routes-3x3", "f32 f16", &[2, 7, 9, 16], "padding=1 bias activation=relu", |it| filters(it, &[24, 3, 3])),
    (CONV, "routes-depthwise", "f16", &[2, 6, 7, 16], "groups=16 padding=1 bias", Ok),
    (BOTH, "uneven", ALL, &[2, 8, 7, 8], UNEVEN, |it| filters(it, &[5, 3, 2])),
    (CONV, "stem", "f32 f16", &[2, 15, 14, 3], "stride=2 padding=3 bias", |it| filters(it, &[16, 7, 7])),
    (CONV, "pointwise", "f16", &[2, 5, 6, 40], "bias residual", |it| filters(it, &[48, 1, 1])),
    (CONV, "pointwise-strided", "f32", &[2, 5, 6, 8], "stride=2", |it| filters(it, &[12, 1, 1])),
    (BOTH, "1d", "f16", &[3, 50, 12], "stride=2 padding=2 bias", |it| filters(it, &[9, 5])),
    (BOTH, "groups", "f32", &[2, 5, 5, 12], "groups=3 padding=1 bias residual", |it| filters(it, &[18, 3, 3])),
    (CONV, "groups-of-odd-channels", "f16", &[1, 5, 5, 6], "groups=2", |it| filters(it, &[4, 2, 2])),
    (BOTH, "depthwise", ALL, &[2, 7, 6, 8], "groups=8 stride=2 padding=1 bias residual activation=silu", Ok),
    (CONV, "depthwise-multiplied", "f32", &[2, 9, 5], "groups=5 dilation=2 bias", |it| filters(it, &[15, 3])),
    (CONV, "one-channel", "f32", &[2, 9, 9, 1], "bias", |it| filters(it, &[20, 3, 3])),
    (CONV, "one-pixel-out", "f32", &[1, 3, 3, 128], "", |it| filters(it, &[10, 3, 3])),
    (CONV, "f16-weights", "f32", &[1, 6, 6, 8], "", |it| it.dtype("weight", F16)),
    (CONV, "all-padding", "f32", &[1, 2, 2, 4], "padding=5 bias", Ok),
    (TRANSPOSE, "output-padding", "f32", &[1, 3, 4, 4], "stride=3,2 output_padding=2,1 padding=1", Ok),
    (BOTH, "channels-first", "f32", &[2, 6, 5, 8], "padding=1 bias residual", |it| it.transpose("input weight residual output", 1, 3)),
    (CONV, "depthwise-channels-first", "f16", &[2, 6, 5, 8], "groups=8 padding=1", |it| it.transpose("input output", 1, 3)),
    (CONV, "views", "f16", &[2, 6, 5, 8], "padding=1 bias", |it| it.dtype("bias", F32)?.flip("input weight output", 2)?.offset(ALL, 1)),
    (CONV, "in-place", "f32", &[2, 6, 5, 8], "padding=1 residual", |it| it.alias("input residual output")),
    (CONV, "special", "f32", &[1, 9, 9, 1], "padding=1", |it| it.fill("input", Fill::Spiked)),
    (BOTH, "no-images", "f32", &[0, 4, 4, 4], "", Ok),
    (CONV, "no-channels", "f32", &[2, 4, 4, 0], "bias", |it| filters(it, &[3, 3, 3])),
    (CONV, "large-batch", "f32", &[5, 80, 80, 12], "stride=8 padding=1 bias", |it| filters(it, &[4, 3, 3])),
    (CONV, "large-image", "f32", &[1, 280, 260, 4], "stride=7 padding=2 dilation=2 residual", Ok),
    (CONV, "large-1d", "f32", &[1, 70_001, 4], "stride=37 padding=2 groups=4", Ok),
    (TRANSPOSE, "large", "f32", &[1, 72, 64, 64], "stride=2,1 padding=1,0", |it| filters(it, &[1, 3, 1])),

    (POOLS, "3x3", ALL, &[2, 9, 8, 16], "size=3 stride=2 padding=1", Ok),
    (POOLS, "uneven", "f32", &[2, 8, 7, 5], "size=3,2 stride=2,3 dilation=2,1 padding=2,0 padding_after=1,1 ceil=true", Ok),
    ("avg_pool", "inside", "f16", &[1, 6, 6, 8], "size=3 stride=2 padding=1 ceil=true count_padding=false", Ok),
    (POOLS, "1d", "f16", &[2, 30, 1], "size=4 stride=3", Ok),
    (POOLS, "whole-image", "f32", &[2, 20, 20, 4], "size=20", Ok),
    ("avg_pool", "long", "f32", &[1, 16_384, 4], "size=16384", |it| it.compute("input", |_, _| 0.1)),
    (POOLS, "only-window-hangs-over", "f32", &[1, 2, 2, 4], "size=3 stride=2 ceil=true", Ok),
    (POOLS, "special", "f32", &[1, 9, 9, 4], "size=2 padding=3", |it| it.fill("input", Fill::Spiked)),
    (POOLS, "views", "bf16", &[2, 6, 5, 8], "size=2", |it| it.transpose("input", 1, 3)?.flip("output", 1)?.offset(ALL, 1)),
    (POOLS, "large", "f32", &[1, 280, 260, 4], "size=3 stride=5 padding=1", Ok),

    (RESIZES, "doubled", ALL, &[2, 3, 5, 8], "size=6,10", Ok),
    (RESIZES, "shrunk-and-stretched", "f32", &[2, 11, 4, 3], "size=4,9", Ok),
    ("resize_bilinear", "corners", "f32", &[1, 4, 5, 4], "size=7,1 align_corners=true", Ok),
    (RESIZES, "special", "f32", &[1, 5, 6, 4], "size=5,9", |it| it.fill("input", Fill::Spiked)),
    (RESIZES, "1d-coprime", "f32", &[1, 70_001, 1], "size=70003", Ok),
    (RESIZES, "views", "f16", &[2, 3, 5, 8], "size=4", |it| it.transpose("input", 1, 3)?.flip("output", 2)?.offset(ALL, 1)),
    (RESIZES, "to-nothing", "f32", &[1, 3, 5, 2], "size=0,2", Ok),
    (RESIZES, "large", "f32", &[1, 280, 260, 4], "size=45,77", Ok),
];

/// Gives the weight these outputs and taps, and the other inputs shapes to match.
fn filters(conv: Draft, leading: &[usize]) -> Result<Draft> {
    let (op, first) = (conv.op().clone(), *conv.first());
    op.inputs()[1..]
        .iter()
        .try_fold(conv, |conv, name| conv.shape(name, &shape_of(&op, name, &first, leading)))
}

/// `leading` is the weight's shape but for its channels.
fn shape_of(op: &Op, name: &str, input: &Desc, leading: &[usize]) -> Vec<usize> {
    let Op::Conv(conv) = op else { return input.shape().into() };
    let weight = [leading, &[len(input, -1) / conv.groups.max(1)]].concat();
    match name {
        "input" => input.shape().into(),
        "weight" => weight,
        "bias" => vec![leading[0]],
        _ => {
            let weight = Layout::contiguous(&weight).map(|it| Desc::new(input.dtype(), it));
            let output = weight.and_then(|weight| Op::from(conv.plain()).infer(&[*input, weight]));
            output.map_or_else(|_| Vec::new(), |output| output[0].shape().into())
        }
    }
}

/// The plainest weight keeps the number of channels, and has up to three taps a side.
fn input(op: &Op, name: &str, first: &Desc) -> Result<Operand> {
    let sides = (1..first.shape().len().saturating_sub(1)).map(|axis| first.shape()[axis].min(3));
    let leading = Vec::from_iter([len(first, -1).min(256)].into_iter().chain(sides));
    Operand::contiguous(first.dtype(), &shape_of(op, name, first, &leading))
}

fn allowance(op: &Op, inputs: &[Array], _: &Array) -> Result<Allowance> {
    match op {
        Op::Conv(conv) => {
            let precision = conv.precision(inputs[0].dtype(), inputs[1].dtype());
            let (plain, factors) = (conv.plain().into(), [&inputs[0], &inputs[1]]);
            slack::of_product(&plain, factors, precision, conv.epilogue(), &inputs[2..])
                .map(Allowance::Elements)
        }
        Op::Pooling(pooling) if pooling.kind == PoolingKind::Max => Ok(Allowance::Equal),
        Op::Resize(resize) if resize.kind == ResizeKind::Nearest => Ok(Allowance::Identical),
        _ => Allowance::for_sums(op, inputs),
    }
}
