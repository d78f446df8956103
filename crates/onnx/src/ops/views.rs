//! Ops that give a shape, or another view of the same elements.

use lanefold::{DType, Desc, Device, Result, Tensor, View};

use super::{Entry, axis_of, invalid, lengths, product, signed};
use crate::inputs::Inputs;
use crate::kernel::{Kernel, many, one};
use crate::site::{Claim, Site, require};
use crate::value::broadcast;

pub(super) const OPS: &[Entry] = &[
    ("Identity", 1, |_| Ok(one(|inputs| inputs.viewed(0)))),
    ("Dropout", 7, dropout),
    ("Shape", 1, shape),
    ("Size", 1, |_| {
        Ok(one(|inputs| Tensor::scalar(&Device::cpu(), product(&inputs.shape(0)?) as i64)))
    }),
    ("Reshape", 5, reshape),
    ("Flatten", 1, |site| {
        let axis = site.axis(1);
        Ok(one(move |inputs| as_matrix(&inputs.viewed(0)?, axis)))
    }),
    ("Squeeze", 1, squeeze),
    ("Unsqueeze", 1, unsqueeze),
    ("Transpose", 1, |site| {
        let order = site.ints("perm").map(|order| signed(&order));
        Ok(one(move |inputs| {
            let x = inputs.viewed(0)?;
            x.permute(&order.clone().unwrap_or_else(|| (0..x.rank() as isize).rev().collect()))
        }))
    }),
    ("Expand", 8, |_| {
        Ok(one(|inputs| {
            let (x, shape) = (inputs.viewed(0)?, lengths(&inputs.ints(1)?)?);
            x.broadcast_to(&broadcast([x.shape(), &shape].into_iter())?)
        }))
    }),
    ("Slice", 1, |site| {
        let attributes = ["starts", "ends", "axes"].map(|name| site.ints(name));
        Ok(one(move |inputs| slice(inputs, &attributes)))
    }),
    ("Split", 2, split),
    ("DepthToSpace", 1, |site| blocks(site, depth_to_space)),
    ("SpaceToDepth", 1, |site| blocks(site, space_to_depth)),
    ("BitCast", 26, |site| {
        site.ignore(&["to"]);
        let (from, to) = (site.dtype(0)?, site.output_dtype()?);
        require(
            from.size() == to.size() && to != DType::Bool,
            "the dtypes' bits do not correspond",
        )?;
        Ok(one(move |inputs| {
            let x = inputs.viewed(0)?;
            let view = View::new(
                x.as_view().buffer().clone(),
                Desc::new(to, *x.as_view().desc().layout()),
            )?;
            Ok(Tensor::from_view(x.device(), view))
        }))
    }),
];

fn dropout(site: &Site<'_>) -> Claim<Kernel> {
    site.ignore(&["ratio", "seed"]);
    let infers = site.input(2).is_none() || site.scalar(2).is_some_and(|it| it.to_i64() == 0);
    require(infers, "it may be training")?;
    // The mask was once of the input's dtype.
    Ok(many(if site.node.version < 10 { 1 } else { 2 }, |inputs| {
        let x = inputs.viewed(0)?;
        let kept = Tensor::scalar(&Device::cpu(), true)?.broadcast_to(x.shape())?;
        Ok(vec![x, kept])
    }))
}

fn shape(site: &Site<'_>) -> Claim<Kernel> {
    let bounds = [site.int("start").unwrap_or(0), site.int("end").unwrap_or(i64::MAX)];
    Ok(one(move |inputs| {
        let shape = inputs.shape(0)?;
        let [start, end] = bounds.map(|bound| clamped(bound, shape.len(), 0, 0) as usize);
        let lens = Vec::from_iter(shape[start.min(end)..end].iter().map(|&len| len as i64));
        Tensor::from_slice(&Device::cpu(), &[lens.len()], &lens)
    }))
}

/// An index that may count back from `len`, held from `least` to `len + past`.
fn clamped(index: i64, len: usize, least: i64, past: i64) -> i64 {
    let len = len as i64;
    (if index < 0 { index + len } else { index }).max(least).min(len + past)
}

fn reshape(site: &Site<'_>) -> Claim<Kernel> {
    let zero_is_zero = site.flag("allowzero", false);
    Ok(one(move |inputs| {
        let (x, mut wanted) = (inputs.viewed(0)?, inputs.ints(1)?);
        for (len, &own) in wanted.iter_mut().zip(x.shape()).filter(|it| *it.0 == 0 && !zero_is_zero)
        {
            *len = own as i64;
        }
        let open = wanted.iter().position(|&len| len == -1).inspect(|&axis| wanted[axis] = 1);
        let mut shape = lengths(&wanted)?;
        if let Some(axis) = open {
            shape[axis] = x.len().checked_div(product(&shape)).unwrap_or(0);
        }
        x.reshape(&shape)
    }))
}

/// The axes before `axis` as one, and the rest as another.
pub(super) fn as_matrix(x: &Tensor, axis: isize) -> Result<Tensor> {
    let axis = if axis == x.rank() as isize { x.rank() } else { axis_of(axis as i64, x.rank())? };
    x.reshape(&[product(&x.shape()[..axis]), product(&x.shape()[axis..])])
}

fn squeeze(site: &Site<'_>) -> Claim<Kernel> {
    let axes = site.ints("axes");
    Ok(one(move |inputs| {
        let x = inputs.viewed(0)?;
        let axes = inputs.ints_or(1, &axes)?.unwrap_or_default();
        let axes =
            axes.into_iter().map(|axis| axis_of(axis, x.rank())).collect::<Result<Vec<_>>>()?;
        if let Some(axis) = axes.iter().find(|&&axis| x.shape()[axis] != 1) {
            return invalid(format!("axis {axis} of {:?} is not of length 1", x.shape()));
        }
        let goes =
            |axis: usize| if axes.is_empty() { x.shape()[axis] == 1 } else { axes.contains(&axis) };
        x.reshape(&Vec::from_iter(
            (0..x.rank()).filter(|&axis| !goes(axis)).map(|axis| x.shape()[axis]),
        ))
    }))
}

fn unsqueeze(site: &Site<'_>) -> Claim<Kernel> {
    let axes = site.ints("axes");
    Ok(one(move |inputs| {
        let (x, axes) = (inputs.viewed(0)?, inputs.ints_or(1, &axes)?.unwrap_or_default());
        let mut places = axes
            .iter()
            .map(|&axis| axis_of(axis, x.rank() + axes.len()))
            .collect::<Result<Vec<_>>>()?;
        places.sort_unstable();
        places.into_iter().try_fold(x, |x, place| x.unsqueeze(place as isize))
    }))
}

fn slice(inputs: &Inputs<'_>, attributes: &[Option<Vec<i64>>; 3]) -> Result<Tensor> {
    let (mut x, list) =
        (inputs.viewed(0)?, |index: usize| inputs.ints_or(index + 1, &attributes[index]));
    let (starts, ends) = (list(0)?.unwrap_or_default(), list(1)?.unwrap_or_default());
    let axes = list(2)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = inputs.ints_or(4, &None)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [&ends, &axes, &steps].iter().any(|list| list.len() != starts.len()) {
        return invalid("starts, ends, axes and steps differ in length");
    }
    for (((axis, start), end), step) in axes.into_iter().zip(starts).zip(ends).zip(steps) {
        let (axis, len) = (axis as isize, x.dim(axis as isize)?);
        let (start, end) = if step < 0 {
            x = x.flip(axis)?;
            let last = len as i64 - 1;
            (last - clamped(start, len, 0, -1), last - clamped(end, len, -1, -1))
        } else {
            (clamped(start, len, 0, 0), clamped(end, len, 0, 0))
        };
        let step = step.unsigned_abs().min(len.max(1) as u64) as usize;
        x = x.slice(axis, start as isize..end.max(start) as isize, step)?;
    }
    Ok(x)
}

fn split(site: &Site<'_>) -> Claim<Kernel> {
    site.ignore(&["num_outputs"]);
    let (axis, given, count) = (site.axis(0), site.ints("split"), site.node.outputs.len());
    Ok(many(count, move |inputs| {
        let x = inputs.viewed(0)?;
        let (whole, even) = (x.dim(axis)?, x.dim(axis)?.div_ceil(count.max(1)));
        let lens = match inputs.ints_or(1, &given)?.filter(|lens| !lens.is_empty()) {
            Some(lens) => lengths(&lens)?,
            None => (0..count).map(|part| even.min(whole.saturating_sub(part * even))).collect(),
        };
        x.split(&lens, axis)
    }))
}

/// `rearrange` takes the block's side, and whether a block's place is outermost among the channels.
fn blocks(site: &Site<'_>, rearrange: fn(&Tensor, usize, bool) -> Result<Tensor>) -> Claim<Kernel> {
    let (side, outermost) =
        (site.count("blocksize")?, site.choice("mode", &[("DCR", true), ("CRD", false)])?);
    require(side < 1 << 16, "its blocks are too large")?;
    Ok(one(move |inputs| rearrange(&inputs.get(0)?, side, outermost)))
}

fn depth_to_space(x: &Tensor, side: usize, outermost: bool) -> Result<Tensor> {
    let [batch, channels, height, width] = x.dims()?;
    let depth = channels / (side * side);
    let spread = match outermost {
        true => x.reshape(&[batch, side, side, depth, height, width])?.permute([0, 3, 4, 1, 5, 2]),
        false => x.reshape(&[batch, depth, side, side, height, width])?.permute([0, 1, 4, 2, 5, 3]),
    };
    spread?.reshape(&[batch, depth, height * side, width * side])
}

fn space_to_depth(x: &Tensor, side: usize, outermost: bool) -> Result<Tensor> {
    let [batch, channels, height, width] = x.dims()?;
    let blocks = x.reshape(&[batch, channels, height / side, side, width / side, side])?;
    let order = if outermost { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
    blocks.permute(order)?.reshape(&[batch, channels * side * side, height / side, width / side])
}
