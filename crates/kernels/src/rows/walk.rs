use serde::Serialize;

use crate::planner::{Verdict, require};

/// A lane's steps along its row, for `lib/rows`. At each step the row's lanes take neighbouring words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Walk {
    /// Words in a row.
    words: u64,
    lanes: u32,
    /// Trips of the loop that a long row starts with.
    bursts: u64,
    /// Steps in each trip.
    burst_steps: u64,
    /// Steps written out after the loop. Only the last can pass the end of the row.
    steps: u64,
}

impl Walk {
    /// A walk of up to this many steps has no loop, so that all its loads can be in flight at once.
    pub(super) const MAX_UNROLLED: u64 = 16;

    const BURST_STEPS: u64 = 8;

    /// llvmpipe silently ends a lane's loops after 65,535 trips in all. This allows three walks.
    const MAX_BURSTS: u64 = 1 << 14;

    /// Holding more words than this costs enough registers to leave a GPU short of resident lanes.
    const MAX_HELD: u64 = 8;

    pub(crate) fn new(words: u64, lanes: u32) -> Self {
        let (whole, all) = (words / u64::from(lanes), words.div_ceil(lanes.into()));
        let bursts = if all <= Self::MAX_UNROLLED { 0 } else { whole / Self::BURST_STEPS };
        let steps = all - bursts * Self::BURST_STEPS;
        Self { words, lanes, bursts, burst_steps: Self::BURST_STEPS, steps }
    }

    pub(super) fn admit(&self) -> Verdict {
        require(self.bursts <= Self::MAX_BURSTS, "a row is too wide for one workgroup to walk")
    }

    /// Whether a lane can keep one operand's words in registers until after the fold.
    pub(crate) fn can_hold(&self) -> Verdict {
        let fits = self.bursts == 0 && self.steps <= Self::MAX_HELD;
        require(fits, "a lane's words do not fit its registers")
    }
}
