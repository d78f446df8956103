use std::hash::BuildHasher;

use lanefold_core::{Error, Op};
use rustc_hash::FxBuildHasher;

/// How a plan reports an index that is out of range, which only its kernels can see.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// What a kernel then stores in the first `u32` of [`Source::Fault`](crate::Source::Fault). Never 0.
    pub code: u32,
    /// What that means.
    pub error: Error,
}

impl Fault {
    pub(crate) fn of(op: &Op) -> Self {
        let error = op.out_of_range();
        Self { code: (FxBuildHasher.hash_one(error.to_string()) >> 32) as u32 | 1, error }
    }
}
