//! Benchmarks of the ops of an Engram layer.

use anyhow::{Result, ensure};
use lanefold::op::{CausalConv, EngramGate, EngramGateBackward, GateZero, NgramHash};
use lanefold::{DType, Op};

use super::data::Data;
use super::shape::Shape;
use super::workload::{Check, Input, Workload};

pub(super) const OPS: &[&str] =
    &["engram_gate", "engram_gate_backward", "causal_conv", "ngram_hash"];

const STREAMS: usize = 4;

/// The paper's conv has this many.
const TAPS: usize = 4;

/// DeepSeek-V4.1's longest n-gram, its heads for each, and about its vocabulary and the rows of a head.
const NGRAMS: usize = 4;
const HEADS: usize = 8;
const VOCABULARY: usize = 129_280;
const HEAD_ROWS: i64 = 16_000_057;

/// Every benchmark, with this many times fewer tokens.
pub(super) fn all(shrink: usize) -> Result<Vec<Workload>> {
    let named = |what: &str, tokens: usize, rest: String| {
        format!("{what}/1x{}{rest}", tokens.div_ceil(shrink)).parse::<Shape>()?.workload()
    };
    let gate =
        |tokens, width, dtype| named("engram_gate", tokens, format!("x{STREAMS}x{width}/{dtype}"));
    let mut workloads = Vec::new();
    for width in [4096, 5120] {
        workloads.extend(DType::FLOATS.iter().map(|&dtype| gate(4096, width, dtype)));
    }
    // A gigabyte of traffic at each width. The odd one takes scalar words and atomic stores.
    for width in [64, 256, 1024, 2560, 7168, 4095] {
        for &dtype in DType::FLOATS {
            let tokens = 1_000_000_000_usize.div_ceil((3 * STREAMS + 1) * width * dtype.size());
            workloads.push(gate(tokens, width, dtype));
        }
    }
    workloads.push(gate(1, 64, DType::F16).map(Workload::timed_on_host));
    let layer = [
        ("engram_gate", "x4x5120/bf16/residual"),
        ("engram_gate", "x4x5120/bf16/residual/normed"),
        ("engram_gate_backward", "x4x5120/bf16"),
        ("engram_gate_backward", "x4x5120/bf16/residual"),
        ("causal_conv", "x20480/bf16/dilation=3/activation=silu"),
        ("ngram_hash", "/i64"),
    ];
    workloads.extend(layer.map(|(what, rest)| named(what, 8192, rest.into())));
    workloads.into_iter().collect()
}

pub(super) fn workload(shape: &Shape) -> Result<Workload> {
    match shape.what.as_str() {
        "causal_conv" => conv(shape),
        "ngram_hash" => hash(shape),
        what => gate(shape, what == "engram_gate_backward"),
    }
}

fn gate(shape: &Shape, backward: bool) -> Result<Workload> {
    shape.allow(if backward { &["residual"] } else { &["residual", "normed"] })?;
    let sizes @ [batch, tokens, streams, width] =
        shape.sizes(["batch", "tokens", "streams", "width"])?;
    let mut gate = EngramGate::new();
    if shape.option("residual").is_some() {
        gate = gate.with_residual().with_zero(GateZero::Copysign);
    }
    gate.normed = shape.option("normed").is_some();
    let (op, check) = match backward {
        // The scales' gradients depend on every token.
        true => (EngramGateBackward::new(gate).into(), Check::FirstSlices { axis: 1, outputs: 3 }),
        false => (Op::from(gate), Check::Slices(1)),
    };
    let input = |name: &&str| match *name {
        "key" | "query" | "d_output" => {
            Input::normal(shape.dtype, &sizes).map(|it| it.sliced_along(1))
        }
        "value" => Input::normal(shape.dtype, &[batch, tokens, width]).map(|it| it.sliced_along(1)),
        _ => Input::normal(shape.dtype, &[streams, width]),
    };
    let inputs = op.inputs().iter().map(input).collect::<Result<Vec<_>, _>>()?;
    Ok(Workload::new(&shape.what, op, &inputs, check)?)
}

fn conv(shape: &Shape) -> Result<Workload> {
    shape.allow(&["dilation=", "activation="])?;
    let sizes @ [batch, _, channels] = shape.sizes(["batch", "tokens", "channels"])?;
    let mut conv = CausalConv::new().with_dilation(shape.count("dilation")?.unwrap_or(1));
    let activation = shape.option("activation");
    ensure!(activation.is_none_or(|it| it == "silu"), "the only activation is `silu`");
    (conv.silu, conv.past_state) = (activation.is_some(), true);
    let inputs = [
        Input::normal(shape.dtype, &sizes)?.sliced_along(2),
        Input::normal(shape.dtype, &[channels, 1, TAPS])?.sliced_along(0),
        Input::normal(shape.dtype, &[batch, (TAPS - 1) * conv.dilation, channels])?.sliced_along(2),
    ];
    Ok(Workload::new("causal_conv", conv.into(), &inputs, Check::Slices(2))?)
}

fn hash(shape: &Shape) -> Result<Workload> {
    shape.allow(&[])?;
    let listed =
        |values: Vec<i64>| Input::new(Data::Listed(values.clone()), shape.dtype, &[values.len()]);
    let inputs = [
        Input::new(Data::Below(VOCABULARY), shape.dtype, &shape.sizes(["batch", "tokens"])?)?,
        listed((1..=NGRAMS as i64).map(|it| (it * 0x0fed_cba9_8765) | 1).collect())?,
        listed((HEAD_ROWS..).step_by(2).take((NGRAMS - 1) * HEADS).collect())?,
    ];
    Ok(Workload::new("ngram_hash", NgramHash::new(NGRAMS, HEADS).into(), &inputs, Check::Whole)?)
}
