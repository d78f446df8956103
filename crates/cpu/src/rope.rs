use lanefold_core::op::{Pairing, Rope, RopeAppend};
use lanefold_core::{Array, Desc, Result};

use crate::lines::{indices, view};

struct Tables {
    cos: Vec<f64>,
    sin: Vec<f64>,
    pairs: usize,
    pairing: Pairing,
}

impl Tables {
    fn new(inputs: &[Array], pairing: Pairing) -> Self {
        let (cos, sin, pairs) = (inputs[1].to_f64(), inputs[2].to_f64(), inputs[1].shape()[1]);
        Self { cos, sin, pairs, pairing }
    }

    fn rotate(&self, head: &mut [f64], position: usize) {
        for pair in 0..self.pairs {
            let angle = position * self.pairs + pair;
            let (a, b) = match self.pairing {
                Pairing::Interleaved => (2 * pair, 2 * pair + 1),
                Pairing::HalfSplit => (pair, pair + self.pairs),
            };
            let (cos, sin) = (self.cos[angle], self.sin[angle]);
            (head[a], head[b]) = (head[a] * cos - head[b] * sin, head[a] * sin + head[b] * cos);
        }
    }
}

pub(crate) fn rope(op: &Rope, inputs: &[Array]) -> Result<Array> {
    let (input, shape, rows) = (&inputs[0], inputs[0].shape(), inputs[1].shape()[0]);
    let positions = match inputs.get(3) {
        Some(positions) => {
            indices(*op, &view(positions, |layout| layout.broadcast_to(&shape[..2]))?, rows)?
        }
        None => (0..shape[0] * shape[1]).map(|token| token % shape[1]).collect(),
    };
    let (tables, mut values) = (Tables::new(inputs, op.pairing), input.to_f64());
    for (number, head) in values.chunks_mut(shape[3]).enumerate() {
        tables.rotate(head, positions[number / shape[2]]);
    }
    Array::from_values(input.dtype(), shape, values)
}

pub(crate) fn append(op: &RopeAppend, inputs: &[Array], outputs: &[Desc]) -> Result<Vec<Array>> {
    let [batch, tokens, heads, size] = std::array::from_fn(|axis| inputs[0].shape()[axis]);
    let (slots, kv_heads) = (inputs[4].shape()[1], inputs[4].shape()[2]);
    let lengths = view(&inputs[3], |layout| layout.broadcast_to(&[batch]))?;
    let lengths = if tokens > 0 { indices(*op, &lengths, slots + 1)? } else { Vec::new() };

    let (tables, width) = (Tables::new(inputs, op.pairing), kv_heads * size);
    let (mut query, mut keys, mut values) = (Vec::new(), inputs[4].to_f64(), inputs[5].to_f64());
    for (number, packed) in inputs[0].to_f64().chunks_mut(heads * size).enumerate() {
        let (sequence, token) = (number / tokens, number % tokens);
        let (turning, value) = packed.split_at_mut(packed.len() - width);
        let Some(position) = (token + lengths[sequence]).checked_sub(tokens) else {
            query.resize(query.len() + turning.len() - width, 0.0);
            continue;
        };
        turning.chunks_mut(size).for_each(|head| tables.rotate(head, position));
        let (queries, key) = turning.split_at(turning.len() - width);
        let slot = (sequence * slots + position) * width;
        query.extend_from_slice(queries);
        keys[slot..slot + width].copy_from_slice(key);
        values[slot..slot + width].copy_from_slice(value);
    }
    let results = outputs.iter().zip([query, keys, values]);
    results.map(|(desc, values)| Array::from_values(desc.dtype(), desc.shape(), values)).collect()
}
