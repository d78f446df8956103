//! Sorts: a merge sort for any line, and a quicker selection of its first few.

mod merge;
mod select;

use std::fmt;

use lanefold_core::Result;
use lanefold_core::op::Sort;

use crate::index::gather_elements;
use crate::planner::{Operand, Planner};
use merge::merge_runs;
use select::Selection;

enum Method {
    Select(Selection),
    Merge,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Select(selection) => selection.fmt(f),
            Self::Merge => f.write_str("merge"),
        }
    }
}

pub(crate) fn plan(planner: &mut Planner<'_>, op: &Sort, mut operands: Vec<Operand>) -> Result<()> {
    planner.untangle(&mut operands, |_| false)?;
    let (input, indices) = (&operands[0], &operands[operands.len() - 1]);
    let axis = input.axis(op.axis);
    if op.k.is_none() {
        return argsort(planner, input, axis, op.descending, indices);
    }
    argsort_first(planner, input, axis, op.descending, indices)?;
    // Keys have lost the sign of a zero and the bits of a NaN, so the values come from the input.
    gather_elements(planner, input, axis, indices, &operands[1])
}

/// Fills `indices`, which are i64, with those that sort each line along `axis`.
pub(crate) fn argsort(
    planner: &mut Planner<'_>,
    input: &Operand,
    axis: usize,
    descending: bool,
    indices: &Operand,
) -> Result<()> {
    planner.with_rows_in_reach(lines(input, axis, indices), |planner, lines| {
        merge_runs(planner, lines[0].clone(), descending, &lines[1])
    })
}

/// [`argsort`] for `indices` that may be shorter than the lines, and so take only the first.
pub(crate) fn argsort_first(
    planner: &mut Planner<'_>,
    input: &Operand,
    axis: usize,
    descending: bool,
    indices: &Operand,
) -> Result<()> {
    planner.with_rows_in_reach(lines(input, axis, indices), |planner, lines| {
        let (keys, indices) = (lines[0].clone(), &lines[1]);
        let selections = Selection::all(planner.caps, &keys, indices.inner().len, true).into_iter();
        let selections = selections.map(|(it, verdict)| (Method::Select(it), verdict));
        match planner.choose(selections.chain([(Method::Merge, Ok(()))]).collect())? {
            Method::Select(selection) => selection.run(planner, keys, descending, indices),
            Method::Merge => merge_runs(planner, keys, descending, indices),
        }
    })
}

fn lines(input: &Operand, axis: usize, indices: &Operand) -> Vec<Operand> {
    vec![input.read_as("input").move_last(axis), indices.written_as("output").move_last(axis)]
}
