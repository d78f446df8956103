use std::fmt;

use lanefold_core::Result;
use lanefold_core::op::EngramGate;
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{Operand, Planner};
use crate::rows::{Addressing, Fold, Rows, Tiling, Walk};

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

struct GateVariant {
    tiling: Tiling,
    /// Load the value with the key and query and keep it, rather than walk the row again for it.
    hold_value: bool,
}

impl fmt::Display for GateVariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.tiling, if self.hold_value { "held" } else { "rewalked" })
    }
}

pub(crate) fn plan_gate(
    planner: &mut Planner<'_>,
    op: &EngramGate,
    mut operands: Vec<Operand>,
) -> Result<()> {
    // A lane stores only the words that it has already read, so the output may replace these.
    planner.untangle(&mut operands, &["key", "query"])?;
    let (key, value) = (operands[0], &mut operands[2]);
    *value = value.with_layout(value.layout().unsqueeze(2)?);
    let rows = Rows::new(&operands, key.desc.shape())?;

    let variants = rows.tilings(planner.caps, 1).into_iter().flat_map(|(tiling, verdict)| {
        [
            (GateVariant { tiling, hold_value: true }, verdict.and(tiling.walk.can_hold())),
            (GateVariant { tiling, hold_value: false }, verdict),
        ]
    });
    let GateVariant { tiling, hold_value } = planner.choose(variants.collect())?;

    let (Tiling { word, fold, walk }, width) = (tiling, key.desc.shape()[3]);
    rows.launch(planner, &tiling, |launch, addressing| {
        launch.param("epsilon", op.epsilon());
        Gate { width, word, hold_value, fold, walk, addressing }
    })
}
