//! The ops of a mixture of experts.

mod accumulate;

pub(crate) use accumulate::plan_accumulate;
