//! Matrix products. Both factors are taken as lines along the inner axis, and are called the input and
//! the weights: `output[m, n] = input[m, :] · weights[n, :]`.

mod batch;
mod experts;
mod factor;
mod launch;
mod routes;
mod tiles;
mod variant;
mod vector;

pub(crate) use experts::plan_experts;
pub(crate) use vector::MAX_LINES as MAX_VECTOR_ROWS;

use std::ops::Range;

use lanefold_core::op::{Matmul, Precision, Reduction};
use lanefold_core::{DType, Result, Scalar};

use crate::map::{self, Formula};
use crate::planner::{Axis, Operand, Planner};
use crate::reduce::reduce;
use factor::Factor;
use launch::{PRODUCT, Target};
use variant::{Problem, Variant};

/// Any part of the inner axis starts at a multiple of this, and so at a whole block, word and tile.
const DEPTH_UNIT: usize = 256;

/// Keeps a lane's loop within the 65,535 trips that llvmpipe allows.
const MAX_DEPTH: usize = 1 << 16;

/// Partial sums are taken a band of rows at a time, to keep their scratch within this.
const MAX_PARTIAL_BYTES: u64 = 128 << 20;

pub(crate) fn plan(
    planner: &mut Planner<'_>,
    op: &Matmul,
    mut operands: Vec<Operand>,
) -> Result<()> {
    let names = ["input", "weights", "scales"][..op.factors()].iter().copied();
    for (operand, name) in operands.iter_mut().zip(names.chain(std::iter::repeat("extra"))) {
        operand.name = name;
    }
    // A lane reads the epilogue's inputs only where it then stores.
    planner.untangle(&mut operands, |name| name == "extra")?;
    let mut output = operands.pop().expect("there is an output").written_as("output");
    let extras = operands.split_off(op.factors());
    let steps = op.epilogue_steps(extras.iter().map(|extra| extra.dtype))?;
    let mut epilogue = Formula::new(steps, [vec![product()], extras].concat(), &output.shape());

    let (dtypes, depth) = ([0, 1].map(|index| operands[index].dtype), operands[0].inner().len);
    if depth == 0 {
        let zero = planner.temporary(DType::F32, &[])?;
        map::fill(planner, &zero, Scalar::Float(0.0))?;
        return finish(planner, epilogue, &zero, &output);
    }
    let (input, weights) = operands.split_first_mut().expect("there is an input");
    *input =
        input.clone().broadcast(&[&output.shape()[..output.axes.len() - 1], &[depth]].concat());
    let by_row = [input, &mut output].into_iter().chain(&mut epilogue.inputs);
    batch::join_to_rows(&mut Vec::from_iter(by_row), weights);

    let scales = operands.get(2).cloned();
    let [rows, columns] = [2, 1].map(|from_end| {
        let axis = output.axes.len() - from_end;
        let shaped = epilogue.inputs.iter().chain([&output]);
        shaped.map(|it| planner.steps_in_window(it, it.axes[axis])).fold(usize::MAX, usize::min)
    });
    let mut input = Factor::dense(planner, operands[0].clone(), rows);
    let mut weights = match op.format {
        Some(format) => Factor::quantised(operands[1].clone(), format, scales),
        None => Factor::dense(planner, operands[1].clone().transposed(), columns),
    };
    if op.format.is_none()
        && weights.lines() <= vector::MAX_LINES
        && weights.lines() < input.lines()
    {
        // A matrix times a vector is the transpose of a vector times a matrix.
        std::mem::swap(&mut input, &mut weights);
        output = output.transposed();
        epilogue.inputs.iter_mut().for_each(|it| *it = it.clone().transposed());
    }

    let reach = [&input, &weights].map(|factor| factor.depth_in_window(planner));
    let reach = reach.into_iter().fold(MAX_DEPTH, usize::min) / DEPTH_UNIT * DEPTH_UNIT;
    let problem = Problem {
        batch: output.len() / input.lines() / weights.lines(),
        input: input.form(),
        weights: weights.form(),
        depth: depth.min(reach),
        may_narrow: dtypes == [DType::F16; 2]
            || op.precision(dtypes[0], dtypes[1]) == Precision::Fast,
    };
    let variant = planner.choose(problem.variants(planner.caps))?;
    let factors = [input.prepare(planner, "input")?, weights.prepare(planner, "weights")?];

    let span = problem.depth.div_ceil(variant.splits).next_multiple_of(DEPTH_UNIT);
    let windows = (0..depth).step_by(reach).map(|start| start..depth.min(start + reach));
    let parts = Parts { variant: &variant, windows: windows.collect(), span };
    let (height, row_axis) = (factors[0].lines(), output.axes.len() - 2);
    if parts.count() == 1 && launch::can_fuse(planner.caps, &epilogue, output.axes.len()) {
        let target = Target { output: output.split(row_axis, height), epilogue, routes: None };
        return launch::launch(planner, &variant, &factors, 0..depth, span, target);
    }

    let row_bytes = (output.len() / height) as u64 * parts.count() as u64 * 4;
    let rows = (MAX_PARTIAL_BYTES / row_bytes / 8).max(1) as usize * 8;
    for start in (0..height).step_by(rows) {
        let len = rows.min(height - start);
        let band = |operand: &Operand| operand.clone().narrow(row_axis, start, len);
        let mut epilogue = epilogue.clone();
        epilogue.inputs.iter_mut().for_each(|input| *input = band(input));
        let factors = [factors[0].some_lines(start, len), factors[1].clone()];
        let epilogue = op.epilogue().map(|_| epilogue);
        planner.scoped(|planner| parts.add_up(planner, &factors, epilogue, &band(&output)))?;
    }
    Ok(())
}

/// Stands for the sums among an epilogue's inputs.
fn product() -> Operand {
    Operand { dtype: DType::F32, ..Operand::position(PRODUCT, 0, Vec::new()) }
}

/// The inner axis, in windows that each make a launch, and parts of those that each have sums of their own.
struct Parts<'a> {
    variant: &'a Variant,
    windows: Vec<Range<usize>>,
    span: usize,
}

impl Parts<'_> {
    fn count(&self) -> usize {
        self.windows.iter().map(|window| window.len().div_ceil(self.span)).sum()
    }

    /// Multiplies into scratch, and then adds the parts and applies the epilogue.
    fn add_up(
        &self,
        planner: &mut Planner<'_>,
        factors: &[Factor; 2],
        epilogue: Option<Formula>,
        output: &Operand,
    ) -> Result<()> {
        let (mut shape, part_axis) = (output.shape(), output.axes.len() - 2);
        shape.insert(part_axis, self.count());
        let (partials, mut done) = (planner.temporary(DType::F32, &shape)?, 0);
        let plain = Formula::new(Matmul::new().epilogue_steps([])?, vec![product()], &[]);
        for window in &self.windows {
            let count = window.len().div_ceil(self.span);
            let output = partials.written_as("output").narrow(part_axis, done, count);
            let target = Target { output, epilogue: plain.clone(), routes: None };
            launch::launch(planner, self.variant, factors, window.clone(), self.span, target)?;
            done += count;
        }

        let sum_into = |planner: &mut Planner<'_>, sums: &Operand| {
            let sums = sums.clone().insert(part_axis, Axis::UNIT);
            reduce(planner, Reduction::Sum, &partials, None, |axis| axis == part_axis, &sums)
        };
        let Some(epilogue) = epilogue else { return sum_into(planner, output) };
        let mut sums = partials.clone();
        sums.axes.remove(part_axis);
        if self.count() > 1 {
            sums = planner.temporary(DType::F32, &output.shape())?;
            sum_into(planner, &sums)?;
        }
        finish(planner, epilogue, &sums, output)
    }
}

/// Applies the epilogue as a map of its own.
fn finish(
    planner: &mut Planner<'_>,
    mut epilogue: Formula,
    sums: &Operand,
    output: &Operand,
) -> Result<()> {
    for input in epilogue.inputs.iter_mut().filter(|input| input.name == PRODUCT) {
        *input = sums.clone().broadcast(&output.shape());
    }
    map::run(planner, epilogue, output)
}
