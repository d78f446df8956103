use lanefold::{DType, Expr, Result, Scalar, Tensor};

use super::{Entry, axis_of, channels_first, channels_last, invalid, is_channels_last, lengths};
use crate::inputs::Inputs;
use crate::kernel::{Kernel, one};
use crate::site::{Claim, Site};

pub(super) const OPS: &[Entry] =
    &[("Concat", 4, concat), ("Pad", 2, pad), ("Tile", 6, |_| Ok(one(tile)))];

fn concat(site: &Site<'_>) -> Claim<Kernel> {
    let axis = site.axis(0);
    let kernel = one(move |inputs| {
        let parts = inputs.all()?;
        if axis != 1 || !parts.iter().any(is_channels_last) {
            return Tensor::cat(&parts, axis);
        }
        channels_first(&Tensor::cat(
            &parts.iter().map(channels_last).collect::<Result<Vec<_>>>()?,
            -1,
        )?)
    });
    Ok(kernel.on_host_too())
}

/// The input that stands at a place, which may lie before or after the `len` that there are.
type Continuation = fn(Expr, i64) -> Expr;

const MODES: &[(&str, Option<Continuation>)] = &[
    ("constant", None),
    ("edge", Some(|place, len| place.clamp(0, len - 1))),
    ("wrap", Some(|place, len| place % len)),
    (
        "reflect",
        Some(|place, len| Expr::from(len - 1) - (place % (2 * len - 2).max(1) - (len - 1)).abs()),
    ),
];

fn pad(site: &Site<'_>) -> Claim<Kernel> {
    let (mode, pads, value) = (site.choice("mode", MODES)?, site.ints("pads"), site.float("value"));
    Ok(one(move |inputs| {
        let (mut x, pads) = (inputs.get(0)?, inputs.ints_or(1, &pads)?.unwrap_or_default());
        let axes = inputs.ints_or(3, &None)?.unwrap_or_else(|| (0..x.rank() as i64).collect());
        if pads.len() != 2 * axes.len() {
            return invalid(format!("it has {} pads for {} axes", pads.len(), axes.len()));
        }
        let mut widths = vec![(0, 0); x.rank()];
        for (index, &axis) in axes.iter().enumerate() {
            let (axis, sides) = (axis_of(axis, x.rank())?, [pads[index], pads[axes.len() + index]]);
            let (len, [before, after]) =
                (x.shape()[axis], sides.map(|pad| pad.min(0).unsigned_abs() as usize));
            let cropped = before.saturating_add(after);
            x = x.narrow(axis as isize, before.min(len), len.saturating_sub(cropped))?;
            widths[axis] = sides.map(|pad| pad.max(0) as usize).into();
            if cropped > len {
                // What is left is the other side's padding, less the excess.
                let left = (widths[axis].0 + widths[axis].1).checked_sub(cropped - len);
                let Some(left) = left.filter(|_| mode.is_none()) else {
                    return invalid(format!("its pads take more from axis {axis} than there is"));
                };
                widths[axis] = (left, 0);
            }
        }
        let Some(continuation) = mode else {
            let value = if inputs.has(2) {
                inputs.scalar(2)?
            } else {
                value.map_or(Scalar::Int(0), Scalar::from)
            };
            return x.pad(&widths, value);
        };
        for (axis, (before, after)) in widths.into_iter().enumerate().filter(|it| it.1 != (0, 0)) {
            let len = x.shape()[axis] as i64;
            let places = Tensor::arange(
                &inputs.device(),
                DType::I64,
                -(before as i64),
                len.saturating_add(after as i64),
            )?;
            x = x.index_select(
                axis as isize,
                &Tensor::fuse([&places], |[place]| continuation(place, len))?,
            )?;
        }
        Ok(x)
    }))
}

fn tile(inputs: &Inputs<'_>) -> Result<Tensor> {
    let (mut x, repeats) = (inputs.get(0)?, lengths(&inputs.ints(1)?)?);
    if repeats.len() != x.rank() {
        return invalid(format!("it has {} repeats for {} axes", repeats.len(), x.rank()));
    }
    // One axis at a time, as all at once would double the rank.
    for (axis, count) in repeats.into_iter().enumerate().filter(|it| it.1 != 1) {
        let mut shape = x.shape().to_vec();
        let (outer, inner) = (super::product(&shape[..axis]), super::product(&shape[axis..]));
        shape[axis] = shape[axis].saturating_mul(count);
        x = x.reshape(&[outer, 1, inner])?.broadcast_to(&[outer, count, inner])?.reshape(&shape)?;
    }
    Ok(x)
}
