//! Running sums. A lane scans one chunk of a line, from the sum of the chunks before it.

use lanefold_core::Result;
use lanefold_core::op::Cumsum;
use serde::Serialize;

use super::pass::Pass;
use crate::kernel::Spec;
use crate::planner::{Operand, Planner, follow_memory, widened};
use crate::rows::{Lanes, Words, widest_word};

/// Short, since a lane's steps depend on each other. Along rows, it also keeps a lane to one cache line.
const CHUNK: usize = 32;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Scan {
    /// Register types.
    input: &'static str,
    total: &'static str,
    carried: bool,
    lanes: Lanes,
}

impl Spec for Scan {
    const TEMPLATE: &str = "reduce/scan";
}

pub(crate) fn plan_cumsum(
    planner: &mut Planner<'_>,
    op: &Cumsum,
    mut operands: Vec<Operand>,
) -> Result<()> {
    // The chunks' sums are taken first, and then a lane stores only what it has just read.
    planner.untangle(&mut operands, |_| true)?;
    scan(planner, &operands[0], operands[0].axis(op.axis), &operands[1])
}

fn scan(planner: &mut Planner<'_>, input: &Operand, axis: usize, output: &Operand) -> Result<()> {
    let (input, output) = (input.read_as("input"), output.written_as("output"));
    let in_reach =
        [&input, &output].map(|operand| planner.steps_in_window(operand, operand.axes[axis]));
    let (len, chunk) = (input.axes[axis].len, in_reach.into_iter().fold(CHUNK, usize::min));

    // Every chunk but the last has one after it, which needs its sum.
    let (summed, mut shape) = ((len - 1) / chunk, input.shape());
    shape[axis] = summed;
    let sums =
        (summed > 0).then(|| planner.partials(widened(output.dtype), &shape, axis)).transpose()?;
    if let Some(sums) = &sums {
        let terms = [input.clone().narrow(axis, 0, summed * chunk)];
        Pass::in_chunks(&terms, axis, chunk).launch(planner, &[sums.written_as("output")], None)?;
        scan(planner, sums, axis, sums)?;
    }

    // The first chunk, which has no carry, then the other whole ones, then the rest.
    let whole = (len / chunk).max(1);
    for (first, chunks, steps) in [
        (0, 1, chunk.min(len)),
        (1, whole - 1, chunk),
        (whole, 1, len.saturating_sub(whole * chunk)),
    ] {
        if chunks * steps == 0 {
            continue;
        }
        let cut = |operand: &Operand| {
            operand
                .clone()
                .narrow(axis, first * chunk, chunks * steps)
                .split(axis, steps)
                .index_along(axis + 1, &[])
        };
        let carry = sums
            .as_ref()
            .filter(|_| first > 0)
            .map(|sums| sums.read_as("carry").narrow(axis, first - 1, chunks));
        let carried = carry.is_some();
        let words = Words::new(follow_memory(
            [cut(&output), cut(&input)].into_iter().chain(carry).collect(),
        ));
        words.visiting(steps).plan(planner, widest_word(&output), &[], |launch, lanes| {
            launch.param("steps", steps as u32);
            Scan { input: input.register(), total: output.register(), carried, lanes }
        })?;
    }
    Ok(())
}
