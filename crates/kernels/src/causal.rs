use std::fmt;

use lanefold_core::op::{CausalConv, Expr};
use lanefold_core::{DType, Result, Scalar};
use serde::Serialize;

use crate::experts::accumulate;
use crate::kernel::Spec;
use crate::map::{compute, copy, fill};
use crate::planner::{Axis, Operand, Planner, Verdict, require};
use crate::rows::{Addressing, Fold, widest_word};

/// Tokens that a lane takes, best first. A longer run shares its weights and its history more widely.
const RUNS: [usize; 4] = [8, 16, 4, 1];

/// The most weights that a lane keeps in registers.
const MAX_WEIGHTS: usize = 32;

/// Tokens in one launch, which keeps their numbers within an `i32`.
const MAX_TOKENS: usize = 1 << 24;

const TOKENS: usize = 1;

#[derive(Clone, Copy)]
enum Variant {
    /// One kernel, whose lanes each slide a window along `run` tokens of a word of channels.
    Sliding { word: u32, run: usize },
    /// Any size of window, by way of scratch.
    Summed,
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sliding { word, run } => write!(f, "sliding/word{word}/run{run}"),
            Self::Summed => f.write_str("summed"),
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Slide {
    taps: usize,
    word: u32,
    run: usize,
    silu: bool,
    bias: bool,
    past: bool,
    present: bool,
    workgroup: u32,
    addressing: Addressing,
}

impl Spec for Slide {
    const TEMPLATE: &str = "causal/conv";
}

#[derive(Clone)]
struct Conv {
    input: Operand,
    weight: Operand,
    bias: Option<Operand>,
    past: Option<Operand>,
    output: Operand,
    present: Option<Operand>,
    taps: usize,
    dilation: usize,
    silu: bool,
}

pub(crate) fn plan(
    planner: &mut Planner<'_>,
    op: &CausalConv,
    mut operands: Vec<Operand>,
) -> Result<()> {
    planner.untangle(&mut operands, |_| false)?;
    planner.with_rows_in_reach(operands, |planner, operands| {
        // With one tap, the states are empty.
        let named = |name| operands.iter().find(|it| it.name == name && it.len() > 0).cloned();
        let [bias, past, present] = ["bias", "past_state", "present_state"].map(named);
        let [input, weight, .., output, _] = &operands[..] else {
            unreachable!("the rule has counted them")
        };
        let (input, weight, output) = (input.clone(), weight.clone(), output.clone());
        let taps = weight.inner().len;
        let (dilation, silu) = (if taps > 1 { op.dilation } else { 1 }, op.silu);
        let conv = Conv { input, weight, bias, past, output, present, taps, dilation, silu };
        match planner.choose(conv.variants(planner))? {
            Variant::Sliding { word, run } => conv.slide(planner, word, run),
            Variant::Summed => conv.sum(planner),
        }
    })
}

impl Conv {
    fn state_len(&self) -> usize {
        (self.taps - 1) * self.dilation
    }

    fn by_token(&self) -> impl Iterator<Item = &Operand> {
        [&self.input, &self.output].into_iter().chain(&self.past).chain(&self.present)
    }

    /// The most tokens of every operand that one launch can see.
    fn reach(&self, planner: &Planner<'_>) -> usize {
        // Operands in one buffer share a window, so each is sure of only half.
        let reaches = self.by_token().map(|it| planner.steps_in_window(it, it.axes[TOKENS]) / 2);
        reaches.fold(MAX_TOKENS, usize::min)
    }

    fn variants(&self, planner: &Planner<'_>) -> Vec<(Variant, Verdict)> {
        let (tokens, channels) = (self.input.axes[TOKENS].len, self.input.inner().len);
        let fits = require(tokens > 0, "there are no tokens")
            .and(require(self.state_len() < self.reach(planner), "the taps lie too far apart"));
        let mut runs = RUNS;
        runs.sort_by_key(|&run| run.saturating_sub(tokens.div_ceil(self.dilation)));
        let mut all = Vec::new();
        for word in (0..=widest_word(&self.input).ilog2()).rev().map(|log| 1 << log) {
            let whole = channels.is_multiple_of(word as usize) && self.output.has_whole_words(word);
            let verdict = fits
                .and(require(whole, "the rows are strided, or start or end inside a word"))
                .and(require(word as usize * self.taps <= MAX_WEIGHTS, "there are too many taps"));
            all.extend(runs.map(|run| (Variant::Sliding { word, run }, verdict)));
        }
        all.push((Variant::Summed, Ok(())));
        all
    }

    /// Takes the tokens a window at a time. The past of each after the first is the end of the one before.
    fn slide(mut self, planner: &mut Planner<'_>, word: u32, run: usize) -> Result<()> {
        let [channel, _, tap] = std::array::from_fn(|axis| self.weight.axes[axis]);
        if channel.stride != self.taps as isize || self.taps > 1 && tap.stride != 1 {
            let dense = planner.temporary(self.weight.dtype, &self.weight.shape())?;
            copy(planner, &self.weight, &dense)?;
            self.weight = dense.read_as("weight");
        }
        let (tokens, state, reach) =
            (self.input.axes[TOKENS].len, self.state_len(), self.reach(planner));
        for start in (0..tokens).step_by(reach) {
            let (len, mut part) = (reach.min(tokens - start), self.clone());
            [part.input, part.output] =
                [part.input, part.output].map(|it| it.narrow(TOKENS, start, len));
            if start > 0 && state > 0 {
                let earlier = self.input.read_as("past_state");
                part.past = Some(earlier.narrow(TOKENS, start - state, state));
            }
            part.present = part.present.filter(|_| start + len == tokens);
            part.launch(planner, word, run)?;
        }
        Ok(())
    }

    fn launch(&self, planner: &mut Planner<'_>, word: u32, run: usize) -> Result<()> {
        let Self { taps, dilation, silu, .. } = *self;
        let [batch, tokens, channels] = std::array::from_fn(|axis| self.input.axes[axis].len);
        let (len, runs) = (word as usize, tokens.div_ceil(run * dilation));
        // Every operand gets these axes, and any tokens or taps across.
        let shape = [batch, runs, dilation, channels / len, len];
        let by_token = |it: &Operand| it.clone().split(2, len).index_along(TOKENS, &shape[1..3]);
        let mut operands: Vec<_> = self.by_token().map(by_token).collect();
        // A word of channels has its weights side by side, and so as `taps` words.
        let axes = vec![Axis::new(channels * taps, 1)];
        let flat = Operand { axes, ..self.weight.clone() };
        let weight = flat.split(0, len).split(0, taps).index_along(1, &[]);
        let shared = [weight].into_iter().chain(self.bias.clone().map(|bias| bias.split(0, len)));
        operands.extend(shared.map(|it| it.broadcast(&shape)));
        operands.iter_mut().for_each(|operand| operand.word = word);
        let firsts = vec![Axis::new(runs, (run * dilation) as isize), Axis::new(dilation, 1)];
        let firsts = [firsts, vec![Axis::UNIT; 2]].concat();
        operands.push(Operand::position("first", 0, firsts).broadcast(&shape));

        let [bias, past, present] = [&self.bias, &self.past, &self.present].map(Option::is_some);
        let workgroup = Fold::MIN_WORKGROUP;
        planner.launch_rows(operands, workgroup, run, |launch, addressing| {
            launch.param("tokens", tokens as u32);
            launch.param("dilation", dilation as u32);
            Slide { taps, word, run, silu, bias, past, present, workgroup, addressing }
        })
    }

    fn sum(self, planner: &mut Planner<'_>) -> Result<()> {
        let (shape, state) = (self.output.shape(), self.state_len());
        let (tokens, dtype) = (shape[TOKENS], self.input.dtype);
        let signal = planner.temporary(dtype, &[shape[0], state + tokens, shape[2]])?;
        let part = |start, len| signal.clone().narrow(TOKENS, start, len);
        match &self.past {
            Some(past) => copy(planner, past, &part(0, state))?,
            None => fill(planner, &part(0, state), Scalar::Float(0.0))?,
        }
        copy(planner, &self.input, &part(state, tokens))?;
        self.present.iter().try_for_each(|present| copy(planner, &part(tokens, state), present))?;
        if tokens == 0 {
            return Ok(());
        }

        let across = Axis::new(self.taps, self.dilation as isize * signal.axes[TOKENS].stride);
        let terms = Operand { across, ..part(0, tokens) };
        let weights = self.weight.index_along(2, &[]).transposed().broadcast(&shape);
        let bias = self.bias.map(|bias| bias.broadcast(&shape));
        if !self.silu {
            return accumulate(planner, bias.as_ref(), &terms, &weights, &self.output);
        }
        let sums = planner.temporary(DType::F32, &shape)?;
        accumulate(planner, bias.as_ref(), &terms, &weights, &sums)?;
        compute(planner, Expr::input(0).silu(), &[sums], &self.output)
    }
}
