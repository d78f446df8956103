use lanefold_core::{Array, Result};

pub(crate) fn accumulate(inputs: &[Array]) -> Result<Array> {
    let (dtype, shape) = (inputs[0].dtype(), inputs[0].shape());
    let (slots, hidden) = (inputs[1].shape()[0], shape[shape.len() - 1]);
    let [input, terms, weights] = std::array::from_fn(|index| inputs[index].to_f64());
    let sums = (0..input.len()).map(|at| {
        let term = |slot| weights[at / hidden * slots + slot] * terms[slot * input.len() + at];
        (0..slots).map(term).fold(input[at], |sum, term| sum + term)
    });
    Array::from_values(dtype, shape, sums)
}
