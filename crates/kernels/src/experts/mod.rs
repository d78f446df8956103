//! The ops of a mixture of experts.

mod accumulate;

pub(crate) use accumulate::{accumulate, plan_accumulate};
