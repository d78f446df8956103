//! The first few of a line, in passes that each keep that many of every chunk.

use std::fmt;

use lanefold_core::{DType, Result};
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{Axis, Operand, Planner, Verdict, require, require_workgroup};
use crate::rows::{Addressing, Fold};
use crate::{Caps, Route};

/// The most entries that a lane holds.
const MAX_HELD: u32 = 16;

/// Each lane compares its best with every other's, so a chunk gets more than this only if it keeps many.
const USUAL_MAX_LANES: u32 = 256;

/// A key and its origin.
const ENTRY_BYTES: u32 = 8;

/// How one pass deals out a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Selection {
    fold: Fold,
    /// Entries for each lane.
    held: u32,
    /// Room for each chunk's shortlist, however its entries lie.
    room: u32,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Select {
    /// The register type of the line, which only the first pass reads.
    input: Option<&'static str>,
    descending: bool,
    last: bool,
    selection: Selection,
    addressing: Addressing,
}

impl Spec for Select {
    const TEMPLATE: &str = "sort/select";
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "select/lanes{}/held{}", self.fold.lanes, self.held)
    }
}

impl Selection {
    /// The ways to keep `wanted` of each line of `keys`, best first.
    pub(super) fn all(
        caps: &Caps,
        keys: &Operand,
        wanted: usize,
        first: bool,
    ) -> Vec<(Self, Verdict)> {
        let class = |count: usize| (count.min(1 << 16) as u32).next_power_of_two();
        let (entries, wanted) = (class(keys.inner().len), class(wanted));
        let to_finish = Some(entries / MAX_HELD).filter(|&lanes| lanes <= USUAL_MAX_LANES);
        // With twice as many lanes as are kept, a shortlist is seldom much longer than that.
        let least = to_finish.map_or(64, |lanes| lanes.max(32)).max(2 * wanted);

        let mut all: Vec<(Self, Verdict)> = Vec::new();
        for (lanes, most) in [(1, MAX_HELD), (1, MAX_HELD / 2), (2, MAX_HELD), (4, MAX_HELD / 2)] {
            let lanes = (lanes * least).min(entries);
            let (fold, held) =
                (Fold::new(caps, Route::Workgroup, lanes, 0), (entries / lanes).min(most));
            let room = ((wanted - 1) * held + 1).max(lanes).next_multiple_of(2);
            let bytes = fold.rows * room * ENTRY_BYTES + fold.rows.next_multiple_of(4) * 12;
            let verdict = require(!first || keys.dtype != DType::I64, "the keys have 64 bits")
                .and(require_workgroup(caps, lanes as usize, bytes as usize));
            let selection = Self { fold, held, room };
            if all.iter().all(|(other, _)| *other != selection) {
                all.push((selection, verdict));
            }
        }
        all
    }

    /// Plans every pass, of which this is the first.
    pub(super) fn run(
        mut self,
        planner: &mut Planner<'_>,
        mut keys: Operand,
        descending: bool,
        indices: &Operand,
    ) -> Result<()> {
        let (line, wanted) = (keys.axes.len() - 1, indices.inner().len);
        // The last chunk reaches past the end.
        planner.countable("steps of a sort", 2 * keys.inner().len)?;
        let mut input = Some(keys.register());
        loop {
            let (entries, span) = (keys.inner().len, (self.fold.lanes * self.held) as usize);
            let (mut shape, chunks) = (keys.shape(), entries.div_ceil(span));
            shape[line] = entries / span * wanted + (entries % span).min(wanted);
            let last = chunks == 1;
            let kept =
                if last { indices.clone() } else { planner.temporary(DType::I64, &shape)? };

            shape[line] = chunks;
            let by_chunk = [keys.read_as("input"), kept.written_as("output")]
                .map(|operand| operand.index_along(line, &[chunks]));
            let chunk = Operand::counter("chunk", &shape, |axis| axis == line);
            let operands = [chunk].into_iter().chain(by_chunk);
            let operands = operands.map(|operand| operand.insert(line + 1, Axis::UNIT)).collect();
            planner.launch_rows(operands, self.fold.rows, span, |launch, addressing| {
                launch.param("entries", entries as u32);
                launch.param("kept", wanted as u32);
                let descending = descending && input.is_some();
                Select { input, descending, last, selection: self, addressing }
            })?;
            if last {
                return Ok(());
            }
            (keys, input) = (kept, None);
            let valid = Self::all(planner.caps, &keys, wanted, false).into_iter();
            self =
                valid.filter(|(_, verdict)| verdict.is_ok()).map(|it| it.0).next().unwrap_or(self);
        }
    }
}
