//! Sampling by the Gumbel-max rule: the token whose logit is greatest once each has had noise added.

use lanefold_core::op::Sample;
use lanefold_core::{DType, Result};
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{Axis, LaunchBuilder, Operand, Planner, require};
use crate::random::pass_seed;
use crate::rows::{Addressing, Fold, Lanes, Rows, Tiling, Walk, Word, Words};
use crate::sort::argsort_first;

/// Leaves a lane enough of llvmpipe's 65,535 trips for far more walks than any draw takes.
const MAX_CAPPED_TOKENS_PER_LANE: usize = 1 << 12;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Score {
    /// The register type of the counter, if it is an input.
    counter: Option<&'static str>,
    lanes: Lanes,
}

impl Spec for Score {
    const TEMPLATE: &str = "sample/score";
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Draw {
    /// It walks a list of tokens and scores them itself, and not all the logits beside their scores.
    listed: bool,
    /// `top_p` applies.
    nucleus: bool,
    counter: Option<&'static str>,
    word: u32,
    fold: Fold,
    walk: Walk,
    addressing: Addressing,
}

impl Spec for Draw {
    const TEMPLATE: &str = "sample/draw";
}

pub(crate) fn plan(
    planner: &mut Planner<'_>,
    op: &Sample,
    mut operands: Vec<Operand>,
) -> Result<()> {
    planner.untangle(&mut operands, |_| false)?;
    let (shape, line) = (operands[0].shape(), operands[0].axes.len() - 1);
    let for_each_row =
        |operand: &Operand| operand.clone().broadcast(&shape[..line]).insert(line, Axis::UNIT);
    let output = for_each_row(&operands[operands.len() - 1]);
    if op.is_greedy() {
        return argsort_first(planner, &operands[0], line, true, &output);
    }
    planner.countable("logits", operands[0].len())?;
    // What the noise depends on.
    let mut keys = vec![Operand::counter("index", &shape, |_| true)];
    keys.extend(op.counter.then(|| for_each_row(&operands[1])));

    planner.with_rows_in_reach(operands[..1].into(), |planner, mut logits| {
        let logits = logits.remove(0);
        if (1..shape[line]).contains(&op.top_k) {
            let tokens = planner.temporary(DType::I64, &[&shape[..line], &[op.top_k]].concat())?;
            argsort_first(planner, &logits, line, true, &tokens)?;
            let mut operands = vec![tokens.read_as("tokens"), logits.index_along(line, &[1])];
            operands.extend(keys.into_iter().map(|key| key.narrow(line, 0, 1)).chain([output]));
            return draw(planner, op, operands);
        }
        let scores = score(planner, op, &logits, &keys)?;
        if op.top_p() < 1.0 {
            return draw(planner, op, vec![logits, scores.read_as("scores"), output]);
        }
        argsort_first(planner, &scores, line, true, &output)
    })
}

fn score(
    planner: &mut Planner<'_>,
    op: &Sample,
    logits: &Operand,
    keys: &[Operand],
) -> Result<Operand> {
    let shape = logits.shape();
    let scores = planner.temporary(DType::U32, &shape)?;
    let mut operands = vec![scores.written_as("output"), logits.clone()];
    operands.extend(keys.iter().map(|key| key.clone().broadcast(&shape)));
    let counter = counter_register(&operands);
    Words::new(operands).launch(planner, Word(1), |launch, lanes| {
        pass_noise(launch, op);
        Score { counter, lanes }
    })?;
    Ok(scores)
}

fn draw(planner: &mut Planner<'_>, op: &Sample, operands: Vec<Operand>) -> Result<()> {
    let (listed, tokens) = (operands[0].name == "tokens", operands[0].inner().len);
    let (counter, nucleus) = (counter_register(&operands), op.top_p() < 1.0);
    let rows = Rows::ragged(operands);
    let mut tilings = rows.lone_tilings(planner.caps, if listed { 1 } else { 4 }, 3);
    for (tiling, verdict) in &mut tilings {
        let is_short = tokens <= tiling.fold.lanes as usize * MAX_CAPPED_TOKENS_PER_LANE;
        let fits = require(is_short || !planner.caps.capped_loops, "a row has too many tokens");
        *verdict = verdict.and(fits);
    }
    let tiling @ Tiling { word, fold, walk } = planner.choose(tilings)?;
    rows.launch(planner, &tiling, |launch, addressing| {
        if listed {
            pass_noise(launch, op);
        }
        if nucleus {
            launch.param("top_p", op.top_p());
            launch.param("coldness", coldness(op));
        }
        Draw { listed, nucleus, counter, word, fold, walk, addressing }
    })
}

fn counter_register(operands: &[Operand]) -> Option<&'static str> {
    operands.iter().find(|operand| operand.name == "counter").map(Operand::register)
}

/// The reciprocal of the temperature, kept from the zero and the infinity that would make NaNs.
fn coldness(op: &Sample) -> f32 {
    op.temperature().recip().clamp(f32::MIN_POSITIVE, f32::MAX)
}

/// Either the logit or the noise is scaled down, so that no temperature makes a score overflow.
fn pass_noise(launch: &mut LaunchBuilder, op: &Sample) {
    pass_seed(launch, op.seed);
    launch.param("logit_scale", coldness(op).min(1.0));
    launch.param("noise_scale", op.temperature().min(1.0));
}
