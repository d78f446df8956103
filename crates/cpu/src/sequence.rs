use lanefold_core::op::{Ragged, SequencePool};
use lanefold_core::{Array, Desc, Op, Result};

use crate::lines::{at, indices, view};

pub(crate) fn pool(op: &SequencePool, inputs: &[Array], output: &Desc) -> Result<Array> {
    let (input, tokens, width) = (&inputs[0], inputs[0].shape()[1], inputs[0].shape()[2]);
    if *op == SequencePool::First {
        return view(input, |layout| layout.narrow(1, 0, 1)?.squeeze(1));
    }
    let mean = |element: usize| {
        let (sequence, column) = (element / width, element % width);
        let kept = (sequence * tokens..(sequence + 1) * tokens)
            .filter(|&token| inputs.get(1).is_none_or(|mask| at(mask, token).to_i64() != 0));
        let count = kept.clone().count().max(1);
        kept.map(|token| at(input, token * width + column).to_f64()).sum::<f64>() / count as f64
    };
    Array::from_values(output.dtype(), output.shape(), (0..output.layout().len()).map(mean))
}

pub(crate) fn ragged(op: &Ragged, inputs: &[Array], output: &Desc) -> Result<Array> {
    let input = &inputs[0];
    let (tokens, total) = match *op {
        Ragged::Pack { total, .. } => (input.shape()[1], total),
        Ragged::Unpack { tokens, .. } => (tokens, input.shape()[0]),
    };
    let offsets = indices(*op, &inputs[1], total + 1)?;
    let steps_fit =
        offsets.windows(2).all(|pair| pair[0] <= pair[1] && pair[1] - pair[0] <= tokens);
    if !steps_fit || offsets[0] != 0 || offsets[offsets.len() - 1] != total {
        return Err(Op::from(*op).out_of_range());
    }

    let row = input.shape()[input.shape().len() - 1] * input.dtype().size();
    let zeros = Array::from_values(
        output.dtype(),
        output.shape(),
        std::iter::repeat_n(0, output.layout().len()),
    )?;
    let mut bytes = zeros.bytes().to_vec();
    for (sequence, pair) in offsets.windows(2).enumerate() {
        let (packed, padded, len) =
            (pair[0] * row, sequence * tokens * row, (pair[1] - pair[0]) * row);
        let (from, to) =
            if matches!(op, Ragged::Pack { .. }) { (padded, packed) } else { (packed, padded) };
        bytes[to..to + len].copy_from_slice(&input.bytes()[from..from + len]);
    }
    Array::new(output.dtype(), output.shape(), bytes)
}
