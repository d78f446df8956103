//! Matrix products. Both factors are taken as lines along the inner axis, and are called the input and
//! the weights: `output[m, n] = input[m, :] · weights[n, :]`.

mod batch;
mod experts;
mod factor;
mod launch;
mod norm;
mod parts;
mod routes;
mod tiles;
mod variant;
mod vector;

pub(crate) use experts::plan_experts;
pub(crate) use launch::PRODUCT;
pub(crate) use parts::{finish, plain};
pub(crate) use vector::MAX_LINES as MAX_VECTOR_ROWS;

use lanefold_core::op::{Matmul, Precision};
use lanefold_core::{DType, Result};

use crate::conv::Patches;
use crate::map::Formula;
use crate::planner::{Operand, Planner};
use factor::{Factor, Reading};
use norm::RmsNorm;
use parts::Parts;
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
    for (index, operand) in operands.iter_mut().enumerate() {
        operand.name = match index {
            _ if index >= op.factors() => "extra",
            1 => "weights",
            _ => operand.name,
        };
    }
    // A lane reads the epilogue's inputs only where it then stores.
    planner.untangle(&mut operands, |name| name == "extra")?;
    let output = operands.pop().expect("there is an output").written_as("output");
    let extras = operands.split_off(op.factors());
    let steps = op.epilogue_steps(extras.iter().map(|extra| extra.dtype))?;
    let epilogue = Formula::new(steps, [vec![product()], extras].concat(), &output.shape());

    let (dtypes, depth) = ([0, 1].map(|index| operands[index].dtype), operands[0].inner().len);
    if depth == 0 {
        let zero = planner.zeros(DType::F32, &[])?;
        return finish(planner, epilogue, &zero, &output);
    }
    let norm = op.rms_norm().and_then(|epsilon| Some(RmsNorm { weight: operands.pop()?, epsilon }));
    let precision = op.precision(dtypes[0], dtypes[1]);
    multiply(planner, op, precision, operands, norm, epilogue, output)
}

/// `operands` are the input, the weights and any scales.
fn multiply(
    planner: &mut Planner<'_>,
    op: &Matmul,
    precision: Precision,
    mut operands: Vec<Operand>,
    mut norm: Option<RmsNorm>,
    mut epilogue: Formula,
    mut output: Operand,
) -> Result<()> {
    if let Some(norm) = norm.take_if(|it| !it.fuses(planner, op, &operands, &epilogue, &output)) {
        operands[0] = norm.apply(planner, &operands[0])?;
    }
    let (dtypes, depth) = ([0, 1].map(|index| operands[index].dtype), operands[0].inner().len);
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
    let mut input = Factor::dense(planner, operands[0].clone(), rows).through(norm);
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

    let may_narrow = may_narrow(dtypes, precision);
    let epilogue = op.epilogue().map(|_| epilogue);
    multiply_factors(planner, [input, weights], depth, may_narrow, epilogue, &output)
}

/// The product of the patches of `[pixels, groups, channels]` with `[groups, outputs, depth]`, in an output of
/// `[groups, patches, outputs]`.
pub(crate) fn multiply_patches(
    planner: &mut Planner<'_>,
    (pixels, patches): (Operand, Patches),
    weights: &Operand,
    may_narrow: bool,
    epilogue: Option<Formula>,
    output: &Operand,
) -> Result<()> {
    let input = Factor::patches(pixels, patches, output.axes[1].len);
    let factors = [input, Factor::dense(planner, weights.clone(), 0)];
    multiply_factors(planner, factors, weights.inner().len, may_narrow, epilogue, output)
}

fn multiply_factors(
    planner: &mut Planner<'_>,
    [input, weights]: [Factor; 2],
    depth: usize,
    may_narrow: bool,
    epilogue: Option<Formula>,
    output: &Operand,
) -> Result<()> {
    let reach = [&input, &weights].map(|factor| factor.depth_in_window(planner));
    let reach = reach.into_iter().fold(MAX_DEPTH, usize::min) / DEPTH_UNIT * DEPTH_UNIT;
    if depth > reach && input.form().reading != Reading::Plain {
        return Err(planner.unsupported(format!(
            "a sum has {depth} terms with its padding, and the limit is {reach}"
        )));
    }
    let problem = Problem {
        batch: output.len() / input.lines() / weights.lines(),
        input: input.form(),
        weights: weights.form(),
        depth: depth.min(reach),
        may_narrow,
    };
    let variant = planner.choose(problem.variants(planner.caps))?;
    let factors = [input.prepare(planner, "input")?, weights.prepare(planner, "weights")?];

    let span = problem.depth.div_ceil(variant.splits).next_multiple_of(DEPTH_UNIT);
    let windows = (0..depth).step_by(reach).map(|start| start..depth.min(start + reach));
    Parts { variant: &variant, windows: windows.collect(), span }
        .run(planner, &factors, epilogue, output)
}

/// Stands for the sums among an epilogue's inputs.
pub(crate) fn product() -> Operand {
    Operand { dtype: DType::F32, ..Operand::position(PRODUCT, 0, Vec::new()) }
}

/// Whether factors of these dtypes may be multiplied as f16.
pub(crate) fn may_narrow(dtypes: [DType; 2], precision: Precision) -> bool {
    dtypes == [DType::F16; 2] || precision == Precision::Fast
}
