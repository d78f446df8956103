//! How lanes are dealt to columns.

use std::fmt;

use crate::Caps;
use crate::planner::{Verdict, require_workgroup};
use crate::rows::Fold;

/// Words side by side in a workgroup, its lanes, and the lanes to aim for in a launch. Best first.
///
/// Eight words are a cache line. The last shape fits any device.
const SHAPES: [(usize, usize, usize); 5] =
    [(8, 256, 1 << 17), (32, 256, 1 << 17), (8, 256, 1 << 16), (8, 256, 1 << 18), (8, 64, 1 << 17)];

/// The fewest steps that are worth a lane's partial result, and the most that it takes.
const LANE_STEPS: [usize; 2] = [16, 1024];

/// The columns that one pass reduces.
pub(super) struct Columns {
    /// Words in a row of neighbouring columns.
    pub beside: usize,
    /// Steps down each.
    pub height: usize,
    /// Words in all.
    pub words: usize,
    /// Of the accumulators for one word.
    pub total_bytes: usize,
}

/// A workgroup's part of the columns.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Descent {
    /// Words side by side.
    pub breadth: u32,
    /// Lanes that share each of them: a power of two.
    pub ways: u32,
    /// Steps down, of all the ways together.
    pub steps: usize,
}

impl fmt::Display for Descent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "columns{}/ways{}/steps{}", self.breadth, self.ways, self.steps)
    }
}

impl Descent {
    /// A lane to each word of columns of `steps` steps.
    pub(super) fn alone(caps: &Caps, steps: usize) -> Self {
        Self { breadth: Fold::large_workgroup(caps), ways: 1, steps }
    }
}

impl Columns {
    /// Best first.
    pub(super) fn descents(&self, caps: &Caps) -> Vec<(Descent, Verdict)> {
        let mut descents: Vec<(Descent, Verdict)> = Vec::new();
        for (breadth, workgroup, lanes) in SHAPES {
            let most_ways = workgroup / breadth.min(self.beside.next_power_of_two());
            // Powers of four, so that a changing height goes through few kernels.
            let ways = most_ways.min(1 << (self.height.ilog2() & !1));
            let [fewest, most] = LANE_STEPS;
            // Spare lanes are better spent on width than on a fold.
            let ways = if self.words / self.height >= lanes { 1 } else { ways };
            let steps = ways * (self.words / lanes).clamp(fewest, most);
            let descent = Descent {
                breadth: (workgroup / ways) as u32,
                ways: ways as u32,
                steps: if self.height < 2 * steps { self.height } else { steps },
            };
            let slots = if ways > 1 { workgroup } else { 0 };
            let verdict = require_workgroup(caps, workgroup, slots * self.total_bytes);
            if descents.iter().all(|(other, _)| *other != descent) {
                descents.push((descent, verdict));
            }
        }
        descents
    }
}
