//! Running sums. Each chunk of a line is scanned apart, from the sum of the chunks before it.

use lanefold_core::Result;
use lanefold_core::op::Cumsum;
use serde::Serialize;

use super::pass::{Pass, ROW_CHUNK};
use crate::Profile;
use crate::kernel::Spec;
use crate::planner::{Axis, Operand, Planner, follow_memory, widened};
use crate::rows::{Addressing, Fold, Lanes, Rows, Words, widest_word};

/// Short, since a lane's steps down a column depend on each other.
const COLUMN_CHUNK: usize = 32;

/// A row of up to this many elements is about one load, so one lane takes it as it would a column.
const SHORT_ROW: usize = 8;

/// Register types, and whether the chunks start from a carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
struct Sums {
    input: &'static str,
    total: &'static str,
    carried: bool,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct ScanRows {
    #[serde(flatten)]
    sums: Sums,
    word: u32,
    fold: Fold,
    addressing: Addressing,
}

impl Spec for ScanRows {
    const TEMPLATE: &str = "reduce/scan_rows";
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct ScanColumns {
    #[serde(flatten)]
    sums: Sums,
    lanes: Lanes,
}

impl Spec for ScanColumns {
    const TEMPLATE: &str = "reduce/scan_columns";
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
    let Axis { len, stride } = input.axes[axis];
    let along_rows = stride.unsigned_abs() == 1 && len > SHORT_ROW;
    let longest = if along_rows { ROW_CHUNK } else { COLUMN_CHUNK };
    let chunk = in_reach.into_iter().fold(longest, usize::min);

    // Every chunk but the last has one after it, which needs its sum.
    let (summed, mut shape) = ((len - 1) / chunk, input.shape());
    shape[axis] = summed;
    let sums =
        (summed > 0).then(|| planner.partials(widened(output.dtype), &shape, axis)).transpose()?;
    if let Some(sums) = &sums {
        let terms = [input.clone().narrow(axis, 0, summed * chunk)];
        planner.preparing(|planner| {
            let pass = Pass::in_chunks(planner.caps, &terms, axis, chunk);
            pass.launch(planner, &[sums.written_as("output")], None)?;
            scan(planner, sums, axis, sums)
        })?;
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
            operand.clone().narrow(axis, first * chunk, chunks * steps).split(axis, steps)
        };
        let carry = sums.as_ref().filter(|_| first > 0).map(|sums| {
            sums.read_as("carry").narrow(axis, first - 1, chunks).insert(axis + 1, Axis::UNIT)
        });
        let sums =
            Sums { input: input.register(), total: output.register(), carried: carry.is_some() };
        let operands = [cut(&output), cut(&input)].into_iter().chain(carry);
        if along_rows {
            scan_rows(planner, operands.map(|it| it.move_last(axis + 1)).collect(), sums)?;
        } else {
            scan_columns(
                planner,
                operands.map(|it| it.index_along(axis + 1, &[])).collect(),
                sums,
            )?;
        }
    }
    Ok(())
}

fn scan_rows(planner: &mut Planner<'_>, operands: Vec<Operand>, sums: Sums) -> Result<()> {
    let rows = Rows::ragged(operands);
    let tiling =
        planner.choose(rows.tilings(&Profile::NoSubgroups.lower(planner.caps.clone()), 1))?;
    rows.launch(planner, &tiling, |_, addressing| ScanRows {
        sums,
        word: tiling.word,
        fold: tiling.fold,
        addressing,
    })
}

fn scan_columns(planner: &mut Planner<'_>, operands: Vec<Operand>, sums: Sums) -> Result<()> {
    let (steps, word) = (operands[0].across.len, widest_word(&operands[0]));
    Words::new(follow_memory(operands)).visiting(steps).plan(planner, word, &[], |launch, lanes| {
        launch.param("steps", steps as u32);
        ScanColumns { sums, lanes }
    })
}
