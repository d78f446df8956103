//! Images as kernels read them.

use lanefold_core::{Result, Scalar};

use crate::map::{copy, fill};
use crate::planner::{Axis, Operand, Planner};

/// `[B, H, W, C]`, where one dimension has a height of 1.
pub(super) fn planar(operand: Operand) -> Operand {
    let operand = operand.clone().broadcast(&operand.shape());
    if operand.axes.len() == 3 { operand.insert(1, Axis::UNIT) } else { operand }
}

/// Makes one axis of the three that start at `first`, if strides can say that.
pub(super) fn merged(operand: &Operand, first: usize) -> Option<Operand> {
    let mut merged = operand.clone();
    let axes = merged.axes.drain(first..first + 3).collect::<Vec<_>>();
    let axis = axes.into_iter().try_fold(Axis::UNIT, Axis::joined)?;
    Some(merged.insert(first, axis))
}

/// `operand` if it `suits`, and otherwise a contiguous copy whose last axis is padded with zeros to `width`.
pub(super) fn packed(
    planner: &mut Planner<'_>,
    operand: Operand,
    width: usize,
    suits: bool,
) -> Result<Operand> {
    let (mut shape, len) = (operand.shape(), operand.inner().len);
    if suits && len == width && planner.steps_in_window(&operand, Axis::new(2, 1)) == usize::MAX {
        return Ok(operand);
    }
    let last = shape.len() - 1;
    shape[last] = width;
    let scratch = planner.temporary(operand.dtype, &shape)?;
    planner.preparing(|planner| {
        if width > len {
            fill(planner, &scratch, Scalar::Int(0))?;
        }
        copy(planner, &operand, &scratch.clone().narrow(last, 0, len))
    })?;
    Ok(Operand { label: operand.label, ..scratch })
}
