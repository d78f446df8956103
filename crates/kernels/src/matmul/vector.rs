//! The kernel for an input of a few lines, whose time is that of reading the weights.

use std::fmt;

use serde::Serialize;

use super::launch::Product;
use super::variant::Problem;
use crate::kernel::Spec;
use crate::planner::Verdict;
use crate::rows::Fold;
use crate::{Caps, Route};

/// With more, arithmetic takes longer than the weights' trip, and tiles do it better.
pub(super) const MAX_LINES: usize = 8;

/// The most sums that a lane keeps.
const MAX_SUMS: u32 = 32;

/// Lines of weights that a lane reads, its pieces of each at a time, and the most lanes to a line. Best first.
const DENSE: &[[u32; 3]] =
    &[[2, 1, 256], [4, 1, 256], [4, 1, 128], [8, 1, 128], [2, 1, 64], [1, 1, 128]];
const QUANTISED: &[[u32; 3]] =
    &[[8, 4, 128], [4, 4, 64], [4, 2, 256], [2, 4, 64], [8, 2, 128], [4, 2, 128], [1, 2, 128]];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Vector {
    /// Of the input: a power of two, with the last repeated to fill it.
    lines: u32,
    /// Lines of weights.
    pub columns: u32,
    pub pieces: u32,
    pub fold: Fold,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct VectorKernel {
    pub product: Product,
    /// The lines end inside a word.
    pub ragged: bool,
    #[serde(flatten)]
    pub vector: Vector,
}

impl Spec for VectorKernel {
    const TEMPLATE: &str = "matmul/vector";
}

impl fmt::Display for Vector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "vector/columns{}/pieces{}/lanes{}", self.columns, self.pieces, self.fold.lanes)
    }
}

impl Vector {
    pub(super) fn all(caps: &Caps, problem: &Problem) -> Vec<(Self, Verdict)> {
        let (Problem { input, weights, depth, .. }, mut all) = (problem, Vec::new());
        if input.lines > MAX_LINES || !weights.lengthwise {
            return all;
        }
        let lines = input.lines.next_power_of_two() as u32;
        let shapes = if weights.quantised { QUANTISED } else { DENSE };
        for &[columns, pieces, most] in shapes.iter().filter(|shape| shape[0] * lines <= MAX_SUMS) {
            // At least two turns for each lane share the cost of the fold. Powers of four keep kernels few.
            let turns = (*depth as u32 / (2 * weights.word * pieces)).max(1);
            let lanes =
                if turns >= 32 { most.min(1 << turns.ilog2()) } else { 1 << (turns.ilog2() & !1) };
            let fold = Fold::new(caps, Route::preferred(caps, lanes), lanes, 0);
            let vector = Self { lines, columns, pieces, fold };
            if all.iter().all(|(other, _)| *other != vector) {
                all.push((vector, fold.admit(caps, (lines * columns).div_ceil(4))));
            }
        }
        all
    }
}
