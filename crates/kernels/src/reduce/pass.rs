//! One pass of a reduction: along rows by folding, or down columns with a lane for each word.

use lanefold_core::{DType, Result};
use serde::Serialize;

use super::descent::{Columns, Descent};
use crate::Caps;
use crate::kernel::Spec;
use crate::planner::{LaunchBuilder, Operand, Planner};
use crate::rows::{Addressing, Fold, Lanes, Rows, Tiling, Walk, Words, widest_word};

/// A longer row is shared between workgroups.
pub(super) const ROW_CHUNK: usize = 1 << 14;

/// Loads that a lane has in flight down a column.
const BURST: u32 = 8;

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
    /// log2 of the lanes that share a word.
    levels: u32,
    lanes: Lanes,
}

impl Spec for ReduceColumns {
    const TEMPLATE: &str = "reduce/columns";
}

pub(super) struct Pass<'a> {
    combine: Combine,
    least: bool,
    /// The input, and its mask or its indices.
    terms: &'a [Operand],
    axis: usize,
    /// `None` along rows.
    descent: Option<Descent>,
    /// Neighbours along the axis that make one result. The last result may have fewer.
    steps: usize,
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
            let steps = ROW_CHUNK.min(in_reach);
            return Ok(Self { combine, least, terms, axis, descent: None, steps });
        }

        let word = widest_word(input) as usize;
        let total_bytes = match combine {
            Combine::Best if input.dtype == DType::I64 => 16,
            _ if input.dtype.is_float() && combine != Combine::Best => 4,
            _ => 8,
        };
        let columns = Columns {
            beside: beside.div_ceil(word),
            height: along.len.min(in_reach),
            words: input.len().div_ceil(word),
            total_bytes: word * total_bytes,
        };
        let descent = planner.choose(columns.descents(planner.caps))?;
        Ok(Self { combine, least, terms, axis, descent: Some(descent), steps: descent.steps })
    }

    /// Sums each run of `steps` neighbours along the axis.
    pub(super) fn in_chunks(caps: &Caps, terms: &'a [Operand], axis: usize, steps: usize) -> Self {
        let along_rows = terms[0].axes[axis].stride.unsigned_abs() == 1;
        let descent = (!along_rows).then(|| Descent::alone(caps, steps));
        Self { combine: Combine::Add, least: false, terms, axis, descent, steps }
    }

    /// The length that the axis is reduced to.
    pub(super) fn results(&self) -> usize {
        self.terms[0].axes[self.axis].len.div_ceil(self.steps)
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
            total: match combine {
                Combine::Best if terms[0].dtype == DType::I64 => "vec3u",
                Combine::Best => "vec2u",
                _ => outputs[0].register(),
            },
            least,
            masked: named("mask").is_some(),
            partial: outputs.len() > 1,
            divides: divisor.is_some(),
        };
        let pass_divisor = |launch: &mut LaunchBuilder| {
            divisor.into_iter().for_each(|count| launch.param("count", count));
        };

        let (len, whole) = (terms[0].axes[axis].len, terms[0].axes[axis].len / self.steps);
        for (first, blocks, steps) in [(0, whole, self.steps), (whole, 1, len % self.steps)] {
            if blocks * steps == 0 {
                continue;
            }
            let cut = |operand: &Operand, start, steps| {
                operand.clone().narrow(axis, start, blocks * steps).split(axis, steps)
            };
            let terms = terms.iter().map(|term| cut(term, first * self.steps, steps));
            let operands = terms.chain(outputs.iter().map(|output| cut(output, first, 1)));
            if let Some(Descent { breadth, ways, .. }) = self.descent {
                let words = Words::new(
                    operands.map(|operand| operand.index_along(axis + 1, &[])).collect(),
                );
                let words = words.visiting(steps).in_workgroups_of(breadth);
                words.plan(planner, widest_word(&self.terms[0]), &[], |launch, lanes| {
                    pass_divisor(launch);
                    launch.param("steps", steps as u32);
                    ReduceColumns { reducer, burst: BURST, levels: ways.ilog2(), lanes }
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
        }
        Ok(())
    }
}
