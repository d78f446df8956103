use lanefold_core::Result;
use lanefold_core::op::Gather;
use serde::Serialize;

use super::describe_window;
use crate::kernel::Spec;
use crate::planner::{Axis, Operand, Planner};
use crate::rows::{Lanes, Words, widest_word};

/// The index of an element that has no counterpart. No axis is this long.
pub(crate) const PADDING: u32 = u32::MAX - 1;

/// What an index that is out of range means. A gather gives zero for one either way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Strays {
    Faults,
    /// A fault, unless it is [`PADDING`].
    MayPad,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Move {
    /// The input is what is indexed, and not the output.
    gathers: bool,
    padded: bool,
    /// Register types.
    index: &'static str,
    register: &'static str,
    lanes: Lanes,
}

impl Spec for Move {
    const TEMPLATE: &str = "index/move";
}

pub(crate) fn plan_gather(
    planner: &mut Planner<'_>,
    op: &Gather,
    operands: Vec<Operand>,
) -> Result<()> {
    let (input, index, output) = (&operands[0], &operands[1], &operands[2]);
    let axis = input.axis(op.axis);
    if !op.slices {
        return gather_elements(planner, input, axis, index, output);
    }
    let table = input.clone().index_along(axis, &index.shape());
    let mut index = index.clone();
    index.axes.extend(input.axes[axis + 1..].iter().map(|_| Axis::UNIT));
    let index = index.broadcast(&output.shape());
    move_indexed(planner, &table.read_as("input"), &index, output, Strays::Faults)
}

/// `index` has the shape of `output`.
pub(crate) fn gather_elements(
    planner: &mut Planner<'_>,
    input: &Operand,
    axis: usize,
    index: &Operand,
    output: &Operand,
) -> Result<()> {
    let table = input.read_as("input").index_along(axis, &[1]).broadcast(&output.shape());
    move_indexed(planner, &table, index, output, Strays::Faults)
}

/// Moves elements between `plain` and the places across `table` that `index` gives. All have one shape.
///
/// They go to the table if it is written, and then no two may go to one place.
pub(crate) fn move_indexed(
    planner: &mut Planner<'_>,
    table: &Operand,
    index: &Operand,
    plain: &Operand,
    strays: Strays,
) -> Result<()> {
    let gathers = !table.written;
    let (plain, table) = match gathers {
        true => (plain.written_as("output"), table.read_as("input")),
        false => (plain.read_as("input"), table.written_as("output")),
    };
    let mut operands = [plain.raw(), index.read_as("index"), table.raw()];
    planner.untangle(&mut operands, |_| false)?;
    let [plain, index, table] = operands;

    let padded = strays == Strays::MayPad;
    for (first, window) in planner.windows_across(&table)? {
        let words = Words::new(vec![plain.clone(), index.clone(), window.clone()]);
        words.plan(planner, widest_word(&plain), &["index"], |launch, lanes| {
            describe_window(launch, &table, first, &window);
            if padded {
                launch.param("padding", PADDING);
            }
            Move { gathers, padded, index: index.register(), register: plain.register(), lanes }
        })?;
    }
    Ok(())
}
