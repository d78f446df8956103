//! One pass of a map.

use lanefold_core::Result;
use serde::Serialize;

use super::share::{self, Effort};
use super::{Formula, PORTS, Program, pass_constants};
use crate::kernel::Spec;
use crate::planner::{Operand, Planner};
use crate::rows::Lanes;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Pointwise {
    formula: Program,
    /// The inputs whose words run down the lines.
    crosswise: Vec<&'static str>,
    /// Words of the output that a lane stores, one below another.
    lines: u32,
    lanes: Lanes,
}

impl Spec for Pointwise {
    const TEMPLATE: &str = "map/map";
}

pub(super) fn launch(
    planner: &mut Planner<'_>,
    mut formula: Formula,
    output: &Operand,
) -> Result<()> {
    let Formula { steps, inputs, .. } = &mut formula;
    let is_copy =
        steps.len() == 1 && inputs.first().is_some_and(|input| input.dtype == output.dtype);
    if is_copy && inputs[0].is(output) {
        return Ok(());
    }
    for (input, name) in inputs.iter_mut().zip(PORTS) {
        *input = Operand { raw: is_copy, ..input.read_as(name) };
    }
    let mut operands = vec![Operand { raw: is_copy, ..output.written_as("output") }];
    operands.extend(inputs.iter().cloned());
    planner.untangle(&mut operands, |_| true)?;

    let program = Program::new(planner, &formula, output.dtype)?;
    let effort = formula.steps.iter().map(Effort::of).fold(Effort::None, Effort::max);
    share::launch(planner, operands, effort, |launch, lanes, lines, crosswise| {
        pass_constants(launch, &formula.steps);
        Pointwise { formula: program.clone(), crosswise: crosswise.into(), lines, lanes }
    })
}
