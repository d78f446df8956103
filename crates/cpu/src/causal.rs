use lanefold_core::op::CausalConv;
use lanefold_core::{Array, Desc, Result};

use crate::map::sigmoid;

pub(crate) fn conv(op: &CausalConv, inputs: &[Array], outputs: &[Desc]) -> Result<Vec<Array>> {
    let [batch, tokens, channels] = std::array::from_fn(|axis| inputs[0].shape()[axis]);
    let (input, weight, taps) = (inputs[0].to_f64(), inputs[1].to_f64(), inputs[1].shape()[2]);
    let bias = op.bias.then(|| inputs[2].to_f64());
    let past = inputs.last().filter(|_| op.past_state).map(Array::to_f64);
    let (own, state) = (tokens * channels, outputs[1].shape()[1] * channels);

    let (mut output, mut present) = (Vec::new(), Vec::new());
    for sequence in 0..batch {
        let mut signal = match &past {
            Some(past) => past[sequence * state..][..state].to_vec(),
            None => vec![0.0; state],
        };
        signal.extend(&input[sequence * own..][..own]);
        for at in 0..own {
            let channel = at % channels;
            let term =
                |tap| weight[channel * taps + tap] * signal[at + tap * op.dilation * channels];
            let sum =
                bias.as_ref().map_or(0.0, |bias| bias[channel]) + (0..taps).map(term).sum::<f64>();
            output.push(if op.silu { sum * sigmoid(sum) } else { sum });
        }
        present.extend(&signal[own..]);
    }
    let array =
        |(values, like): (Vec<f64>, &Desc)| Array::from_values(like.dtype(), like.shape(), values);
    [output, present].into_iter().zip(outputs).map(array).collect()
}
