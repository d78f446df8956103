use lanefold_core::Result;
use lanefold_core::op::{Distribution, Random};
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{LaunchBuilder, Operand, Planner, follow_memory};
use crate::rows::{Lanes, Words, widest_word};

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Draw {
    normal: bool,
    /// Bits in the uniform fraction.
    precision: u32,
    lanes: Lanes,
}

impl Spec for Draw {
    const TEMPLATE: &str = "random/random";
}

pub(crate) fn plan(
    planner: &mut Planner<'_>,
    op: &Random,
    mut operands: Vec<Operand>,
) -> Result<()> {
    let (normal, precision) = match op.distribution {
        Distribution::Uniform => (false, op.dtype.precision()),
        Distribution::Normal => (true, f32::MANTISSA_DIGITS),
        _ => return Err(planner.unsupported("there is no GPU kernel for it")),
    };
    planner.countable("elements", operands[0].len())?;
    let word = widest_word(&operands[0]);
    operands.push(Operand::counter("index", &op.shape, |_| true));
    Words::new(follow_memory(operands)).plan(planner, word, &[], |launch, lanes| {
        pass_seed(launch, op.seed);
        Draw { normal, precision, lanes }
    })
}

/// For `random/threefry`.
pub(crate) fn pass_seed(launch: &mut LaunchBuilder, seed: u64) {
    launch.param("seed_low", seed as u32);
    launch.param("seed_high", (seed >> 32) as u32);
}
