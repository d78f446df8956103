use lanefold_core::op::Softmax;
use lanefold_core::{DType, Result};
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{Axis, Operand, Planner};
use crate::rows::{Addressing, Fold, Holding, Rows, Tiling, Walk};

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct SoftmaxRows {
    log: bool,
    mask: Option<Mask>,
    /// Keys outside a band round the diagonal are hidden.
    banded: bool,
    word: u32,
    held: bool,
    fold: Fold,
    walk: Walk,
    addressing: Addressing,
}

impl Spec for SoftmaxRows {
    const TEMPLATE: &str = "softmax/softmax";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
enum Mask {
    Added,
    Kept,
}

pub(crate) fn plan(
    planner: &mut Planner<'_>,
    op: &Softmax,
    mut operands: Vec<Operand>,
) -> Result<()> {
    planner.untangle(&mut operands, |name| name == "input")?;
    let (shape, axis) = (operands[0].shape(), operands[0].axis(op.axis));
    let mask =
        op.mask.then(|| if operands[1].dtype == DType::Bool { Mask::Kept } else { Mask::Added });
    let banded = op.causal || op.window.is_some();
    if banded {
        let (queries, keys) = (shape[axis - 1], shape[axis]);
        planner.countable("signed distances", 2 * queries.max(keys))?;
        let axes = vec![Axis::new(queries, -1), Axis::new(keys, 1)];
        operands.push(Operand::position("ahead", queries as isize - keys as isize, axes));
    }
    let along_rows = |operand: Operand| operand.broadcast(&shape).move_last(axis);
    let operands = operands.into_iter().map(along_rows).collect();
    planner.with_rows_in_reach(operands, |planner, operands| {
        launch(planner, op, Rows::ragged(operands), mask, banded)
    })
}

fn launch(
    planner: &mut Planner<'_>,
    op: &Softmax,
    rows: Rows,
    mask: Option<Mask>,
    banded: bool,
) -> Result<()> {
    let Holding { tiling, held } = rows.choose_holding(planner, 2)?;
    let Tiling { word, fold, walk } = tiling;
    let reach = op.window.and_then(|half| i32::try_from(half).ok()).unwrap_or(i32::MAX);
    rows.launch(planner, &tiling, |launch, addressing| {
        launch.param("scale", op.scale());
        if banded {
            launch.param("earliest", -reach);
            launch.param("latest", if op.causal { 0 } else { reach });
        }
        SoftmaxRows { log: op.log, mask, banded, word, held, fold, walk, addressing }
    })
}
