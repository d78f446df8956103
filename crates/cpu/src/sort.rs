use lanefold_core::op::Sort;
use lanefold_core::{Array, DType, Desc, Result, Scalar};

use crate::lines::map_lines;
use crate::map::compare;

pub(crate) fn sort(op: &Sort, input: &Array) -> Result<Vec<Array>> {
    let (axis, mut shape) = (input.desc().layout().axis(op.axis)?, input.shape().to_vec());
    shape[axis] = op.k.unwrap_or(shape[axis]);
    let sorted = |dtype, pick: fn(&[Scalar], usize) -> Scalar| {
        map_lines(input, axis, &Desc::contiguous(dtype, &shape)?, |_, line| {
            order(line, op.descending)[..shape[axis]].iter().map(|&at| pick(line, at)).collect()
        })
    };
    let values = op.k.map(|_| sorted(input.dtype(), |line, index| line[index]));
    values.into_iter().chain([sorted(DType::I64, |_, index| Scalar::Int(index as i64))]).collect()
}

/// The indices that sort `line`, stably.
pub(crate) fn order(line: &[Scalar], descending: bool) -> Vec<usize> {
    let mut order: Vec<_> = (0..line.len()).collect();
    order.sort_by(|&a, &b| {
        let (a, b) = if descending { (line[b], line[a]) } else { (line[a], line[b]) };
        compare(a, b).unwrap_or(a.to_f64().is_nan().cmp(&b.to_f64().is_nan()))
    });
    order
}
