//! Planning for kernels that work row by row: how lanes are dealt to rows, walk them and fold them.

mod fold;
mod tiling;
mod walk;

pub(crate) use fold::Fold;
pub use fold::Route;
pub(crate) use tiling::Tiling;
pub(crate) use walk::Walk;

use lanefold_core::Result;
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{LaunchBuilder, Operand, Planner, Verdict, require};

/// Operands of one shape, whose last axis is the row and whose other axes are independent.
pub(crate) struct Rows {
    operands: Vec<Operand>,
    count: usize,
    width: usize,
}

/// How a kernel finds a row in each operand, for `lib/rows`. The numbers themselves are parameters.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Addressing {
    /// The axes outside the row that are left after merging.
    rank: usize,
    operands: Vec<Strides>,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Strides {
    name: &'static str,
    written: bool,
    /// The outer axes along which this operand is not broadcast.
    axes: Vec<usize>,
    /// The words of a row are neighbours.
    dense: bool,
}

impl Rows {
    /// Broadcasts `operands` to `shape`, which has at least one axis and is not empty.
    pub(crate) fn new(operands: &[Operand], shape: &[usize]) -> Result<Self> {
        let broadcast =
            |operand: &Operand| Ok(operand.with_layout(operand.layout().broadcast_to(shape)?));
        let operands = operands.iter().map(broadcast).collect::<Result<_>>()?;
        let (outer, width) = (&shape[..shape.len() - 1], shape[shape.len() - 1]);
        Ok(Self { operands, count: outer.iter().product(), width })
    }

    /// Whether every row of every operand is a run of whole, aligned words.
    fn admit(&self, word: u32) -> Verdict {
        let word = word as usize;
        require(self.width.is_multiple_of(word), "the width is no whole number of words")?;
        for layout in self.operands.iter().map(Operand::layout).filter(|_| word > 1) {
            let (outer, inner) = layout.strides().split_at(layout.rank() - 1);
            require(inner == [1], "an operand's rows are strided")?;
            let mut starts =
                outer.iter().map(|stride| stride.unsigned_abs()).chain([layout.offset()]);
            require(starts.all(|start| start % word == 0), "a row starts inside a word")?;
        }
        Ok(())
    }

    /// Plans a launch for each window of the rows. `describe` adds the kernel's own parameters.
    pub(crate) fn launch<S: Spec>(
        self,
        planner: &mut Planner<'_>,
        tiling: &Tiling,
        describe: impl Fn(&mut LaunchBuilder, Addressing) -> S,
    ) -> Result<()> {
        let axes = self.operands[0].layout().rank() - 1;
        let max_rows = planner.max_workgroups().saturating_mul(tiling.fold.rows.into());
        for piece in planner.split(self.operands, axes, max_rows)? {
            let rows = (piece[0].layout().len() / self.width) as u32;
            let mut launch = planner.bind(&piece, tiling.word)?;
            launch.param("rows", rows);
            let addressing = address(&mut launch, &piece, tiling.word);
            let spec = describe(&mut launch, addressing);
            planner.launch(launch, spec, rows.div_ceil(tiling.fold.rows))?;
        }
        Ok(())
    }
}

fn address(launch: &mut LaunchBuilder, operands: &[Operand], word: u32) -> Addressing {
    let outer = merge_outer_axes(operands);
    for (axis, &(len, _)) in outer.iter().enumerate().skip(1) {
        launch.param(format!("len_{axis}"), len as u32);
    }
    let describe = |operand: &Operand| {
        let Operand { name, written, .. } = *operand;
        let strides = operand.layout().strides();
        let mut axes = Vec::new();
        for (axis, &(_, innermost)) in outer.iter().enumerate() {
            if strides[innermost] != 0 {
                // A negative stride wraps, and so does the kernel's u32 arithmetic.
                let stride = (strides[innermost] / word as isize) as u32;
                launch.param(format!("{name}_stride_{axis}"), stride);
                axes.push(axis);
            }
        }
        let step = strides[strides.len() - 1];
        if step != 1 {
            launch.param(format!("{name}_step"), step as u32);
        }
        Strides { name, written, axes, dense: step == 1 }
    };
    Addressing { rank: outer.len(), operands: operands.iter().map(describe).collect() }
}

/// Joins outer axes that every operand steps through as one, since each axis costs a lane a division.
///
/// Gives the length of each joined axis, and the innermost original axis in it.
fn merge_outer_axes(operands: &[Operand]) -> Vec<(usize, usize)> {
    let shape = operands[0].desc.shape();
    let mut merged: Vec<(usize, usize)> = Vec::new();
    for axis in (0..shape.len() - 1).filter(|&axis| shape[axis] > 1) {
        let continues = |previous: usize| {
            let mut strides = operands.iter().map(|operand| operand.layout().strides());
            strides.all(|strides| strides[previous] == strides[axis] * shape[axis] as isize)
        };
        match merged.last_mut() {
            Some((len, last)) if continues(*last) => (*len, *last) = (*len * shape[axis], axis),
            _ => merged.push((shape[axis], axis)),
        }
    }
    merged
}
