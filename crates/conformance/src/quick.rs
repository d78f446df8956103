use std::collections::BTreeMap;

use lanefold_core::{Op, Result};

use crate::table::Family;
use crate::{Case, cases};

const MAX_BYTES: u64 = 256 << 10;

/// One case in this many of an op's is taken.
const STRIDE: usize = 16;

/// A sample of [`cases`], for devices that are slow to compile.
///
/// It has small cases of every op, where all the pointwise ones count as one.
pub fn quick_cases() -> Result<Vec<Case>> {
    let mut by_op = BTreeMap::<_, Vec<_>>::new();
    for case in cases()? {
        let is_empty = case.placed().any(|(operand, _)| operand.desc.layout().is_empty());
        if !is_empty && case.buffer_sizes().iter().sum::<u64>() <= MAX_BYTES {
            let op = if matches!(case.op, Op::Map(_)) { "" } else { case.op.name() };
            by_op.entry((Family::of(&case.op)?.name, op)).or_default().push(case);
        }
    }
    let sample = |cases: Vec<Case>| {
        let middle = cases.len() / 2 % STRIDE;
        cases.into_iter().skip(middle).step_by(STRIDE)
    };
    Ok(by_op.into_values().flat_map(sample).collect())
}
