use lanefold::op::{CausalConv, EngramGate, NgramHash};
use lanefold::{Result, Tensor};

use super::{Entry, invalid, product};
use crate::kernel::{Kernel, many};
use crate::site::{Claim, Site, require};

pub(super) const OPS: &[Entry] = &[
    ("com.microsoft.EngramGate", 1, gate),
    ("com.microsoft.NGramHashMapping", 1, hash),
    ("com.microsoft.CausalConvWithState", 1, conv),
    ("CausalConvWithState", 27, conv),
];

fn gate(site: &Site<'_>) -> Claim<Kernel> {
    site.float_dtype().and(site.at_most_inputs(6))?;
    let mut op = EngramGate::new().with_epsilon(site.float("epsilon").unwrap_or(1e-5))?;
    op.normed = site.has_output(1);
    require(!op.normed || site.input(5).is_some(), "its second output has no scale")?;
    Ok(many(2, move |inputs| {
        let operands =
            (0..5 + usize::from(op.normed)).map(|at| inputs.get(at)).collect::<Result<Vec<_>>>()?;
        Tensor::apply(&op.into(), &Vec::from_iter(&operands))
    }))
}

fn hash(site: &Site<'_>) -> Claim<Kernel> {
    site.at_most_inputs(7)?;
    let orders = site.count("max_ngram_size")?;
    require(orders <= 1024, "its n-grams are too long")?;
    let mut op = NgramHash::new(orders, site.count("n_head_per_ngram")?)
        .with_pad_id(site.int("pad_id").unwrap_or(0));
    op.reset_on_eos = site.flag("reset_on_eos", false);
    [op.past_ids, op.head_offsets, op.eos_token_id, op.segment_ids] =
        [3, 4, 5, 6].map(|at| site.input(at).is_some());
    Ok(many(2, move |inputs| {
        let operands = (0..7).map(|at| inputs.optional(at)).collect::<Result<Vec<_>>>()?;
        Tensor::apply(&op.into(), &Vec::from_iter(operands.iter().flatten()))
    }))
}

fn conv(site: &Site<'_>) -> Claim<Kernel> {
    site.float_dtype().and(site.at_most_inputs(4))?;
    site.only("ndim", 1).and(site.only("state_channels_last", -1))?;
    for name in [
        "state_update_capacity",
        "state_window",
        "state_length",
        "input_channel_offset",
        "input_channels",
    ] {
        site.only(name, 0)?;
    }
    let mut op = CausalConv::new();
    op.dilation = if site.int("dilation").is_some() { site.count("dilation")? } else { 1 };
    op.silu = site.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    let channels_last = site.flag("channels_last", false);
    Ok(many(2, move |inputs| {
        let x = inputs.get(0)?;
        // With the channels last, they may be several axes.
        let inward = |it: Tensor| match *it.shape() {
            [batch, tokens, ref channels @ ..] if channels_last => {
                it.reshape(&[batch, tokens, product(channels)])
            }
            [_, _, _] => it.transpose(1, 2),
            ref shape => invalid(format!("an operand has shape {shape:?}, expected 3 axes")),
        };
        let outward = |it: Tensor| match channels_last {
            true => it.reshape(&[&it.shape()[..2], &x.shape()[2..]].concat()),
            false => it.transpose(1, 2),
        };
        let (bias, past) = (inputs.optional(2)?, inputs.optional(3)?.map(inward).transpose()?);
        let (output, present) =
            inward(x.clone())?.causal_conv(&inputs.get(1)?, &bias, &past, op)?;
        Ok(vec![outward(output)?, outward(present)?])
    }))
}
