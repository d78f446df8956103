//! Kernels that a runtime needs for itself. They are no op, and their plans say what to bind.

mod probe;
mod transfer;

pub use probe::Probe;
pub(crate) use transfer::copy_into_plan;
pub use transfer::{plan_copy, plan_patch};
