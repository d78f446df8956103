//! Ops that take an index from one operand to find an element of another.

mod gather;
mod scatter;

pub(crate) use gather::{PADDING, Strays, gather_elements, move_indexed, plan_gather};
pub(crate) use scatter::plan_scatter;

use crate::planner::{LaunchBuilder, Operand};

/// Tells a kernel which indices are in range, and which of them fall in this `window`.
pub(crate) fn describe_window(
    launch: &mut LaunchBuilder,
    whole: &Operand,
    first: u32,
    window: &Operand,
) {
    launch.param("limit", whole.across.len as u32);
    launch.param("first", first);
    launch.param("window", window.across.len as u32);
    launch.may_fault();
}
