use lanefold_core::Result;
use lanefold_core::op::{Norm, NormKind};
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{Operand, Planner};
use crate::rows::{Addressing, Fold, Holding, Rows, Tiling, Walk};

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct NormRows {
    kind: &'static str,
    residual: bool,
    weight: bool,
    bias: bool,
    width: usize,
    word: u32,
    held: bool,
    fold: Fold,
    walk: Walk,
    addressing: Addressing,
}

impl Spec for NormRows {
    const TEMPLATE: &str = "norm/norm";
}

pub(crate) fn plan(planner: &mut Planner<'_>, op: &Norm, mut operands: Vec<Operand>) -> Result<()> {
    let (kind, folds) = match op.kind {
        NormKind::Rms => ("rms", 1),
        NormKind::Layer => ("layer", 2),
        NormKind::L2 => ("l2", 1),
        _ => return Err(planner.unsupported("there is no GPU kernel for it")),
    };
    // A lane stores only the words that it has already read, so either output may replace these.
    planner.untangle(&mut operands, |name| ["input", "residual"].contains(&name))?;
    let (shape, width) = (operands[0].shape(), operands[0].inner().len);
    planner.with_rows_in_reach(operands, |planner, operands| {
        let rows =
            Rows::new(operands.into_iter().map(|operand| operand.broadcast(&shape)).collect());
        let Holding { tiling, held } = rows.choose_holding(planner, folds)?;
        let (Tiling { word, fold, walk }, Norm { residual, weight, bias, .. }) = (tiling, *op);
        rows.launch(planner, &tiling, |launch, addressing| {
            launch.param("epsilon", op.epsilon());
            NormRows { kind, residual, weight, bias, width, word, held, fold, walk, addressing }
        })
    })
}
