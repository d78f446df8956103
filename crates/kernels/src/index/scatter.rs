use lanefold_core::op::{Scatter, ScatterKind};
use lanefold_core::{DType, Result};
use serde::Serialize;

use super::describe_window;
use crate::kernel::Spec;
use crate::map::copy;
use crate::planner::{Axis, Operand, Planner, largest_window};
use crate::rows::{Lanes, Words, widest_word};
use crate::sort::argsort;

/// Entries that a lane adds in each trip of its loop.
const BURST: usize = 8;

/// Entries along the axis in one pass. They might all go to one place, and so to one lane.
const MAX_ENTRIES: usize = BURST << 15;

/// The traffic that takes as long as a lane's step along its run, which waits on one load after another.
const BYTES_PER_STEP: u64 = 1 << 14;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct ScatterRuns {
    adds: bool,
    burst: usize,
    /// Register types.
    index: &'static str,
    register: &'static str,
    lanes: Lanes,
}

impl Spec for ScatterRuns {
    const TEMPLATE: &str = "index/scatter";
}

pub(crate) fn plan_scatter(
    planner: &mut Planner<'_>,
    op: &Scatter,
    mut operands: Vec<Operand>,
) -> Result<()> {
    let adds = match op.kind {
        ScatterKind::Replace => false,
        ScatterKind::Add | ScatterKind::AddSlices => true,
        _ => return Err(planner.unsupported("there is no GPU kernel for it")),
    };
    planner.untangle(&mut operands, |name| name == "input")?;
    let (input, mut index, source, output) =
        (&operands[0], operands[1].clone(), &operands[2], &operands[3]);
    let axis = input.axis(op.axis);
    if op.kind == ScatterKind::AddSlices {
        let along = index.axes[0];
        index.axes =
            (0..input.axes.len()).map(|at| if at == axis { along } else { Axis::UNIT }).collect();
    }

    let entries = source.axes[axis].len;
    let sortable = largest_window(planner.caps) as usize / 2 / DType::I64.size();
    let in_reach =
        [&index, source].map(|operand| planner.steps_in_window(operand, operand.axes[axis]));
    let per_pass = in_reach.into_iter().fold(sortable.min(MAX_ENTRIES), usize::min);
    // Only the last store may round.
    let rounds = adds && entries > per_pass && matches!(output.dtype, DType::F16 | DType::BF16);
    let target =
        if rounds { planner.temporary(DType::F32, &output.shape())? } else { output.clone() };

    planner.preparing(|it| copy(it, input, &target))?;
    for start in (0..entries).step_by(per_pass) {
        let part =
            |operand: &Operand| operand.clone().narrow(axis, start, per_pass.min(entries - start));
        planner.scoped(|it| scatter_pass(it, adds, axis, part(&index), part(source), &target))?;
    }
    copy(planner, &target, output)
}

/// `index` broadcasts to `source`.
fn scatter_pass(
    planner: &mut Planner<'_>,
    adds: bool,
    axis: usize,
    index: Operand,
    source: Operand,
    target: &Operand,
) -> Result<()> {
    let (shape, entries) = (source.shape(), source.axes[axis].len);
    // The order is of i64s, and so could outgrow a buffer that holds the index with ease.
    let is_large = index.len() as u64 * DType::I64.size() as u64 > largest_window(planner.caps);
    let other = (0..shape.len()).filter(|&other| other != axis && index.axes[other].len > 1);
    if is_large
        && let Some(other) = other.max_by_key(|&other| index.axes[other].stride.unsigned_abs())
    {
        // The larger half comes first, so that the other can reuse its scratch.
        let half = shape[other].div_ceil(2);
        return [(0, half), (half, shape[other] - half)].into_iter().try_for_each(
            |(start, len)| {
                let [index, source, target] =
                    [&index, &source, target].map(|it| it.clone().narrow(other, start, len));
                planner.scoped(|it| scatter_pass(it, adds, axis, index, source, &target))
            },
        );
    }
    let lines = index.clone().move_last(axis).shape();
    let order = planner.temporary(DType::I64, &lines)?.move_axis(shape.len() - 1, axis);
    planner.preparing(|it| argsort(it, &index, axis, false, &order))?;

    let by_rank = |operand: Operand| operand.index_along(axis, &[entries]).broadcast(&shape);
    let bits_if_moved = |operand: Operand| Operand { raw: !adds, ..operand };
    let target = bits_if_moved(by_rank(target.written_as("output")));
    let (index, source) = (by_rank(index), bits_if_moved(by_rank(source)));
    let (order, rank) =
        (by_rank(order.read_as("order")), Operand::counter("rank", &shape, |at| at == axis));
    for (first, window) in planner.windows_across(&target)? {
        let mut operands =
            vec![window.clone(), index.clone(), order.clone(), rank.clone(), source.clone()];
        operands.extend(adds.then(|| window.read_as("before")));
        let steering = ["index", "order", "rank"];
        Words::new(operands).plan(planner, widest_word(&source), &steering, |launch, lanes| {
            describe_window(launch, &target, first, &window);
            launch.param("entries", entries as u32);
            launch.traffic += if adds { entries as u64 * BYTES_PER_STEP } else { 0 };
            ScatterRuns {
                adds,
                burst: BURST,
                index: index.register(),
                register: source.register(),
                lanes,
            }
        })?;
    }
    Ok(())
}
