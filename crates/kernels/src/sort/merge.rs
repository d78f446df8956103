//! A stable merge sort.

use lanefold_core::{DType, Result};
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{Operand, Planner, key_dtype, register};
use crate::rows::{Lanes, Word, Words};

/// Runs of one need no search, so the first pass can merge many.
const FIRST_WAYS: usize = 32;
const WAYS: usize = 4;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Merge {
    /// Register types.
    input: &'static str,
    key: &'static str,
    descending: bool,
    first: bool,
    last: bool,
    lanes: Lanes,
}

impl Spec for Merge {
    const TEMPLATE: &str = "sort/merge";
}

/// Fills `indices` with the first of those that sort each line of `keys`.
pub(super) fn merge_runs(
    planner: &mut Planner<'_>,
    mut keys: Operand,
    descending: bool,
    indices: &Operand,
) -> Result<()> {
    let (line, wanted) = (keys.axes.len() - 1, indices.inner().len);
    let key = key_dtype(keys.dtype);
    // The kernel adds two places, and multiplies a run by the ways.
    planner.countable("steps of a sort", 2 * WAYS * keys.inner().len)?;

    // Two sets of scratch take turns.
    let (mut origins, mut spare) = (None::<Operand>, None::<[Operand; 2]>);
    let mut run = 1;
    loop {
        let (entries, first) = (keys.inner().len, origins.is_none());
        let ways = if first { FIRST_WAYS } else { WAYS };
        let (span, last) = (run * ways, run * ways >= entries);
        let kept = span.min(wanted);
        let mut shape = keys.shape();
        shape[line] = entries / span * kept + (entries % span).min(kept);
        let merged = match spare.take() {
            _ if last => None,
            Some(pair) => Some(pair.map(|scratch| scratch.narrow(line, 0, shape[line]))),
            None => Some([planner.temporary(key, &shape)?, planner.temporary(DType::U32, &shape)?]),
        };

        let mut lines = vec![keys.read_as("input")];
        lines.extend(origins.iter().map(|origins| origins.read_as("origin")));
        match &merged {
            Some([keys, origins]) => {
                lines.extend([keys.written_as("key"), origins.written_as("output")])
            }
            None => lines.push(indices.written_as("output")),
        }
        let place = Operand::counter("place", &keys.shape(), |axis| axis == line);
        let lines = lines.into_iter().map(|operand| operand.index_along(line, &[entries]));
        let words = Words::new([place].into_iter().chain(lines).collect());
        let searches = ways * (1 + run.ilog2() as usize);
        words.visiting(searches).launch(planner, Word(1), |launch, lanes| {
            for (name, value) in
                [("entries", entries), ("run", run), ("ways", ways), ("kept", kept)]
            {
                launch.param(name, value as u32);
            }
            let (input, key) = (keys.register(), register(key));
            Merge { input, key, descending: descending && first, first, last, lanes }
        })?;

        let Some([merged_keys, merged_origins]) = merged else { return Ok(()) };
        let used_keys = std::mem::replace(&mut keys, merged_keys);
        spare = origins.replace(merged_origins).map(|used_origins| [used_keys, used_origins]);
        run = kept;
    }
}
