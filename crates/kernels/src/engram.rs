use lanefold_core::Result;
use lanefold_core::op::EngramGate;
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{Axis, Operand, Planner};
use crate::rows::{Addressing, Fold, Holding, Rows, Tiling, Walk};

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Gate {
    width: usize,
    word: u32,
    hold_value: bool,
    fold: Fold,
    walk: Walk,
    addressing: Addressing,
}

impl Spec for Gate {
    const TEMPLATE: &str = "engram/gate";
}

pub(crate) fn plan_gate(
    planner: &mut Planner<'_>,
    op: &EngramGate,
    mut operands: Vec<Operand>,
) -> Result<()> {
    // A lane stores only the words that it has already read, so the output may replace these.
    planner.untangle(&mut operands, |name| ["key", "query"].contains(&name))?;
    operands[2].axes.insert(2, Axis::UNIT);
    let shape = operands[0].shape();
    planner.with_rows_in_reach(operands, |planner, operands| {
        let rows =
            Rows::new(operands.into_iter().map(|operand| operand.broadcast(&shape)).collect());
        let Holding { tiling, held: hold_value } = rows.choose_holding(planner, 1)?;
        let (Tiling { word, fold, walk }, width) = (tiling, shape[3]);
        rows.launch(planner, &tiling, |launch, addressing| {
            launch.param("epsilon", op.epsilon());
            Gate { width, word, hold_value, fold, walk, addressing }
        })
    })
}
