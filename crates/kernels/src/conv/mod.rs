//! Convolutions, pooling and resizing. A convolution is a matmul whose input is read through its windows, so
//! that no matrix of patches is stored. Where channels do not mix, a lane walks its own window instead.

mod band;
mod image;
mod resize;
mod taps;
mod window;

pub(crate) use resize::plan_resize;
pub(crate) use taps::{Patches, Taps};
pub(crate) use window::plan_pooling;

use lanefold_core::op::Conv;
use lanefold_core::{DType, Result};

use crate::map::Formula;
use crate::matmul::{self, finish, product};
use crate::planner::{Operand, Planner};
use crate::rows::widest_word;
use band::Band;
use image::{merged, packed, planar};

/// With more outputs than this for each channel of a depthwise convolution, tiles are no longer mostly empty.
const MAX_MULTIPLIER: usize = 8;

pub(crate) fn plan(planner: &mut Planner<'_>, op: &Conv, mut operands: Vec<Operand>) -> Result<()> {
    operands[2..].iter_mut().for_each(|extra| extra.name = "extra");
    // A lane reads the epilogue's inputs only where it then stores.
    planner.untangle(&mut operands, |name| name == "extra")?;
    let output = operands.pop().expect("there is an output").written_as("output");
    let extras = operands.split_off(2);
    let steps = op.epilogue_steps(extras.iter().map(|extra| extra.dtype))?;
    let mut epilogue = Formula::new(steps, [vec![product()], extras].concat(), &output.shape());
    if operands[0].inner().len == 0 {
        let zero = planner.zeros(DType::F32, &[])?;
        return finish(planner, epilogue, &zero, &output);
    }

    let shape = operands[1].shape();
    let taps = Taps::new(&op.slides(&shape[1..shape.len() - 1])?, op.is_transposed());
    let [input, weight, output] =
        [&operands[0], &operands[1], &output].map(|it| planar(it.clone()));
    epilogue.inputs.iter_mut().for_each(|it| *it = planar(it.clone()));
    if weight.inner().len == 1 && shape[0] <= MAX_MULTIPLIER * op.groups && window::can_walk(&taps)
    {
        return window::depthwise(planner, taps, [&input, &weight, &output], epilogue);
    }

    // A word of a patch never straddles two taps.
    let (groups, dtypes) = (op.groups, [input.dtype, weight.dtype]);
    let word = widest_word(&input);
    let channels = weight.inner().len.next_multiple_of(word as usize);
    let suits = merged(&weight, 1).is_some();
    let weight = packed(planner, weight, channels, suits)?;
    let weights = merged(&weight, 1).expect("it is packed").split(0, shape[0] / groups);
    let may_narrow = matmul::may_narrow(dtypes, op.precision(dtypes[0], dtypes[1]));

    let pixel_bytes = groups * channels * input.dtype.size();
    for band in Band::under(planner, [&input, &output], pixel_bytes, &taps)? {
        planner.scoped(|planner| {
            let input = band.of_input(&input).split(3, input.inner().len / groups);
            let suits = merged(&input, 0).is_some() && input.has_whole_words(word);
            let pixels =
                merged(&packed(planner, input, channels, suits)?, 0).expect("it is packed");
            let multiply = |planner: &mut Planner<'_>, epilogue, output: &Operand| {
                let patches = (pixels.clone(), taps.over(&band));
                matmul::multiply_patches(planner, patches, &weights, may_narrow, epilogue, output)
            };
            let epilogue = epilogue.with_inputs(|it| band.of_output(it));
            store(
                planner,
                groups,
                op.epilogue().is_some(),
                epilogue,
                &band.of_output(&output),
                multiply,
            )
        })?;
    }
    Ok(())
}

/// Gives `multiply` the output and the epilogue as `[groups, pixels, channels]`, by way of scratch if it must.
fn store(
    planner: &mut Planner<'_>,
    groups: usize,
    has_epilogue: bool,
    epilogue: Formula,
    output: &Operand,
    multiply: impl Fn(&mut Planner<'_>, Option<Formula>, &Operand) -> Result<()>,
) -> Result<()> {
    let as_matrices = |it: &Operand| {
        merged(it, 0).map(|it| it.split(1, output.inner().len / groups).move_axis(1, 0))
    };
    let inputs = epilogue.inputs.iter().map(as_matrices).collect::<Option<Vec<_>>>();
    if let Some((inputs, output)) = inputs.zip(as_matrices(output)) {
        let mut epilogue = epilogue;
        epilogue.inputs = inputs;
        return multiply(planner, has_epilogue.then_some(epilogue), &output);
    }
    let sums = planner.temporary(DType::F32, &output.shape())?;
    multiply(planner, None, &as_matrices(&sums.written_as("output")).expect("it is contiguous"))?;
    finish(planner, epilogue, &sums, output)
}
