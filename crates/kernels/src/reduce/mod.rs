//! Reductions, in passes that each shorten one axis and leave partial results in scratch.

mod descent;
mod pass;
mod scan;

pub(crate) use scan::plan_cumsum;

use lanefold_core::op::{Reduce, Reduction};
use lanefold_core::{DType, Result, Scalar};

use crate::map::fill;
use crate::planner::{Axis, Operand, Planner, follow_memory, key_dtype, merge_axes, widened};
use pass::{Combine, Pass};

pub(crate) fn plan(
    planner: &mut Planner<'_>,
    op: &Reduce,
    mut operands: Vec<Operand>,
) -> Result<()> {
    planner.untangle(&mut operands, |_| false)?;
    let (input, rank) = (&operands[0], operands[0].axes.len());
    let reduces = |axis| op.reduces(axis, rank);
    let dropped = (0..rank).filter(|&axis| reduces(axis) && !op.keepdim);
    let output = dropped.fold(operands[1].clone(), |output, axis| output.insert(axis, Axis::UNIT));
    reduce(planner, op.reduction, input, None, reduces, &output)
}

/// `output` keeps each reduced axis, with length 1. Elements where `mask` is false are left out.
pub(crate) fn reduce(
    planner: &mut Planner<'_>,
    reduction: Reduction,
    input: &Operand,
    mask: Option<&Operand>,
    reduces: impl Fn(usize) -> bool,
    output: &Operand,
) -> Result<()> {
    let (combine, of_nothing) = match reduction {
        Reduction::Sum => (Combine::Add, 0.0),
        Reduction::Mean => (Combine::Add, f64::NAN),
        Reduction::Prod => (Combine::Mul, 1.0),
        Reduction::Min => (Combine::Minimum, f64::NAN),
        Reduction::Max => (Combine::Maximum, f64::NAN),
        Reduction::ArgMin | Reduction::ArgMax => (Combine::Best, f64::NAN),
        _ => return Err(planner.unsupported("there is no GPU kernel for it")),
    };
    if input.len() == 0 {
        return fill(planner, output, Scalar::Float(of_nothing));
    }
    let (shape, count) = (input.shape(), input.len() / output.len());

    // Broadcast, the output stands still along just the reduced axes, however they are then rearranged.
    let mut operands = vec![input.read_as("input")];
    operands.extend(mask.map(|mask| mask.read_as("mask").broadcast(&shape)));
    if combine == Combine::Best {
        planner.countable("candidates", count)?;
        operands.push(Operand::counter("index", &shape, reduces));
    }
    operands.push(output.written_as("output").broadcast(&shape));
    let mut terms = follow_memory(operands);
    merge_axes(&mut terms, shape.len());
    let mut output = terms.pop().expect("it was pushed last");
    let mut reduced: Vec<_> =
        (0..output.axes.len()).filter(|&axis| output.axes[axis].stride == 0).collect();
    output = reduced.iter().fold(output, |output, &axis| output.narrow(axis, 0, 1));
    if reduced.is_empty() {
        reduced.push(0);
        terms
            .iter_mut()
            .chain([&mut output])
            .for_each(|operand| operand.axes.insert(0, Axis::UNIT));
    }

    let total =
        if combine == Combine::Best { key_dtype(input.dtype) } else { widened(output.dtype) };
    let mut least = reduction == Reduction::ArgMin;
    loop {
        let len = |axis: &usize| terms[0].axes[*axis].len;
        let axis =
            reduced.iter().copied().max_by_key(len).expect("one was pushed if there were none");
        let others_done = reduced.iter().all(|other| *other == axis || len(other) == 1);
        let pass = Pass::new(planner, combine, least, &terms, axis)?;
        if others_done && pass.results() == 1 {
            let divisor = (reduction == Reduction::Mean).then_some(count as f32);
            return pass.launch(planner, &[output], divisor);
        }

        let mut shape = terms[0].shape();
        shape[axis] = pass.results();
        let (totals, names) = (planner.partials(total, &shape, axis)?, ["input", "index"]);
        let partials = match combine {
            Combine::Best => vec![
                totals.written_as("key"),
                planner.partials(DType::I64, &shape, axis)?.written_as("output"),
            ],
            _ => vec![totals.written_as("output")],
        };
        pass.launch(planner, &partials, None)?;
        terms = partials.iter().zip(names).map(|(partial, name)| partial.read_as(name)).collect();
        // Keys are already turned so that the greatest wins.
        least = false;
    }
}
