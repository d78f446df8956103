use std::sync::Arc;

use lanefold::op::{Norm, NormKind, Window};
use lanefold::{DType, Expr, Result, Tensor};

use super::reduce::p_norm;
use super::{Entry, along, axis_of, invalid, product, signed};
use crate::kernel::{Kernel, lazy, many, one};
use crate::site::{Claim, Site, require};
use crate::value::Value;

pub(super) const OPS: &[Entry] = &[
    ("LayerNormalization", 1, |site| trailing(site, NormKind::Layer)),
    ("RMSNormalization", 23, |site| trailing(site, NormKind::Rms)),
    ("SimplifiedLayerNormalization", 1, |site| trailing(site, NormKind::Rms)),
    ("com.microsoft.SkipLayerNormalization", 1, |site| skip(site, NormKind::Layer)),
    ("com.microsoft.SkipSimplifiedLayerNormalization", 1, |site| skip(site, NormKind::Rms)),
    ("BatchNormalization", 7, batch),
    ("InstanceNormalization", 6, |site| grouped(site, None)),
    ("GroupNormalization", 18, |site| grouped(site, Some(site.count("num_groups")?))),
    ("LpNormalization", 1, |site| {
        let (dtype, axis, p) =
            (site.float_dtype()?, site.axis(-1), site.int("p").unwrap_or(2) as f64);
        Ok(one(move |inputs| {
            let x = inputs.get(0)?;
            Tensor::fuse([&x, &p_norm(&x, &[axis], p)?], |[x, norm]| {
                norm.clone().eq(0).select(0, x.cast(DType::F32) / norm).cast(dtype)
            })
        }))
    }),
    ("MeanVarianceNormalization", 9, |site| {
        let (dtype, axes) =
            (site.float_dtype()?, signed(&site.ints("axes").unwrap_or(vec![0, 2, 3])));
        Ok(one(move |inputs| {
            let x = inputs.get(0)?;
            let [mean, variance] = moments(&x, &axes)?;
            Tensor::fuse([&x, &mean, &variance], |[x, mean, variance]| {
                ((x.cast(DType::F32) - mean) / (variance.sqrt() + 1e-9)).cast(dtype)
            })
        }))
    }),
    ("LRN", 1, local_response),
];

fn norm_of(site: &Site<'_>, kind: NormKind, usual_epsilon: f32) -> Claim<Norm> {
    site.float_dtype()?;
    site.only("stash_type", 1)?;
    Ok(Norm::new(kind, site.float("epsilon").unwrap_or(usual_epsilon))?)
}

/// The norm of `x` plus any residual over the last axis, and then any sum.
fn apply(mut norm: Norm, x: &Tensor, optional: [Option<&Tensor>; 3]) -> Result<Vec<Tensor>> {
    [norm.residual, norm.weight, norm.bias] = optional.map(|it| it.is_some());
    Tensor::apply(
        &norm.into(),
        &Vec::from_iter([x].into_iter().chain(optional.into_iter().flatten())),
    )
}

/// In f32.
fn moments(x: &Tensor, axes: &[isize]) -> Result<[Tensor; 2]> {
    let x = x.to_dtype(DType::F32)?;
    let mean = x.mean_keepdim(axes)?;
    let variance = Tensor::fuse([&x, &mean], |[x, mean]| (x - mean).sqr())?.mean_keepdim(axes)?;
    Ok([mean, variance])
}

/// `x · scale + bias` in `dtype`, where any may have another.
fn affine(x: &Tensor, [scale, bias]: [Option<&Tensor>; 2], dtype: DType) -> Result<Tensor> {
    let operands = Vec::from_iter([Some(x), scale, bias].into_iter().flatten());
    Tensor::fuse_slice(&operands, |terms| {
        let term = |index: usize| terms[index].clone().cast(DType::F32);
        let scaled = if scale.is_some() { term(0) * term(1) } else { term(0) };
        (if bias.is_some() { scaled + term(terms.len() - 1) } else { scaled }).cast(dtype)
    })
}

/// Over an axis and all that follow it.
fn trailing(site: &Site<'_>, kind: NormKind) -> Claim<Kernel> {
    let (norm, axis, dtype) = (norm_of(site, kind, 1e-5)?, site.axis(-1), site.output_dtype()?);
    let has_statistics = site.has_output(1) || site.has_output(2);
    Ok(many(if kind == NormKind::Layer { 3 } else { 1 }, move |inputs| {
        let (x, parameters) = (inputs.get(0)?, [inputs.optional(1)?, inputs.optional(2)?]);
        let first = axis_of(axis as i64, x.rank())?;
        let (outer, inner) = x.shape().split_at(first);
        let rows = x.reshape(&[outer, &[product(inner)]].concat())?;
        let is_row = |it: &Tensor| it.shape() == inner && it.dtype() == x.dtype();
        let mut outputs = vec![if dtype == x.dtype() && parameters.iter().flatten().all(is_row) {
            let [scale, bias] = parameters.map(|it| it.map(|it| it.flatten_all()).transpose());
            apply(norm, &rows, [None, scale?.as_ref(), bias?.as_ref()])?[0].reshape(x.shape())?
        } else {
            let normed =
                apply(norm, &rows.to_dtype(DType::F32)?, [None; 3])?[0].reshape(x.shape())?;
            affine(&normed, parameters.each_ref().map(Option::as_ref), dtype)?
        }];
        if has_statistics {
            let [mean, variance] = moments(&x, &Vec::from_iter(first as isize..x.rank() as isize))?;
            outputs
                .extend([mean, Tensor::fuse([&variance], |[it]| (it + norm.epsilon()).rsqrt())?]);
        }
        Ok(outputs)
    }))
}

fn skip(site: &Site<'_>, kind: NormKind) -> Claim<Kernel> {
    let (norm, is_layer) = (norm_of(site, kind, 1e-12)?, kind == NormKind::Layer);
    let input_bias = 3 + usize::from(is_layer);
    site.at_most_inputs(input_bias + 1)?;
    require(!site.has_output(1) && !site.has_output(2), "its statistics are not supported")?;
    Ok(many(4, move |inputs| {
        let (mut x, scale) = (inputs.get(0)?, inputs.get(2)?);
        let (skip, bias) = (
            inputs.get(1)?.broadcast_to(x.shape())?,
            if is_layer { inputs.optional(3)? } else { None },
        );
        if let Some(input_bias) = inputs.optional(input_bias)? {
            x = (x + input_bias)?;
        }
        let mut outputs = apply(norm, &x, [Some(&skip), Some(&scale), bias.as_ref()])?.into_iter();
        Ok(vec![outputs.next(), None, None, outputs.next()])
    }))
}

fn batch(site: &Site<'_>) -> Claim<Kernel> {
    site.ignore(&["momentum"]);
    site.only("training_mode", 0).and(site.only("spatial", 1))?;
    let (dtype, epsilon) = (site.float_dtype()?, site.float("epsilon").unwrap_or(1e-5));
    Ok(lazy(move |inputs| {
        let mut arguments = vec![inputs.value(0)?];
        let rank = arguments[0].shape().len();
        for index in 1..5 {
            arguments.push(along(&inputs.get(index)?, 1.min(rank.saturating_sub(1)), rank)?.into());
        }
        let formula = move |terms: &[Expr]| {
            let [x, scale, bias, mean, variance] =
                std::array::from_fn(|at| terms[at].clone().cast(DType::F32));
            ((x - mean) * (variance + epsilon).rsqrt() * scale + bias).cast(dtype)
        };
        Value::formula(Arc::new(formula), arguments, dtype)
    }))
}

/// Over each of `groups` runs of channels, or over each channel.
fn grouped(site: &Site<'_>, groups: Option<usize>) -> Claim<Kernel> {
    let (norm, dtype) = (norm_of(site, NormKind::Layer, 1e-5)?, site.float_dtype()?);
    Ok(one(move |inputs| {
        let x = inputs.get(0)?;
        let (batch, channels, pixels) =
            (x.dim(0)?, x.dim(1)?, product(x.shape().get(2..).unwrap_or_default()));
        let groups = groups.unwrap_or(channels).max(1);
        let rows = x.reshape(&[batch, groups, channels / groups * pixels])?;
        let (scale, bias) = (inputs.get(1)?, inputs.get(2)?);
        // Opset 18 has parameters for each group, and the others for each channel.
        if ![groups, channels].contains(&scale.len()) {
            return invalid(format!(
                "its scale has {} elements, for {channels} channels",
                scale.len()
            ));
        }
        let normed = apply(norm, &rows, [None; 3])?[0].reshape(&[
            batch,
            scale.len(),
            channels * pixels / scale.len().max(1),
        ])?;
        affine(&normed, [Some(&along(&scale, 1, 3)?), Some(&along(&bias, 1, 3)?)], dtype)?
            .reshape(x.shape())
    }))
}

fn local_response(site: &Site<'_>) -> Claim<Kernel> {
    let (dtype, size) = (site.float_dtype()?, site.count("size")?);
    let [alpha, beta, bias] = [("alpha", 1e-4), ("beta", 0.75), ("bias", 1.0)]
        .map(|(name, usual)| site.float(name).unwrap_or(usual));
    Ok(one(move |inputs| {
        let x = inputs.get(0)?;
        let lines = [x.dim(0)?, x.dim(1)?, product(&x.shape()[2..])];
        let squares = Tensor::fuse([&x], |[x]| x.cast(DType::F32).sqr())?.reshape(&lines)?;
        let means = squares
            .avg_pool(&[size], Window::new().with_uneven_padding(&[(size - 1) / 2], &[size / 2]))?;
        Tensor::fuse([&x, &means.reshape(x.shape())?], |[x, mean]| {
            (x.cast(DType::F32) / mean.affine(alpha, bias).pow(beta)).cast(dtype)
        })
    }))
}
