use lanefold_core::op::{Pairing, Rope};
use lanefold_core::{Array, Result};

use crate::lines::{indices, view};

pub(crate) fn rope(op: &Rope, inputs: &[Array]) -> Result<Array> {
    let (input, shape, cos, sin) =
        (&inputs[0], inputs[0].shape(), inputs[1].to_f64(), inputs[2].to_f64());
    let (rows, pairs) = (inputs[1].shape()[0], inputs[1].shape()[1]);
    let positions = match inputs.get(3) {
        Some(positions) => {
            indices(*op, &view(positions, |layout| layout.broadcast_to(&shape[..2]))?, rows)?
        }
        None => (0..shape[0] * shape[1]).map(|token| token % shape[1]).collect(),
    };
    let mut values = input.to_f64();
    for (number, head) in values.chunks_mut(shape[3]).enumerate() {
        for pair in 0..pairs {
            let angle = positions[number / shape[2]] * pairs + pair;
            let (a, b) = match op.pairing {
                Pairing::Interleaved => (2 * pair, 2 * pair + 1),
                Pairing::HalfSplit => (pair, pair + pairs),
            };
            let (cos, sin) = (cos[angle], sin[angle]);
            (head[a], head[b]) = (head[a] * cos - head[b] * sin, head[a] * sin + head[b] * cos);
        }
    }
    Array::from_values(input.dtype(), shape, values)
}
