//! The second pass of an attention whose keys were split between workgroups.

use lanefold_core::{DType, Result};
use serde::Serialize;

use super::variant::Slices;
use super::{Ending, HEAD_AXES, Scaling};
use crate::kernel::Spec;
use crate::planner::{Axis, Operand, Planner};
use crate::rows::{Addressing, Fold};

/// The most lanes that share a head.
const MAX_LANES: u32 = 64;

/// With no more splits than this, a lane takes them all, and the rest of the workgroup takes other queries.
const FEW_SPLITS: usize = 8;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Merge {
    /// In a workgroup.
    queries: u32,
    value: Slices,
    ending: Ending,
    addressing: Addressing,
}

impl Spec for Merge {
    const TEMPLATE: &str = "attention/merge";
}

/// For each head, token and split: the weighted sum of values, and the peak and total of the weights.
pub(super) struct Partials {
    sums: Operand,
    statistics: Operand,
    splits: usize,
}

impl Partials {
    pub(super) fn new(planner: &mut Planner<'_>, output: &Operand, splits: usize) -> Result<Self> {
        let mut of_width = |width| {
            let shape =
                [&output.shape()[..HEAD_AXES], &[output.across.len * splits, width]].concat();
            planner.temporary(DType::F32, &shape)
        };
        Ok(Self {
            sums: of_width(output.inner().len)?,
            statistics: of_width(2)?.in_words(2),
            splits,
        })
    }

    /// As the first pass takes them.
    pub(super) fn to_write(&self, word: u32) -> [Operand; 2] {
        [self.sums.written_as("output").in_words(word), self.statistics.written_as("statistics")]
            .map(|operand| operand.index_along(HEAD_AXES, &[]))
    }

    pub(super) fn merge(
        self,
        planner: &mut Planner<'_>,
        output: Operand,
        sink: Option<Operand>,
        scaling: Scaling,
    ) -> Result<()> {
        let (tokens, size, word) = (output.across, output.inner().len, output.word.min(4));
        let by_token = |operand: Operand| {
            operand.split(HEAD_AXES, self.splits).index_along(HEAD_AXES + 1, &[])
        };
        let mut operands = vec![
            Operand { across: Axis::UNIT, word, ..output }.insert(HEAD_AXES, tokens),
            by_token(self.sums.read_as("sums").in_words(word)),
            by_token(self.statistics.read_as("statistics")),
        ];
        let ending = Ending { partial: false, sink: sink.is_some() };
        operands.extend(sink.map(|sink| sink.insert(HEAD_AXES, Axis::repeat(tokens.len))));

        let lanes = (size as u32 / word).next_power_of_two().min(MAX_LANES);
        let with_workgroup =
            |workgroup: u32| Slices::new(size, word, lanes, (workgroup / lanes).ilog2());
        let large = with_workgroup(Fold::large_workgroup(planner.caps));
        let (value, queries) = if self.splits <= FEW_SPLITS {
            (with_workgroup(lanes), Fold::MIN_WORKGROUP / lanes)
        } else if large.bytes() <= planner.caps.workgroup_bytes {
            (large, 1)
        } else {
            (with_workgroup(lanes), 1)
        };
        planner.launch_rows(operands, queries, self.splits, |launch, addressing| {
            launch.param("splits", self.splits as u32);
            scaling.pass(launch);
            Merge { queries, value, ending, addressing }
        })
    }
}
