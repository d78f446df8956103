use lanefold_core::{Error, Op};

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
        Self { code: code_of(op.name()), error: op.out_of_range() }
    }
}

pub(crate) fn code_of(op: &str) -> u32 {
    1 + Op::names().take_while(|&name| name != op).count() as u32
}
