//! The ops of an Engram layer.

use anyhow::Result;
use lanefold::op::{CausalConv, EngramGate, NgramHash};
use lanefold::{DType, Tensor};

use crate::support::message;
use crate::tensor::check::*;

#[test]
fn a_bad_operand_or_attribute_is_named() -> Result<()> {
    on_every_device(|device| {
        let ones = |shape: &[usize]| Tensor::ones(device, DType::F32, shape).unwrap();
        let ints = |shape: &[usize]| counting(device, shape);
        let (key, value, scale) = (ones(&[1, 2, 3, 4]), ones(&[1, 2, 4]), ones(&[3, 4]));
        let gate = key.engram_gate_builder(&key, &value, &scale, &scale, EngramGate::new());
        let (ids, three, four, op) = (ints(&[1, 5]), ints(&[3]), ints(&[4]), NgramHash::new(3, 2));
        let hash =
            |multipliers, sizes, op| message(ids.ngram_hash_builder(multipliers, sizes, op).run());
        let (plain, weight, conv) =
            (ids.ngram_hash_builder(&three, &four, op), ones(&[4, 1, 3]), CausalConv::new());
        #[rustfmt::skip]
        let refusals = [
            (message(gate.mask(&ones(&[1, 2])).run()), "engram_gate: mask has dtype f32, expected bool"),
            (message(gate.run_normed(&value)), "engram_gate: conv_norm_scale has shape [1, 2, 4], expected [3, 4]"),
            (message(gate.run_normed_into(&scale, &key, &key)), "engram_gate: gated_value_normed overlaps another output"),
            (message(gate.backward(&value)), "engram_gate_backward: d_output has shape [1, 2, 4], expected [1, 2, 3, 4]"),
            (hash(&three, &four, NgramHash::new(5, 1)), "ngram_hash: multipliers has 3, too few for n-grams of 5"),
            (hash(&three, &three, op), "ngram_hash: vocab_sizes has shape [3], expected [4]"),
            (hash(&three, &four, NgramHash::new(1, 4)), "ngram_hash: max_ngram_size is 1"),
            (hash(&three, &four, NgramHash::new(3, 0)), "ngram_hash: n_head_per_ngram is 0"),
            (hash(&three, &four, op.with_pad_id(1 << 31)), "ngram_hash: pad_id is 2147483648, which does not fit"),
            (message(plain.past_ids(&ids).run()), "ngram_hash: past_ids has shape [1, 5], expected [1, 2]"),
            (message(value.causal_conv(&weight, None, &value, conv.with_dilation(2))), "causal_conv: past_state has shape [1, 2, 4], expected [1, 4, 4] for 3 taps with a dilation of 2"),
            (message(value.causal_conv(&weight, None, None, conv.with_dilation(0))), "causal_conv: dilation is 0"),
            (message(value.causal_conv(&weight, None, None, conv.with_dilation(usize::MAX))), "causal_conv: output cannot exist"),
            (message(value.causal_conv(&ones(&[4, 1, 0]), None, None, conv)), "causal_conv: weight has shape [4, 1, 0]"),
        ];
        for (error, start) in refusals {
            assert!(error.starts_with(start), "{error}");
        }
        Ok(())
    })
}
