use lanefold_core::op::{Gather, Scatter, ScatterKind};
use lanefold_core::{Array, Desc, Layout, Result};

use crate::lines::indices;
use crate::map::add;

/// For each element of `shape`, where it lies in `whole` once its place along `axis` is the one in `picks`.
fn redirect(whole: &Layout, axis: usize, shape: &[usize], picks: Vec<usize>) -> Result<Vec<usize>> {
    let mut strides = whole.strides().to_vec();
    let stride = std::mem::take(&mut strides[axis]) as usize;
    let starts = Layout::new(shape, &strides, 0)?.positions();
    Ok(starts.zip(picks).map(|(start, pick)| start + pick * stride).collect())
}

/// Repeats each of `picks` across its slice, as if `whole` had one slice along `axis` for each.
fn spread(whole: &Layout, axis: usize, picks: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let mut shape = whole.shape().to_vec();
    shape[axis] = picks.len();
    let (inner, len) = (shape[axis + 1..].iter().product::<usize>(), shape.iter().product());
    (shape, (0..len).map(|at| picks[at / inner % picks.len()]).collect())
}

pub(crate) fn gather(op: &Gather, inputs: &[Array], output: &Desc) -> Result<Array> {
    let (input, index, whole) = (&inputs[0], &inputs[1], inputs[0].desc().layout());
    let axis = whole.axis(op.axis)?;
    let picks = indices(*op, index, whole.shape()[axis])?;
    let (shape, picks) =
        if op.slices { spread(whole, axis, &picks) } else { (index.shape().into(), picks) };
    let size = input.dtype().size();
    let elements = redirect(whole, axis, &shape, picks)?
        .into_iter()
        .map(|at| &input.bytes()[at * size..][..size]);
    Array::new(output.dtype(), output.shape(), elements.flatten().copied().collect())
}

pub(crate) fn scatter(op: &Scatter, inputs: &[Array]) -> Result<Array> {
    let (input, index, source, whole) =
        (&inputs[0], &inputs[1], &inputs[2], inputs[0].desc().layout());
    let axis = whole.axis(op.axis)?;
    let picks = indices(*op, index, whole.shape()[axis])?;
    let picks =
        if op.kind == ScatterKind::AddSlices { spread(whole, axis, &picks).1 } else { picks };
    let mut values: Vec<_> = input.values().collect();
    for (at, value) in
        redirect(whole, axis, source.shape(), picks)?.into_iter().zip(source.values())
    {
        values[at] = if op.kind == ScatterKind::Replace { value } else { add(values[at], value) };
    }
    Array::from_values(input.dtype(), input.shape(), values)
}
