use lanefold_core::op::EngramGate;
use lanefold_core::{DType, Result};
use serde::Serialize;

use super::{Form, multiply};
use crate::kernel::Spec;
use crate::planner::{Axis, Operand, Planner};
use crate::rows::{Addressing, Fold, Holding, Rows, Tiling, Walk};

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Gate {
    form: Form,
    normed: bool,
    /// The one operand `scales` is the product of the key's and the query's.
    joined: bool,
    word: u32,
    held: bool,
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
    // A lane stores only the words that it has already read, so an output may replace these.
    planner.untangle(&mut operands, |name| ["key", "query"].contains(&name))?;
    operands[2].axes.insert(2, Axis::UNIT);
    let shape = operands[0].shape();
    planner.with_rows_in_reach(operands, |planner, mut operands| {
        // With every option there are nine operands, and WebGPU promises eight bindings.
        let joined = !planner.has_bindings_for(&operands);
        if joined {
            let scales = planner.temporary(DType::F32, &shape[2..])?;
            planner.preparing(|it| multiply(it, &operands[3..5], &scales))?;
            operands.splice(3..5, [scales.read_as("scales")]);
        }
        let spread = |operand: Operand| match operand.name {
            "mask" => operand.insert(2, Axis::repeat(shape[2])).insert(3, Axis::UNIT),
            _ => operand.broadcast(&shape),
        };
        let rows = Rows::new(operands.into_iter().map(spread).collect());
        let Holding { tiling, held } = rows.choose_holding(planner, 1)?;
        let (Tiling { word, fold, walk }, form) = (tiling, Form::new(op, shape[3]));
        rows.launch(planner, &tiling, |launch, addressing| {
            launch.param("epsilon", op.epsilon());
            Gate { form, normed: op.normed, joined, word, held, fold, walk, addressing }
        })
    })
}
