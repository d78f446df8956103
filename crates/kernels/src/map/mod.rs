//! Pointwise work, which other ops use too.

mod formula;
mod kernel;
mod program;
mod share;

pub(crate) use formula::{Formula, PORTS};
pub(crate) use program::{Program, pass_constants};

use lanefold_core::op::{Expr, Map};
use lanefold_core::{Result, Scalar};

use crate::planner::{Operand, Planner, widened};
use formula::Budget;

pub(crate) fn plan(planner: &mut Planner<'_>, op: &Map, mut operands: Vec<Operand>) -> Result<()> {
    let output = operands.pop().expect("there is an output");
    let steps = op.steps(&operands.iter().map(|input| input.dtype).collect::<Vec<_>>())?;
    run(planner, Formula::new(steps, operands, &output.shape()), &output)
}

pub(crate) fn run(planner: &mut Planner<'_>, mut formula: Formula, output: &Operand) -> Result<()> {
    let shape = output.shape();
    // Words and squares add up to three axes.
    let budget = Budget::beside(planner.caps, 1, shape.iter().filter(|&&len| len > 1).count() + 2);
    let mut spare: Vec<Operand> = Vec::new();
    loop {
        let step = formula.last_step_within(&budget);
        let step = step.ok_or_else(|| planner.unsupported("the device has too few bindings"))?;
        if step == formula.result() {
            return kernel::launch(planner, formula, output);
        }
        // Too much for one kernel, so part of it goes first, unrounded, to scratch.
        let dtype = widened(formula.steps[step].dtype);
        let scratch = match spare.iter().position(|scratch| scratch.dtype == dtype) {
            Some(index) => spare.swap_remove(index),
            None => planner.temporary(dtype, &shape)?,
        };
        kernel::launch(planner, formula.up_to(step), &scratch)?;
        spare.extend(formula.replace(step, scratch));
    }
}

/// `inputs` broadcast to `output`. A float formula may be stored in any float dtype.
pub(crate) fn compute(
    planner: &mut Planner<'_>,
    expr: Expr,
    inputs: &[Operand],
    output: &Operand,
) -> Result<()> {
    if output.len() == 0 {
        return Ok(());
    }
    let operands = inputs.iter().chain([output]).cloned().collect();
    plan(planner, &Map::new(expr, inputs.len())?, operands)
}

pub(crate) fn copy(planner: &mut Planner<'_>, from: &Operand, to: &Operand) -> Result<()> {
    compute(planner, Expr::input(0), std::slice::from_ref(from), to)
}

pub(crate) fn fill(planner: &mut Planner<'_>, output: &Operand, value: Scalar) -> Result<()> {
    compute(planner, Expr::from(value).cast(output.dtype), &[], output)
}
