//! Lanefold's reference back end: plain loops, with sums in f64.
//!
//! It is the oracle that GPU kernels are tested against, so it is written to be read, not to be fast.

mod attention;
mod backend;
mod causal;
mod conv;
mod engram;
mod experts;
mod hash;
mod index;
mod join;
mod lines;
mod map;
mod matmul;
mod norm;
mod quant;
mod random;
mod reduce;
mod rope;
mod sample;
mod search;
mod sequence;
mod softmax;
mod sort;

pub use backend::Cpu;
// For the conformance suite, which works out from the steps how far rounding can move a result.
#[doc(hidden)]
pub use {
    attention::{Term, trace_attention},
    engram::{GateRow, LEAST_D, gate_rows},
    map::trace_map,
    matmul::left_factor,
};

use lanefold_core::{Array, Error, Op, Result};

/// Computes `op` on host arrays.
pub fn evaluate(op: &Op, inputs: &[Array]) -> Result<Vec<Array>> {
    let outputs = op.infer(&inputs.iter().map(|input| *input.desc()).collect::<Vec<_>>())?;
    let output = &outputs[0];
    if outputs.iter().all(|output| output.layout().is_empty()) {
        return outputs
            .iter()
            .map(|empty| Array::new(empty.dtype(), empty.shape(), Vec::new()))
            .collect();
    }
    let result = match op {
        Op::Map(map) => trace_map(map, inputs, output, |_| {}),
        Op::Reduce(reduce) => reduce::reduce(reduce, &inputs[0], output),
        Op::Cumsum(cumsum) => reduce::cumsum(cumsum, &inputs[0], output),
        Op::Gather(gather) => index::gather(gather, inputs, output),
        Op::Scatter(scatter) => index::scatter(scatter, inputs),
        Op::Concat(concat) => join::concat(concat, inputs, output),
        Op::Pad(pad) => join::pad(pad, &inputs[0], output),
        Op::Sort(sort) => return sort::sort(sort, &inputs[0]),
        Op::Random(random) => random::random(random),
        Op::Sample(sample) => sample::sample(sample, inputs, output),
        Op::Norm(norm) => return norm::norm(norm, inputs),
        Op::Softmax(softmax) => softmax::softmax(softmax, inputs),
        Op::Rope(rope) => rope::rope(rope, inputs),
        Op::RopeAppend(append) => return rope::append(append, inputs, &outputs),
        Op::SequencePool(pool) => sequence::pool(pool, inputs, output),
        Op::Ragged(ragged) => sequence::ragged(ragged, inputs, output),
        Op::Matmul(matmul) => matmul::matmul(matmul, inputs, output),
        Op::Dequantize(dequantize) => quant::dequantize(dequantize, inputs, output),
        Op::Attention(attention) => trace_attention(attention, inputs, output, |_, _| {}),
        Op::ExpertMatmul(matmul) => experts::matmul(matmul, inputs, output),
        Op::Accumulate(_) => experts::accumulate(inputs),
        Op::PolarScan(_) => search::polar_scan(inputs, output),
        Op::EngramGate(gate) => return engram::gate(gate, inputs),
        Op::EngramGateBackward(backward) => return engram::backward(backward, inputs),
        Op::NgramHash(hash) => return hash::hash(hash, inputs, &outputs),
        Op::CausalConv(conv) => return causal::conv(conv, inputs, &outputs),
        Op::Conv(conv) => conv::conv(conv, inputs, output),
        Op::Pooling(pooling) => conv::pool(pooling, &inputs[0], output),
        Op::Resize(resize) => conv::resize(resize, &inputs[0], output),
        _ => Err(unknown(op)),
    };
    Ok(vec![result?])
}

fn unknown(op: &Op) -> Error {
    Error::unsupported(op.name(), "the CPU back end does not know it")
}
