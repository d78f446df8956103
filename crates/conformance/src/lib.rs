//! The cases that any Lanefold [`Backend`](lanefold_core::Backend) must pass, a third party's too.
//!
//! Each case lays its operands out in buffers that are otherwise full of NaN, runs one op, and checks the
//! outputs against the CPU reference and every other byte against what it held before.
//!
//! ```
//! use lanefold_conformance::{Outcome, cases};
//!
//! let backend = lanefold_cpu::Cpu::new();
//! for case in cases()?.iter().filter(|case| case.name().contains("in-place")) {
//!     let outcome = pollster::block_on(case.prepare()?.run(&backend));
//!     assert!(matches!(outcome, Outcome::Passed(_)), "{}: {outcome}", case.name());
//! }
//! # Ok::<(), lanefold_core::Error>(())
//! ```

mod case;
mod engram;
mod expected;
mod random;
mod trial;

pub use case::{Case, Operand};
pub use expected::{Expected, Mismatch};
pub use random::normal;
pub use trial::{Outcome, Trial};

use lanefold_core::{DType, Error, Op, Result};

/// The whole suite. Names have the form `op/what/dtype`.
pub fn cases() -> Result<Vec<Case>> {
    engram::cases()
}

/// The plainest call of `op` whose first input has this shape and dtype: contiguous, on random data.
pub fn example(op: &Op, shape: &[usize], dtype: DType) -> Result<Case> {
    let inputs = match op {
        Op::EngramGate(_) => engram::gate_inputs(shape, dtype)?,
        _ => return Err(Error::unsupported(op.name(), "the suite has no example of it")),
    };
    let outputs = op.infer(&inputs)?;
    let operands = |descs: Vec<_>| descs.into_iter().map(Operand::new).collect();
    let shape: Vec<_> = shape.iter().map(usize::to_string).collect();
    let name = format!("{}/{}/{dtype}", op.name(), shape.join("x"));
    Case::new(name, op.clone(), operands(inputs), operands(outputs))
}
