//! The scales' gradient is a sum over tokens and the value's a sum over streams, and a lane has registers for
//! only one of them. So the main kernel takes runs of tokens, and the value's gradient has a pass of its own.

use lanefold_core::op::{EngramGate, EngramGateBackward, Expr, Reduction};
use lanefold_core::{DType, Result, Scalar};
use serde::Serialize;

use super::{Form, multiply};
use crate::experts::accumulate;
use crate::kernel::Spec;
use crate::map::{compute, fill};
use crate::planner::{Axis, Operand, Planner, largest_window, merge_axes};
use crate::reduce::reduce;
use crate::rows::{Addressing, Fold, Holding, Rows, Tiling, Walk};

/// Partial sums in all the runs of one launch: about as many as a large GPU has lanes resident to hold.
const PARTIAL_SUMS: usize = 5 << 18;

/// Those lanes, which are few, as each has so many registers.
const RESIDENT_LANES: u64 = 1 << 15;

/// Elements in a run. It keeps a lane's loops within the 65,535 trips that llvmpipe allows.
const MAX_RUN_ELEMENTS: usize = 1 << 20;
const MAX_RUN: usize = 1 << 10;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Backward {
    form: Form,
    word: u32,
    held: bool,
    fold: Fold,
    walk: Walk,
    addressing: Addressing,
}

impl Spec for Backward {
    const TEMPLATE: &str = "engram/backward";
}

pub(crate) fn plan_backward(
    planner: &mut Planner<'_>,
    op: &EngramGateBackward,
    mut operands: Vec<Operand>,
) -> Result<()> {
    // A lane stores only the words that it has already read, and no later pass reads these two.
    planner.untangle(&mut operands, |name| ["key", "query"].contains(&name))?;
    let [d_value, d_key_scale, d_query_scale] =
        operands.split_off(operands.len() - 3).try_into().expect("the rule has counted them");
    if operands[0].len() == 0 {
        let sums = [d_value, d_key_scale, d_query_scale];
        return sums.iter().try_for_each(|sum| fill(planner, sum, Scalar::Float(0.0)));
    }
    let (gate, shape) = (op.gate(), operands[0].shape());
    let mask = gate.mask.then(|| operands.remove(6));
    let scales: Vec<_> = operands.drain(3..5).collect();
    let d_output = operands[3].clone();
    operands[2] = operands[2].clone().insert(2, Axis::repeat(shape[2]));

    // A row's mask lies beside its gate, so that the two take one binding.
    let pairs = planner.temporary(DType::F32, &[&shape[..3], &[2]].concat())?;
    let [gates, masks] = [0, 1].map(|side| pairs.clone().narrow(3, side, 1));
    if let Some(mask) = &mask {
        let mask = mask.clone().insert(2, Axis::UNIT).insert(3, Axis::UNIT);
        planner.preparing(|it| compute(it, Expr::input(0).cast(DType::F32), &[mask], &masks))?;
    }
    let d_product = planner.temporary(DType::F32, &shape[2..])?;
    planner.with_rows_in_reach(operands, |planner, mut operands| {
        operands.push(gates.written_as("gates"));
        operands.extend(mask.map(|_| masks.read_as("mask")));
        walk_tokens(planner, &gate, operands, &scales, &d_product)
    })?;

    multiply(planner, &[d_product.clone(), scales[1].clone()], &d_key_scale)?;
    multiply(planner, &[d_product, scales[0].clone()], &d_query_scale)?;
    let gates = gates.index_along(2, &[]).broadcast(&d_value.shape());
    accumulate(planner, None, &d_output.index_along(2, &[]), &gates, &d_value)
}

/// Runs the main kernel over `operands`, [B, T, G, ..], and sums the gradient of the scales' product.
fn walk_tokens(
    planner: &mut Planner<'_>,
    gate: &EngramGate,
    operands: Vec<Operand>,
    scales: &[Operand],
    d_product: &Operand,
) -> Result<()> {
    let [streams, width] = [0, 1].map(|axis| d_product.axes[axis].len);
    // The scales' product comes before each stream's partial sums, and shares their binding.
    let in_window = (largest_window(planner.caps) / 2 / (4 * width) as u64) as usize;
    let max_runs = (PARTIAL_SUMS / d_product.len()).min(in_window).max(1);
    let pieces = in_runs(planner, operands, max_runs);
    let most_runs = pieces.iter().map(|piece| piece[0].axes[0].len).max().unwrap_or(1);
    let shared = planner.temporary(DType::F32, &[streams, 1 + most_runs, width])?.move_axis(1, 0);
    let product = shared.clone().narrow(0, 0, 1);
    planner.preparing(|it| multiply(it, scales, &product))?;

    let total = d_product.clone().insert(0, Axis::UNIT);
    let totals = match pieces.len() {
        1 => total.clone(),
        count => planner.partials(DType::F32, &[count, streams, width], 0)?,
    };
    let sum = |planner: &mut Planner<'_>, terms: &Operand, sum: &Operand| {
        planner.scoped(|it| reduce(it, Reduction::Sum, terms, None, |axis| axis == 0, sum))
    };
    for (index, mut operands) in pieces.into_iter().enumerate() {
        let (shape, run) = (operands[0].shape(), operands[0].across.len);
        let partials = shared.clone().narrow(0, 1, shape[0]);
        operands.extend([
            product.read_as("scales").broadcast(&shape),
            partials.read_as("earlier"),
            partials.written_as("partials"),
        ]);
        let rows = Rows::new(operands).visiting(run).filling(RESIDENT_LANES);
        let Holding { tiling, held } = rows.choose_holding(planner, 1)?;
        let (Tiling { word, fold, walk }, form) = (tiling, Form::new(gate, width));
        rows.launch(planner, &tiling, |launch, addressing| {
            launch.param("epsilon", gate.epsilon());
            launch.param("run", run as u32);
            Backward { form, word, held, fold, walk, addressing }
        })?;
        sum(planner, &partials, &totals.clone().narrow(0, index, 1))?;
    }
    if totals.is(&total) { Ok(()) } else { sum(planner, &totals, &total) }
}

/// Cuts `operands` into pieces of [runs, G, ..], in which each run has as many tokens across.
fn in_runs(
    planner: &Planner<'_>,
    mut operands: Vec<Operand>,
    max_runs: usize,
) -> Vec<Vec<Operand>> {
    let left = merge_axes(&mut operands, 2);
    for operand in &mut operands {
        operand.axes.splice(..0, vec![Axis::UNIT; 2 - left]);
        if operand.axes[0].len > operand.axes[1].len {
            operand.axes.swap(0, 1);
        }
    }
    let [sequences, tokens, _, width] = std::array::from_fn(|axis| operands[0].axes[axis].len);
    let reaches = operands.iter().map(|it| planner.steps_in_window(it, it.axes[1]));
    let max_run = reaches.fold((MAX_RUN_ELEMENTS / width).clamp(1, MAX_RUN), usize::min);

    let mut pieces = Vec::new();
    for sequence in 0..sequences {
        let mut start = 0;
        while start < tokens {
            let runs = max_runs.min(tokens - start);
            let run = max_run.min((tokens - start) / runs);
            let cut = |operand: &Operand| {
                let mut own = operand.clone().narrow(0, sequence, 1).narrow(1, start, runs * run);
                own.axes.remove(0);
                own.split(0, run).index_along(1, &[])
            };
            pieces.push(operands.iter().map(cut).collect());
            start += runs * run;
        }
    }
    pieces
}
