use lanefold_core::op::NgramHash;
use lanefold_core::{Array, Desc, Op, Result, Scalar};

pub(crate) fn hash(op: &NgramHash, inputs: &[Array], outputs: &[Desc]) -> Result<Vec<Array>> {
    let names = Op::from(*op).inputs();
    let named = |name| {
        let input = &inputs[names.iter().position(|&it| it == name)?];
        Some(input.values().map(|value| value.to_i64()).collect::<Vec<_>>())
    };
    let [ids, multipliers, sizes] =
        ["input_ids", "multipliers", "vocab_sizes"].map(|name| named(name).unwrap_or_default());
    let [past, offsets, eos, segments] =
        ["past_ids", "head_offsets", "eos_token_id", "segment_ids"].map(named);
    let (dtype, tokens, history) = (inputs[0].dtype(), inputs[0].shape()[1], op.max_ngram_size - 1);
    if tokens > 0 && sizes.iter().any(|&size| size <= 0) {
        return Err(Op::from(*op).out_of_range());
    }
    let pad = eos.as_ref().map_or(op.pad_id, |eos| eos[0]);
    let wrapped = |value: i64| Scalar::Int(value).cast(dtype).to_i64();

    let (mut hashes, mut present) = (Vec::new(), Vec::new());
    for sequence in 0..inputs[0].shape()[0] {
        let own = sequence * tokens..(sequence + 1) * tokens;
        let mut text = match &past {
            Some(past) => past[sequence * history..][..history].to_vec(),
            None => vec![pad; history],
        };
        text.extend(&ids[own.clone()]);
        // The past belongs to the first token's segment.
        let segment_at = |place: usize| {
            segments.as_ref().map(|segments| segments[own.start + place.saturating_sub(history)])
        };
        for place in history..text.len() {
            let (mut mix, mut ended) = (text[place].wrapping_mul(multipliers[0]), false);
            for back in 1..=history {
                let id = text[place - back];
                ended |= op.reset_on_eos && eos.is_some() && id == pad;
                ended |= segment_at(place - back) != segment_at(place);
                mix ^= if ended { pad } else { id }.wrapping_mul(multipliers[back]);
                for head in (back - 1) * op.heads_per_ngram..back * op.heads_per_ngram {
                    let offset = offsets.as_ref().map_or(0, |offsets| offsets[head]);
                    hashes.push(wrapped(mix).rem_euclid(sizes[head]).wrapping_add(offset));
                }
            }
        }
        present.extend(&text[tokens..]);
    }
    let array = |(values, like): (Vec<i64>, &Desc)| Array::from_values(dtype, like.shape(), values);
    [hashes, present].into_iter().zip(outputs).map(array).collect()
}
