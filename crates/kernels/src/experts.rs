//! Adding up what the experts gave. Their products are planned in `matmul/experts.rs`.

use lanefold_core::{DType, Result};
use serde::Serialize;

use crate::kernel::Spec;
use crate::map::copy;
use crate::planner::{Axis, Operand, Planner};
use crate::rows::{Lanes, Words, widest_word};

/// Terms whose loads a lane has in flight at once.
const BURST: usize = 8;

/// Keeps a lane's loop within the 65,535 trips that llvmpipe allows.
const MAX_SLOTS: usize = 1 << 16;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Sum {
    has_input: bool,
    slots: usize,
    burst: usize,
    lanes: Lanes,
}

impl Spec for Sum {
    const TEMPLATE: &str = "experts/accumulate";
}

pub(crate) fn plan_accumulate(planner: &mut Planner<'_>, mut operands: Vec<Operand>) -> Result<()> {
    planner.untangle(&mut operands, |name| name == "input")?;
    let [input, terms, weights, output] = std::array::from_fn(|index| operands[index].clone());
    let (shape, slots) = (output.shape(), terms.axes[0].len);
    if slots == 0 {
        return copy(planner, &input, &output);
    }
    let last = shape.len() - 1;
    let terms = terms.index_along(0, &[]);
    let weights = weights.index_along(last, &[]).insert(last, Axis::repeat(shape[last]));
    accumulate(planner, Some(&input), &terms, &weights, &output)
}

/// Adds to any `input` the products of `terms` and `weights`, which have the output's shape and slots across.
pub(crate) fn accumulate(
    planner: &mut Planner<'_>,
    input: Option<&Operand>,
    terms: &Operand,
    weights: &Operand,
    output: &Operand,
) -> Result<()> {
    let (terms, weights, slots) =
        (terms.read_as("terms"), weights.read_as("weights"), terms.across.len);
    let in_reach = [&terms, &weights].map(|it| planner.steps_in_window(it, it.across));
    let step = in_reach.into_iter().fold(MAX_SLOTS, usize::min);

    // Slots that no one binding covers take several passes, and the sum is not rounded between them.
    let between = if slots > step && output.dtype != DType::F32 {
        planner.temporary(DType::F32, &output.shape())?
    } else {
        output.clone()
    };
    for first in (0..slots).step_by(step) {
        let count = step.min(slots - first);
        let from = if first == 0 { input } else { Some(&between) };
        let to = if first + count == slots { output } else { &between };
        let [terms, weights] = [&terms, &weights].map(|it| it.clone().narrow_across(first, count));
        let word = widest_word(&terms);
        let mut operands = vec![to.written_as("output")];
        operands.extend(from.map(|from| from.read_as("input")).into_iter().chain([terms, weights]));
        Words::new(operands).visiting(count).plan(planner, word, &[], |_, lanes| Sum {
            has_input: from.is_some(),
            slots: count,
            burst: BURST,
            lanes,
        })?;
    }
    Ok(())
}
