use serde::Serialize;

use crate::planner::{Verdict, require};

/// A lane's steps along its row, for `lib/rows`. At each step the row's lanes take neighbouring words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Walk {
    /// Words in a row, or the most that a ragged row has.
    words: u64,
    /// The row's true length is a parameter.
    ragged: bool,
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

    /// A capacity for a ragged row. They double, but more coarsely where rows are cheap or looped over.
    pub(super) fn size_class(words: u64) -> u64 {
        const LOOPED: u64 = 1 << 16;
        let short = [1, 4, 16, 64].into_iter().find(|&class| words <= class);
        short.unwrap_or(words.next_power_of_two().min(LOOPED))
    }

    pub(crate) fn new(words: u64, lanes: u32, ragged: bool) -> Self {
        let (whole, all) = (words / u64::from(lanes), words.div_ceil(lanes.into()));
        let bursts = if all <= Self::MAX_UNROLLED { 0 } else { whole / Self::BURST_STEPS };
        let steps = all - bursts * Self::BURST_STEPS;
        Self { words, ragged, lanes, bursts, burst_steps: Self::BURST_STEPS, steps }
    }

    pub(super) fn admit(words: u64, lanes: u32) -> Verdict {
        let bursts = words / (Self::BURST_STEPS * u64::from(lanes));
        require(bursts <= Self::MAX_BURSTS, "a row is too wide for one workgroup to walk")
    }

    /// Whether a lane can keep one operand's words in registers until after the fold.
    pub(crate) fn can_hold(&self) -> Verdict {
        let fits = self.bursts == 0 && self.steps <= Self::MAX_HELD;
        require(fits, "a lane's words do not fit its registers")
    }
}
