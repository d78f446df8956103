//! A programmer's own kernel, which gets the tilings, folds and windows of the built-in ones over rows.

use std::collections::BTreeMap;

use lanefold_core::op::Custom;
use lanefold_core::{Result, Scalar};
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{Operand, Planner};
use crate::rows::{Addressing, Fold, Rows, Tiling, Walk};

/// Folds that a workgroup's memory is sure to have room for.
const FOLDS: u32 = 4;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Guest {
    #[serde(skip)]
    template: &'static str,
    width: usize,
    word: u32,
    constants: BTreeMap<&'static str, i64>,
    /// For the templates in `custom/` alone.
    internal: Internal,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Internal {
    fold: Fold,
    walk: Walk,
    addressing: Addressing,
}

impl Spec for Guest {
    const TEMPLATE: &str = "custom/declarations";

    fn guest(&self) -> Option<&'static str> {
        Some(self.template)
    }
}

pub(crate) fn plan(
    planner: &mut Planner<'_>,
    op: &Custom,
    mut operands: Vec<Operand>,
) -> Result<()> {
    planner.untangle(&mut operands, |_| false)?;
    let (shape, width) = (operands[0].shape(), operands[0].inner().len);
    planner.with_rows_in_reach(operands, |planner, operands| {
        let over_rows = |operand: Operand| {
            let own = operand.inner().len;
            operand.broadcast(&[&shape[..shape.len() - 1], &[own]].concat())
        };
        let rows = Rows::new(operands.into_iter().map(over_rows).collect());
        let tiling = planner.choose(rows.tilings(planner.caps, FOLDS))?;
        let Tiling { word, fold, walk } = tiling;
        rows.launch(planner, &tiling, |launch, addressing| {
            for &(name, value) in op.params() {
                match value {
                    Scalar::Float(value) => launch.param(name, value as f32),
                    Scalar::Int(value) => launch.param(name, value as i32),
                }
            }
            let (template, constants) = (op.template(), op.constants().iter().copied().collect());
            Guest {
                template,
                width,
                word,
                constants,
                internal: Internal { fold, walk, addressing },
            }
        })
    })
}
