//! One pass of a reduction: along rows by folding, or down columns with a lane for each word.

use std::fmt;

use lanefold_core::Result;
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{LaunchBuilder, Operand, Planner};
use crate::rows::{Addressing, Fold, Lanes, Rows, Tiling, Walk, Words, widest_word};

/// A longer row is shared between workgroups.
const ROW_CHUNK: usize = 1 << 14;

/// The fewest steps down a column that are worth a partial result, and the most that a lane takes.
const COLUMN_CHUNKS: [usize; 2] = [64, 1024];

/// Neighbouring elements that lanes should read together, for the reads to coalesce.
const COALESCED_ELEMENTS: usize = 256;

/// Column lanes are few and long-lived, so small workgroups spread them over more of the device.
const COLUMN_WORKGROUP: u32 = 64;

/// Lanes to aim for down columns, and the loads that each has in flight, best first.
const DESCENTS: [Descent; 6] = [
    Descent { lanes: 1 << 16, burst: 8 },
    Descent { lanes: 1 << 15, burst: 16 },
    Descent { lanes: 1 << 15, burst: 8 },
    Descent { lanes: 1 << 16, burst: 16 },
    Descent { lanes: 1 << 17, burst: 8 },
    Descent { lanes: 1 << 17, burst: 4 },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Combine {
    Add,
    Mul,
    Minimum,
    Maximum,
    /// The first index of the greatest key.
    Best,
}

/// For `reduce/terms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
struct Reducer {
    combine: Combine,
    /// Register types.
    input: &'static str,
    index: Option<&'static str>,
    total: &'static str,
    least: bool,
    masked: bool,
    /// Keys are stored beside their indices, for another pass.
    partial: bool,
    divides: bool,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct ReduceRows {
    reducer: Reducer,
    word: u32,
    fold: Fold,
    walk: Walk,
    addressing: Addressing,
}

impl Spec for ReduceRows {
    const TEMPLATE: &str = "reduce/rows";
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct ReduceColumns {
    reducer: Reducer,
    burst: u32,
    lanes: Lanes,
}

impl Spec for ReduceColumns {
    const TEMPLATE: &str = "reduce/columns";
}

#[derive(Clone, Copy)]
struct Descent {
    lanes: usize,
    burst: u32,
}

impl fmt::Display for Descent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "columns/lanes{}/burst{}", self.lanes, self.burst)
    }
}

/// A stretch of the axis, seen as `[blocks, steps, ways]`. Reducing the steps leaves the other two.
#[derive(Clone, Copy)]
struct Stretch {
    blocks: usize,
    steps: usize,
    ways: usize,
}

pub(super) struct Pass<'a> {
    combine: Combine,
    least: bool,
    /// The input, and its mask or its indices.
    terms: &'a [Operand],
    axis: usize,
    /// `None` along rows.
    descent: Option<Descent>,
    stretches: Vec<Stretch>,
}

impl<'a> Pass<'a> {
    /// The axes of `terms` are in the order that the input has them in memory.
    pub(super) fn new(
        planner: &mut Planner<'_>,
        combine: Combine,
        least: bool,
        terms: &'a [Operand],
        axis: usize,
    ) -> Result<Self> {
        let (input, along) = (&terms[0], terms[0].axes[axis]);
        let nearer = input.axes.iter().filter(|other| (1..along.stride).contains(&other.stride));
        let beside: usize = nearer.map(|other| other.len).product();
        let in_reach = terms.iter().map(|term| planner.steps_in_window(term, term.axes[axis]));
        let in_reach = in_reach.min().unwrap_or(usize::MAX);
        if beside == 1 {
            return Ok(Self::cut(combine, least, terms, axis, ROW_CHUNK.min(in_reach), 1, None));
        }

        let descent = planner.choose(DESCENTS.map(|descent| (descent, Ok(()))).into())?;
        let [fewest, most] = COLUMN_CHUNKS;
        let to_fill_device = input.len() / widest_word(input) as usize / descent.lanes;
        let steps =
            if along.len <= 2 * fewest { along.len } else { to_fill_device.clamp(fewest, most) };
        // Where columns are few, neighbouring lanes take neighbouring rows too.
        let ways = (COALESCED_ELEMENTS / beside).next_power_of_two();
        let ways = if steps * ways <= along.len.min(in_reach) { ways } else { 1 };
        Ok(Self::cut(combine, least, terms, axis, steps.min(in_reach), ways, Some(descent)))
    }

    /// Sums each run of `steps` neighbours along the axis.
    pub(super) fn in_chunks(terms: &'a [Operand], axis: usize, steps: usize) -> Self {
        let along_rows = terms[0].axes[axis].stride.unsigned_abs() == 1;
        Self::cut(Combine::Add, false, terms, axis, steps, 1, (!along_rows).then_some(DESCENTS[0]))
    }

    /// Cuts the axis into blocks of `steps` for each of `ways`, and then what is left.
    fn cut(
        combine: Combine,
        least: bool,
        terms: &'a [Operand],
        axis: usize,
        steps: usize,
        ways: usize,
        descent: Option<Descent>,
    ) -> Self {
        let len = terms[0].axes[axis].len;
        let rest = len % (steps * ways);
        let mut stretches = vec![
            Stretch { blocks: len / (steps * ways), steps, ways },
            Stretch { blocks: 1, steps: rest / ways, ways },
            Stretch { blocks: 1, steps: rest % ways, ways: 1 },
        ];
        stretches.retain(|stretch| stretch.blocks * stretch.steps > 0);
        Self { combine, least, terms, axis, descent, stretches }
    }

    /// The length that the axis is reduced to.
    pub(super) fn results(&self) -> usize {
        self.stretches.iter().map(|stretch| stretch.blocks * stretch.ways).sum()
    }

    /// `outputs` are like the terms, but for having [`Pass::results`] along the axis.
    pub(super) fn launch(
        &self,
        planner: &mut Planner<'_>,
        outputs: &[Operand],
        divisor: Option<f32>,
    ) -> Result<()> {
        let Self { combine, least, terms, axis, .. } = *self;
        let named = |name| terms.iter().find(|term| term.name == name);
        let reducer = Reducer {
            combine,
            input: terms[0].register(),
            index: named("index").map(Operand::register),
            total: if combine == Combine::Best { "vec3u" } else { outputs[0].register() },
            least,
            masked: named("mask").is_some(),
            partial: outputs.len() > 1,
            divides: divisor.is_some(),
        };
        let pass_divisor = |launch: &mut LaunchBuilder| {
            divisor.into_iter().for_each(|count| launch.param("count", count));
        };

        let (mut start, mut done) = (0, 0);
        for &Stretch { blocks, steps, ways } in &self.stretches {
            let cut = |operand: &Operand, start, steps| {
                let part = operand.clone().narrow(axis, start, blocks * steps * ways);
                part.split(axis, ways).split(axis, steps)
            };
            let terms = terms.iter().map(|term| cut(term, start, steps));
            let operands = terms.chain(outputs.iter().map(|output| cut(output, done, 1)));
            if let Some(Descent { burst, .. }) = self.descent {
                let words = Words::new(
                    operands.map(|operand| operand.index_along(axis + 1, &[])).collect(),
                );
                let words = words.visiting(steps).in_workgroups_of(COLUMN_WORKGROUP);
                words.plan(planner, widest_word(&self.terms[0]), &[], |launch, lanes| {
                    pass_divisor(launch);
                    launch.param("steps", steps as u32);
                    ReduceColumns { reducer, burst, lanes }
                })?;
            } else {
                let rows =
                    Rows::ragged(operands.map(|operand| operand.move_last(axis + 1)).collect());
                let tiling @ Tiling { word, fold, walk } =
                    planner.choose(rows.tilings(planner.caps, 1))?;
                rows.launch(planner, &tiling, |launch, addressing| {
                    pass_divisor(launch);
                    ReduceRows { reducer, word, fold, walk, addressing }
                })?;
            }
            (start, done) = (start + blocks * steps * ways, done + blocks * ways);
        }
        Ok(())
    }
}
