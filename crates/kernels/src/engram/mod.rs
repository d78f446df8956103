//! The Engram gate, forwards and backwards.

mod backward;
mod gate;

pub(crate) use backward::plan_backward;
pub(crate) use gate::plan_gate;

use lanefold_core::op::{EngramGate, Expr, GateZero};
use lanefold_core::{DType, Result};
use serde::Serialize;

use crate::map::compute;
use crate::planner::{Operand, Planner};

/// For `engram/opening`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
struct Form {
    width: usize,
    residual: bool,
    copysign: bool,
    mask: bool,
}

impl Form {
    fn new(op: &EngramGate, width: usize) -> Self {
        Self {
            width,
            residual: op.residual,
            copysign: op.zero == GateZero::Copysign,
            mask: op.mask,
        }
    }
}

/// Stores the product of two floats, which is taken in f32.
fn multiply(planner: &mut Planner<'_>, factors: &[Operand], product: &Operand) -> Result<()> {
    let [a, b] = [0, 1].map(|index| Expr::input(index).cast(DType::F32));
    compute(planner, a * b, factors, product)
}
