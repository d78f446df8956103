use std::fmt;

use lanefold_core::{DType, Result};

use super::{DEVICE_LANES, Fold, Route, Rows, Walk, widest_word};
use crate::Caps;
use crate::planner::{Planner, Verdict};

/// Words that a lane should have in flight, to hide the latency of memory and share the cost of the fold.
const WORDS_PER_LANE: u64 = 4;

/// Up to this many lanes take one word each, as fewer would split a cache line between steps.
const COALESCED_LANES: u64 = 16;

/// A larger workgroup idles more lanes at its barrier, so only a row that needs one gets one.
const USUAL_MAX_LANES: u64 = 256;

/// One way to spread rows over lanes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    /// Elements that a lane moves at a time.
    pub word: u32,
    pub fold: Fold,
    pub walk: Walk,
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Fold { lanes, rows, route, .. } = self.fold;
        write!(f, "word{}/lanes{lanes}/rows{rows}/{route}", self.word)
    }
}

/// A tiling for a kernel that needs a row's words again after a fold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holding {
    pub tiling: Tiling,
    /// It keeps them in registers, rather than walk the row again.
    pub held: bool,
}

impl fmt::Display for Holding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.tiling, if self.held { "held" } else { "rewalked" })
    }
}

impl Rows {
    /// Chooses among [`Rows::tilings`], each both held and walked again.
    pub(crate) fn choose_holding(&self, planner: &mut Planner<'_>, folds: u32) -> Result<Holding> {
        let both = |(tiling, verdict): (Tiling, Verdict)| {
            [
                (Holding { tiling, held: true }, verdict.and(tiling.walk.can_hold())),
                (Holding { tiling, held: false }, verdict),
            ]
        };
        planner.choose(self.tilings(planner.caps, folds).into_iter().flat_map(both).collect())
    }

    /// Tilings of ragged rows that each have a workgroup, and so may branch round barriers. Most lanes first.
    pub(crate) fn lone_tilings(
        &self,
        caps: &Caps,
        word: u32,
        folds: u32,
    ) -> Vec<(Tiling, Verdict)> {
        let word = if self.admit(word).is_ok() { word } else { 1 };
        let length = (self.width / word as usize) as u64;
        let words = Walk::size_class(length);
        let most = words.min(caps.workgroup_lanes.into()).max(Fold::MIN_WORKGROUP.into()).ilog2();
        let tiling = |lanes| {
            let fold = Fold::new(caps, Route::preferred(caps, lanes), lanes, lanes);
            let verdict = Walk::admit(length, lanes).and(fold.admit(caps, folds));
            (Tiling { word, fold, walk: Walk::new(words, lanes, true) }, verdict)
        };
        (Fold::MIN_WORKGROUP.ilog2()..=most).rev().map(|log| tiling(1 << log)).collect()
    }

    /// The tilings worth considering for a kernel that folds `folds` times, best first.
    ///
    /// The widest word that fits comes with every route and a spread of lane counts; the others once each.
    pub(crate) fn tilings(&self, caps: &Caps, folds: u32) -> Vec<(Tiling, Verdict)> {
        let (lead, widest) = (&self.operands[0], widest_word(&self.operands[0]));
        // Each size of word multiplies the kernels that a changing width goes through.
        let worthwhile = |&word: &u32| {
            !self.ragged || [1, widest].contains(&word) || word as usize * lead.dtype.size() == 4
        };
        // bf16 takes more arithmetic, which with one fold is better hidden by twice the rows in a workgroup.
        // Not so a kernel with so many registers that few lanes fit a core.
        let mut workgroups = [Fold::MIN_WORKGROUP, Fold::large_workgroup(caps)];
        let is_light = folds == 1 && self.device_lanes >= DEVICE_LANES;
        if is_light && self.operands.iter().any(|operand| operand.dtype == DType::BF16) {
            workgroups.reverse();
        }
        let [workgroup, other_workgroup] = workgroups;

        let mut tilings = Vec::new();
        let mut explored = false;
        for word in (0..=widest.ilog2()).rev().map(|log| 1 << log).filter(worthwhile) {
            let (length, fits) = (self.width.div_ceil(word as usize) as u64, self.admit(word));
            let words = if self.ragged { Walk::size_class(length) } else { length };
            let mut consider = |route, lanes, workgroup| {
                let (fold, walk) = (
                    Fold::new(caps, route, lanes, workgroup),
                    Walk::new(words, lanes, self.ragged),
                );
                let verdict = fits.and(Walk::admit(length, lanes)).and(fold.admit(caps, folds));
                tilings.push((Tiling { word, fold, walk }, verdict));
            };
            let best = best_lanes(caps, self.device_lanes.div_ceil(self.count as u64), words);
            if fits.is_err() || std::mem::replace(&mut explored, true) {
                consider(Route::preferred(caps, best), best, workgroup);
                continue;
            }
            let spread = [best, best / 2, best * 2, best / 4, best * 4].into_iter();
            for lanes in spread.filter(|&lanes| (1..2 * words).contains(&lanes.into())) {
                Route::ALL.iter().for_each(|&route| consider(route, lanes, workgroup));
            }
            if best.max(workgroup) != best.max(other_workgroup) {
                consider(Route::preferred(caps, best), best, other_workgroup);
            }
        }
        tilings
    }
}

/// Lanes for a row of `words` words: just enough, unless it takes more `to_fill_device`.
fn best_lanes(caps: &Caps, to_fill_device: u64, words: u64) -> u32 {
    let round_down = |lanes: u64| 1 << lanes.max(1).ilog2();
    let for_speed = round_down(words / WORDS_PER_LANE).max(COALESCED_LANES);
    let to_fill_device = to_fill_device.next_power_of_two();
    let to_unroll = words.div_ceil(Walk::MAX_UNROLLED).next_power_of_two();
    let wanted = for_speed.max(to_fill_device).min(USUAL_MAX_LANES).max(to_unroll);
    wanted.min(words.next_power_of_two()).min(round_down(caps.workgroup_lanes.into())) as u32
}
