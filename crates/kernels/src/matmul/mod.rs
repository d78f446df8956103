//! Matrix products. Both factors are taken as lines along the inner axis, and are called the input and
//! the weights: `output[m, n] = input[m, :] · weights[n, :]`.

mod factor;
mod launch;
mod tiles;
mod variant;
mod vector;

use lanefold_core::op::{Matmul, Precision, Reduction};
use lanefold_core::{DType, Result, Scalar};

use crate::map::{self, Formula};
use crate::planner::{Operand, Planner};
use crate::reduce::reduce;
use factor::Factor;
use launch::{PRODUCT, Target};
use variant::Problem;

/// Any part of the inner axis starts at a multiple of this, and so at a whole block, word and tile.
const DEPTH_UNIT: usize = 256;

/// Keeps a lane's loop within the 65,535 trips that llvmpipe allows.
const MAX_DEPTH: usize = 1 << 16;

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
    let product = Operand { dtype: DType::F32, ..Operand::position(PRODUCT, 0, Vec::new()) };
    let mut epilogue =
        Formula::new(steps, [vec![product.clone()], extras].concat(), &output.shape());

    let (dtypes, depth) = ([0, 1].map(|index| operands[index].dtype), operands[0].inner().len);
    if depth == 0 {
        let zero = planner.temporary(DType::F32, &[])?;
        map::fill(planner, &zero, Scalar::Float(0.0))?;
        return finish(planner, epilogue, &zero, &output);
    }
    let scales = operands.get(2).cloned();
    let mut input = Factor::dense(planner, operands[0].clone());
    let mut weights = match op.format {
        Some(format) => Factor::quantised(operands[1].clone(), format, scales),
        None => Factor::dense(planner, operands[1].clone().transposed()),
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

    // Each part of the inner axis has sums of its own, if there are several or the epilogue cannot be fused.
    let span = problem.depth.div_ceil(variant.splits).next_multiple_of(DEPTH_UNIT);
    let windows = (0..depth).step_by(reach).map(|start| start..depth.min(start + reach));
    let parts: usize = windows.clone().map(|window| window.len().div_ceil(span)).sum();
    let (mut shape, part_axis) = (output.shape(), output.axes.len() - 2);
    let fused = parts == 1 && launch::can_fuse(planner.caps, &epilogue, shape.len());
    let whole = output.clone().split(part_axis, shape[part_axis]);
    if fused {
        let target = Target { output: whole, epilogue };
        return launch::launch(planner, &variant, &factors, 0..depth, span, target);
    }
    shape.insert(part_axis, parts);
    let (partials, mut done) = (planner.temporary(DType::F32, &shape)?, 0);
    let plain = Formula::new(Matmul::new().epilogue_steps([])?, vec![product], &[]);
    for window in windows {
        let count = window.len().div_ceil(span);
        let output = partials.written_as("output").narrow(part_axis, done, count);
        launch::launch(
            planner,
            &variant,
            &factors,
            window,
            span,
            Target { output, epilogue: plain.clone() },
        )?;
        done += count;
    }

    let add_up = |planner: &mut Planner<'_>, sums: &Operand| {
        reduce(planner, Reduction::Sum, &partials, None, |axis| axis == part_axis, sums)
    };
    if op.epilogue().is_none() {
        return add_up(planner, &whole);
    }
    shape[part_axis] = 1;
    let mut sums =
        if parts == 1 { partials.clone() } else { planner.temporary(DType::F32, &shape)? };
    if parts > 1 {
        add_up(planner, &sums)?;
    }
    sums.axes.remove(part_axis);
    finish(planner, epilogue, &sums, &output)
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
