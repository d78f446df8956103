//! The kernel for an input of a few lines, whose time is that of reading the weights.

use std::cmp::Reverse;
use std::fmt;

use lanefold_core::Quant;
use serde::Serialize;

use super::factor::Reading;
use super::launch::Product;
use super::variant::Problem;
use crate::kernel::Spec;
use crate::planner::Verdict;
use crate::rows::Fold;
use crate::{Caps, Route};

/// With more, arithmetic takes longer than the weights' trip, and tiles do it better.
pub(crate) const MAX_LINES: usize = 8;

/// The most sums that a lane keeps.
const MAX_SUMS: u32 = 32;

/// Lines of weights that a lane reads, its pieces of each at a time, and the most lanes to a line. Best first.
const DENSE: &[[u32; 3]] =
    &[[2, 1, 256], [4, 1, 256], [4, 1, 128], [8, 1, 128], [2, 1, 64], [1, 1, 128]];
const QUANTISED: &[[u32; 3]] =
    &[[8, 4, 128], [4, 2, 128], [4, 2, 256], [8, 2, 128], [4, 4, 64], [2, 2, 128], [1, 2, 128]];

/// With fewer lanes than this, a large GPU waits on each one's turns, so they get less to do.
const ENOUGH_LANES: usize = 1 << 15;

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
        if input.lines > MAX_LINES || !weights.lengthwise || input.reading == Reading::Patches {
            return all;
        }
        let lines = input.lines.next_power_of_two() as u32;
        let mut shapes = if weights.format.is_some() { QUANTISED } else { DENSE }.to_vec();
        let groups = |columns: u32| problem.batch * weights.lines.div_ceil(columns as usize);
        let turns = |pieces: u32| (*depth as u32).div_ceil(weights.word * pieces);
        shapes.retain(|shape| shape[0] * lines <= MAX_SUMS);
        shapes.sort_by_key(|&[columns, pieces, most]| {
            let lanes = groups(columns).saturating_mul(turns(pieces).min(most) as usize);
            // Four pieces of 8-bit codes take too many registers.
            let crowded = pieces == 4 && weights.format == Some(Quant::Q8_0);
            (crowded, Reverse(if weights.format.is_some() { lanes.min(ENOUGH_LANES) } else { 0 }))
        });
        for [columns, pieces, most] in shapes {
            // Two turns for each lane share the cost of the fold. Powers of four keep kernels few.
            let wanted = ENOUGH_LANES / groups(columns);
            let lanes = (wanted as u32).clamp(turns(pieces) / 2, turns(pieces)).max(1).ilog2();
            let lanes = most.min(1 << if lanes >= 5 { lanes } else { lanes & !1 });
            let fold = Fold::new(caps, Route::preferred(caps, lanes), lanes, 0);
            let vector = Self { lines, columns, pieces, fold };
            if all.iter().all(|(other, _)| *other != vector) {
                let sums = lines * (columns + u32::from(input.reading == Reading::Normed));
                all.push((vector, fold.admit(caps, sums.div_ceil(4))));
            }
        }
        all
    }
}
