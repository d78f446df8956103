//! Lanefold's reference back end: plain loops, with sums in f64.
//!
//! It is the oracle that GPU kernels are tested against, so it is written to be read, not to be fast.

mod backend;
mod engram;

pub use backend::Cpu;

use lanefold_core::{Array, Error, Op, Result};

/// Computes `op` on host arrays.
pub fn evaluate(op: &Op, inputs: &[Array]) -> Result<Vec<Array>> {
    op.infer(&inputs.iter().map(|input| *input.desc()).collect::<Vec<_>>())?;
    match op {
        Op::EngramGate(gate) => Ok(vec![engram::gate(gate, inputs)?]),
        _ => Err(Error::unsupported(op.name(), "the CPU back end does not know it")),
    }
}
