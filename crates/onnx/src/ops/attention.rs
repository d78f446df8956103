//! Attention in its three spellings. Operands here are `[batch, heads, tokens, size]`, in any layout.

use lanefold::{DType, Error, Expr, Result, Tensor};

use super::create::positions;
use super::{Entry, along, invalid};
use crate::inputs::Inputs;
use crate::kernel::{Kernel, many, one};
use crate::site::{Claim, Site, decline, require};

pub(super) const OPS: &[Entry] = &[
    ("Attention", 23, standard),
    ("com.microsoft.MultiHeadAttention", 1, multi_head),
    ("lanefold.Attention", 1, from_pattern),
];

/// Which keys a query sees.
#[derive(Clone, Default)]
struct Sight {
    /// A float to add, or a bool.
    mask: Option<Tensor>,
    /// The most keys before and after its own.
    reach: [Option<i64>; 2],
    /// The key that the first query stands at, unless `lengths` says.
    offset: usize,
    /// The keys of each sequence, the last of which its last query stands at.
    lengths: Option<Tensor>,
}

impl Sight {
    /// Folds everything into the mask.
    fn as_mask(&self, inputs: &Inputs<'_>, [tokens, keys]: [usize; 2]) -> Result<Option<Tensor>> {
        if self.reach == [None; 2] && self.lengths.is_none() {
            return Ok(self.mask.clone());
        }
        let mut operands = vec![positions(inputs, tokens)?.unsqueeze(1)?, positions(inputs, keys)?];
        operands.extend(self.lengths.as_ref().map(|it| along(it, 0, 4)).transpose()?);
        operands.extend(self.mask.clone());
        let mask = Tensor::fuse_slice(&Vec::from_iter(&operands), |terms| {
            let (end, offset) = match self.lengths {
                Some(_) => (terms[2].clone(), &terms[2] - tokens),
                None => (Expr::from(keys), Expr::from(self.offset)),
            };
            let (ahead, [before, after]) =
                (&terms[1] - &terms[0] - offset, self.reach.map(|it| it.unwrap_or(i64::MAX)));
            let seen = terms[1].clone().lt(end) & ahead.clone().ge(-before) & ahead.le(after);
            match self.mask.as_ref().map(Tensor::dtype) {
                None => seen,
                Some(DType::Bool) => seen & &terms[terms.len() - 1],
                Some(_) => seen.select(&terms[terms.len() - 1], f64::NEG_INFINITY),
            }
        });
        mask.map(Some)
    }
}

fn fused(
    inputs: &Inputs<'_>,
    [query, key, value]: [&Tensor; 3],
    scale: f32,
    sight: &Sight,
) -> Result<Tensor> {
    let (tokens, keys) = (query.dim(2)?, key.dim(2)?);
    let is_aligned = sight.lengths.is_some() || sight.offset + tokens == keys;
    let is_causal = sight.reach == [None, Some(0)] && is_aligned;
    let mask = if is_causal || sight.reach == [None; 2] {
        sight.mask.clone()
    } else {
        sight.as_mask(inputs, [tokens, keys])?
    };
    let mask = mask.map(|it| {
        if [query.dtype(), DType::Bool].contains(&it.dtype()) {
            Ok(it)
        } else {
            it.to_dtype(DType::F32)
        }
    });
    let (mask, [query, key, value]) =
        (mask.transpose()?, [query, key, value].map(|it| it.transpose(1, 2)));
    let (query, key, value) = (query?, key?, value?);
    let attention =
        query.attention_builder(&key, &value).scale(scale).mask(&mask).lengths(&sight.lengths);
    (if is_causal { attention.causal() } else { attention }).run()?.transpose(1, 2)
}

/// The output, and the scores after each of: scaling, capping, masking and the softmax. All are f32.
fn stepwise(
    inputs: &Inputs<'_>,
    [query, key, value]: [&Tensor; 3],
    [scale, cap]: [f32; 2],
    sight: &Sight,
) -> Result<(Tensor, [Tensor; 4])> {
    let ([batch, heads, tokens, size], [_, kv_heads, keys, value_size]) =
        (query.dims()?, value.dims()?);
    let rows = heads / kv_heads.max(1) * tokens;
    let (queries, key) = (
        query.to_dtype(DType::F32)?.reshape(&[batch, kv_heads, rows, size])?,
        key.to_dtype(DType::F32)?.t()?,
    );
    let scaled = queries
        .matmul_builder(&key)
        .fuse([], |scores, []| scores * scale)
        .run()?
        .reshape(&[batch, heads, tokens, keys])?;
    let capped = if cap > 0.0 {
        Tensor::fuse([&scaled], |[x]| (x / cap).tanh() * cap)?
    } else {
        scaled.clone()
    };
    let masked = match sight.as_mask(inputs, [tokens, keys])? {
        Some(mask) if mask.dtype() == DType::Bool => mask.where_cond(&capped, f64::NEG_INFINITY)?,
        Some(mask) => Tensor::fuse([&capped, &mask], |[x, mask]| x + mask.cast(DType::F32))?,
        None => capped.clone(),
    };
    // A query that sees nothing gives zeros.
    let weights = masked.eq(f64::NEG_INFINITY)?.where_cond(0, masked.softmax(-1))?;
    let mixed =
        weights.reshape(&[batch, kv_heads, rows, keys])?.matmul(&value.to_dtype(DType::F32)?)?;
    Ok((mixed.reshape(&[batch, heads, tokens, value_size])?, [scaled, capped, masked, weights]))
}

/// Splits the last axis of `[batch, tokens, width]`, and leaves a tensor that has its heads already.
fn by_head(x: Tensor, heads: usize) -> Result<Tensor> {
    match *x.shape() {
        [batch, tokens, width] if heads > 0 => {
            x.reshape(&[batch, tokens, heads, width / heads])?.transpose(1, 2)
        }
        [_, _, _, _] => Ok(x),
        ref shape => {
            invalid(format!("an operand of shape {shape:?} cannot be split into {heads} heads"))
        }
    }
}

fn joined_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.flatten(2, 3)
}

/// The keys and values after any past ones, which are the inputs from `first`, and how many those are.
fn with_past(
    inputs: &Inputs<'_>,
    first: usize,
    [key, value]: [Tensor; 2],
) -> Result<([Tensor; 2], usize)> {
    let Some(past) = inputs.optional(first)? else { return Ok(([key, value], 0)) };
    let all = [Tensor::cat(&[&past, &key], 2)?, Tensor::cat(&[inputs.get(first + 1)?, value], 2)?];
    Ok((all, past.dim(2)?))
}

fn usual_scale(query: &Tensor) -> Result<f32> {
    Ok((query.dim(3)?.max(1) as f32).sqrt().recip())
}

fn standard(site: &Site<'_>) -> Claim<Kernel> {
    let dtype = site.float_dtype()?;
    require(site.dtype(2)? == dtype, "its values have a dtype of their own")?;
    require(
        site.dtype(3).is_ok_and(|it| it.is_float() || it == DType::Bool) || site.input(3).is_none(),
        "its mask is of integers",
    )?;
    // The softmax is in f32 whatever is asked for.
    site.ignore(&["softmax_precision"]);
    let [heads, kv_heads] =
        ["q_num_heads", "kv_num_heads"].map(|name| site.count(name).unwrap_or(0));
    let (scale, cap) = (site.float("scale"), site.float("softcap").unwrap_or(0.0));
    let [before, after] =
        ["left_window_size", "right_window_size"].map(|name| site.int(name).filter(|&it| it >= 0));
    let reach = [before, if site.flag("is_causal", false) { Some(0) } else { after }];
    let Ok(stage @ 0..4) = usize::try_from(site.int("qk_matmul_output_mode").unwrap_or(0)) else {
        return decline("`qk_matmul_output_mode` is unknown");
    };
    let shows_scores = site.has_output(3);
    Ok(many(4, move |inputs| {
        let (query, new) =
            (by_head(inputs.get(0)?, heads)?, [1, 2].map(|at| by_head(inputs.get(at)?, kv_heads)));
        let [key, value] = new;
        let ([key, value], offset) = with_past(inputs, 4, [key?, value?])?;
        let mask = inputs.optional(3)?.map(|mask| lengthened(&mask, key.dim(2)?)).transpose()?;
        let sight = Sight { mask, reach, offset, lengths: inputs.optional(6)? };
        let (operands, scale) = ([&query, &key, &value], scale.unwrap_or(usual_scale(&query)?));
        let (mut output, scores) = if shows_scores || cap > 0.0 || scale <= 0.0 {
            let (output, scores) = stepwise(inputs, operands, [scale, cap], &sight)?;
            (
                output.to_dtype(dtype)?,
                shows_scores.then(|| scores[stage].to_dtype(dtype)).transpose()?,
            )
        } else {
            (fused(inputs, operands, scale, &sight)?, None)
        };
        if inputs.shape(0)?.len() == 3 {
            output = joined_heads(&output)?;
        }
        Ok(vec![Some(output), Some(key), Some(value), scores])
    }))
}

/// A mask that is too short hides the keys past its end.
fn lengthened(mask: &Tensor, keys: usize) -> Result<Tensor> {
    let mut widths = vec![(0, 0); mask.rank()];
    match widths.last_mut() {
        Some(last) if mask.dim(-1)? < keys => last.1 = keys - mask.dim(-1)?,
        _ => return Ok(mask.clone()),
    }
    mask.pad(&widths, if mask.dtype() == DType::Bool { 0.0 } else { f64::NEG_INFINITY })
}

fn multi_head(site: &Site<'_>) -> Claim<Kernel> {
    site.float_dtype().and(site.at_most_inputs(8))?;
    require(
        site.input(4).is_none() || matches!(site.rank(4), Some(2 | 3)),
        "its padding mask is not known to have 2 or 3 axes",
    )?;
    let (heads, scale) = (site.count("num_heads")?, site.float("scale").filter(|&it| it != 0.0));
    require(scale.is_none_or(|it| it > 0.0), "its scale is negative")?;
    let (hidden, is_causal) =
        (site.float("mask_filter_value").unwrap_or(-10000.0), site.flag("unidirectional", false));
    Ok(many(3, move |inputs| {
        let [query, key, value] = projections(inputs, heads)?;
        let ([key, value], offset) = with_past(inputs, 6, [key, value])?;
        let mut mask = inputs.optional(5)?;
        if let Some(kept) = inputs.optional(4)? {
            let kept = if kept.rank() == 2 { kept.unsqueeze(1)? } else { kept }.unsqueeze(1)?;
            mask = Some(Tensor::fuse_slice(
                &Vec::from_iter([&kept].into_iter().chain(&mask)),
                |terms| {
                    let padding = terms[0].clone().gt(0).select(0.0, hidden);
                    terms[1..].iter().fold(padding, |sum, bias| sum + bias.clone().cast(DType::F32))
                },
            )?);
        }
        if is_causal && query.dim(2)? > 1 && offset + query.dim(2)? != key.dim(2)? {
            return invalid("it is unidirectional, so each query needs one new key");
        }
        let reach = [None, (is_causal && query.dim(2)? > 1).then_some(0)];
        let (sight, scale) =
            (Sight { mask, reach, offset, lengths: None }, scale.unwrap_or(usual_scale(&query)?));
        Ok(vec![joined_heads(&fused(inputs, [&query, &key, &value], scale, &sight)?)?, key, value])
    }))
}

/// The query, key and value of a MultiHeadAttention, however they are packed, with their biases.
fn projections(inputs: &Inputs<'_>, heads: usize) -> Result<[Tensor; 3]> {
    let part = |packed: &Tensor, index: isize| packed.i((.., .., .., index))?.transpose(1, 2);
    let (first, mut parts) = (inputs.get(0)?, Vec::new());
    match (inputs.optional(1)?, inputs.optional(2)?) {
        (Some(key), Some(value)) => parts.extend([first, key, value].map(|it| by_head(it, heads))),
        (Some(packed), None) => {
            parts.extend([by_head(first, heads), part(&packed, 0), part(&packed, 1)])
        }
        (None, _) => parts.extend([0, 1, 2].map(|index| part(&first, index))),
    }
    let mut parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
    if let Some(bias) = inputs.optional(3)? {
        let widths = parts.iter().map(|it| Ok(heads * it.dim(3)?)).collect::<Result<Vec<_>>>()?;
        // Keys and values that come by head have had their biases.
        let biased = if inputs.shape(1).is_ok_and(|shape| shape.len() == 4) { 1 } else { 3 };
        for (part, bias) in parts.iter_mut().zip(bias.split(&widths, 0)?).take(biased) {
            *part =
                (part.transpose(1, 2)? + bias.reshape(&[heads, part.dim(3)?])?)?.transpose(1, 2)?;
        }
    }
    Ok([0, 1, 2].map(|index| parts[index].clone()))
}

/// Its keys are transposed, and its operands may broadcast as a MatMul's do, which the fused op does not allow.
fn from_pattern(site: &Site<'_>) -> Claim<Kernel> {
    site.float_dtype()?;
    let (scale, zeroes_nan) = (site.float("scale").unwrap_or(1.0), site.flag("zeroes_nan", false));
    Ok(one(move |inputs| {
        let (query, keys, value, mask) =
            (inputs.get(0)?, inputs.get(1)?, inputs.get(2)?, inputs.optional(3)?);
        let operands = [&query, &keys, &value];
        let rank = query.rank();
        if matches!(rank, 3 | 4)
            && operands
                .iter()
                .all(|it| it.rank() == rank && it.shape()[..rank - 2] == query.shape()[..rank - 2])
            && mask.as_ref().is_none_or(|mask| mask.rank() <= rank)
        {
            let lift = |it: &Tensor| if rank == 3 { it.unsqueeze(0) } else { Ok(it.clone()) };
            let sight = Sight { mask: mask.clone(), ..Sight::default() };
            match fused(inputs, [&lift(&query)?, &lift(&keys.t()?)?, &lift(&value)?], scale, &sight)
            {
                Err(Error::Argument { .. } | Error::Unsupported { .. }) => {}
                output => return if rank == 3 { output?.squeeze(0) } else { output },
            }
        }
        let scores = query.matmul(&keys)?;
        let logits =
            Tensor::fuse_slice(&Vec::from_iter([&scores].into_iter().chain(&mask)), |terms| {
                terms[1..].iter().fold(&terms[0] * scale, |sum, mask| sum + mask)
            });
        let weights = logits?.softmax(-1)?;
        (if zeroes_nan { weights.masked_fill(&weights.isnan()?, 0)? } else { weights })
            .matmul(&value)
    }))
}
