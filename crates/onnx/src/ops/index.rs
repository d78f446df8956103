//! Gathers, scatters and selection. ONNX's indices may count back from the end, and Lanefold's may not.

use lanefold::{DType, Expr, Result, Tensor};

use super::create::positions;
use super::{Entry, along, axis_of, invalid, lengths, product};
use crate::kernel::{Kernel, many, one};
use crate::site::{Claim, Site, require};

pub(super) const OPS: &[Entry] = &[
    ("Gather", 1, gather),
    ("GatherElements", 11, |site| {
        let axis = site.axis(0);
        Ok(one(move |inputs| {
            let x = inputs.get(0)?;
            x.gather(axis, &forwards(&inputs.get(1)?, x.dim(axis)?)?)
        }))
    }),
    ("GatherND", 11, gather_nd),
    ("Scatter", 9, scatter_elements),
    ("ScatterElements", 11, scatter_elements),
    ("ScatterND", 11, scatter_nd),
    ("TensorScatter", 24, tensor_scatter),
    ("ReverseSequence", 10, reverse_sequence),
    ("TopK", 1, |site| {
        site.ignore(&["sorted"]);
        let (axis, largest, k) = (site.axis(-1), site.flag("largest", true), site.int("k"));
        Ok(many(2, move |inputs| {
            let k = lengths(&[k.map_or_else(|| inputs.scalar(1).map(|it| it.to_i64()), Ok)?])?[0];
            Ok(<[_; 2]>::from(inputs.get(0)?.topk(k, axis, largest)?).into())
        }))
    }),
];

fn from_the_start(index: Expr, len: usize) -> Expr {
    index.clone().lt(0).select(&index + len, index)
}

fn forwards(index: &Tensor, len: usize) -> Result<Tensor> {
    Tensor::fuse([index], |[index]| from_the_start(index.cast(DType::I64), len))
}

fn gather(site: &Site<'_>) -> Claim<Kernel> {
    let axis = site.axis(0);
    let kernel = one(move |inputs| {
        let x = inputs.get(0)?;
        let len = x.dim(axis)?;
        if !inputs.is_known(1) || !inputs.shape(1)?.is_empty() {
            return x.index_select(axis, &forwards(&inputs.get(1)?, len)?);
        }
        let index = inputs.scalar(1)?.to_i64();
        match axis_of(index, len) {
            Ok(index) => x.narrow(axis, index, 1)?.squeeze(axis),
            Err(_) => invalid(format!("index {index} is out of range for a length of {len}")),
        }
    });
    Ok(kernel.on_host_too())
}

/// One index into the axes of lengths `lens` together, from the last axis of `index`. It is negative if any part
/// is out of range.
fn flat_index(index: &Tensor, lens: &[usize], batch: Option<Tensor>) -> Result<Tensor> {
    let parts = (0..lens.len()).map(|part| index.narrow(-1, part, 1)?.squeeze(-1));
    let parts = parts.chain(batch.map(Ok)).collect::<Result<Vec<_>>>()?;
    Tensor::fuse_slice(&Vec::from_iter(&parts), |terms| {
        let mut flat =
            terms.get(lens.len()).cloned().unwrap_or_else(|| Expr::from(0).cast(DType::I64));
        for (part, &len) in terms.into_iter().zip(lens) {
            let part = from_the_start(part, len);
            let is_inside = flat.clone().ge(0) & part.clone().ge(0) & part.clone().lt(len);
            flat = is_inside.select(flat * len + part, -1);
        }
        flat
    })
}

/// The axes that `index` picks along, after `batch` others, and those that it leaves whole.
fn indexed_axes<'a>(
    x: &'a Tensor,
    index: &Tensor,
    batch: usize,
) -> Result<(&'a [usize], &'a [usize])> {
    let depth = index.dim(-1)?;
    let fits = depth > 0
        && batch < index.rank()
        && x.shape().get(..batch) == Some(&index.shape()[..batch]);
    match x.shape().get(batch..).and_then(|rest| rest.split_at_checked(depth)) {
        Some(parts) if fits => Ok(parts),
        _ => invalid(format!(
            "indices of shape {:?} do not suit data of {:?}",
            index.shape(),
            x.shape()
        )),
    }
}

fn gather_nd(site: &Site<'_>) -> Claim<Kernel> {
    let batch = lengths(&[site.int("batch_dims").unwrap_or(0)])?[0];
    Ok(one(move |inputs| {
        let (x, index) = (inputs.get(0)?, inputs.get(1)?);
        let (picked, rest) = indexed_axes(&x, &index, batch)?;
        let mut shape = index.shape()[..batch].to_vec();
        shape.resize(index.rank() - 1, 1);
        let batches =
            (batch > 0).then(|| positions(inputs, product(&shape))?.reshape(&shape)).transpose()?;
        let table = x.reshape(&[&[product(&x.shape()[..batch + picked.len()])], rest].concat())?;
        table.index_select(0, &flat_index(&index, picked, batches)?)
    }))
}

type Scatter = fn(&Tensor, isize, &Tensor, &Tensor) -> Result<Tensor>;

fn reduction(site: &Site<'_>) -> Claim<Scatter> {
    site.choice("reduction", &[("none", Tensor::scatter as Scatter), ("add", Tensor::scatter_add)])
}

fn scatter_elements(site: &Site<'_>) -> Claim<Kernel> {
    let (axis, scatter) = (site.axis(0), reduction(site)?);
    Ok(one(move |inputs| {
        let (x, updates) = (inputs.get(0)?, inputs.get(2)?);
        let (index, own) =
            (forwards(&inputs.get(1)?, x.dim(axis)?)?, axis_of(axis as i64, x.rank())?);
        // The updates may cover only the start of each other axis.
        let covered = |x: &Tensor| {
            let mut others = updates.shape().iter().enumerate().filter(|it| it.0 != own);
            others.try_fold(x.clone(), |part, (axis, &len)| part.narrow(axis as isize, 0, len))
        };
        let scattered = scatter(&covered(&x)?, axis, &index, &updates)?;
        if scattered.shape() == x.shape() {
            return Ok(scattered);
        }
        let whole = x.copy()?;
        covered(&whole)?.assign(&scattered).map(|()| whole)
    }))
}

fn scatter_nd(site: &Site<'_>) -> Claim<Kernel> {
    let scatter = reduction(site)?;
    Ok(one(move |inputs| {
        let (x, index) = (inputs.get(0)?, inputs.get(1)?);
        let (picked, rest) = indexed_axes(&x, &index, 0)?;
        let flat = flat_index(&index, picked, None)?;
        let slices = [flat.len(), product(rest)];
        let (places, updates) = (
            flat.reshape(&[slices[0], 1])?.broadcast_to(&slices)?,
            inputs.get(2)?.reshape(&slices)?,
        );
        scatter(&x.reshape(&[product(picked), slices[1]])?, 0, &places, &updates)?
            .reshape(x.shape())
    }))
}

fn tensor_scatter(site: &Site<'_>) -> Claim<Kernel> {
    let (axis, wraps) =
        (site.axis(-2), site.choice("mode", &[("linear", false), ("circular", true)])?);
    Ok(one(move |inputs| {
        let (cache, update) = (inputs.get(0)?, inputs.get(1)?);
        let (rank, slots) = (update.rank(), cache.dim(axis)?);
        let mut places =
            along(&positions(inputs, update.dim(axis)?)?, axis_of(axis as i64, rank)?, rank)?;
        if let Some(starts) = inputs.optional(2)? {
            let place = |[start, step]: [Expr; 2]| {
                if wraps { (start + step) % slots } else { start + step }
            };
            places = Tensor::fuse([&along(&starts, 0, rank)?, &places], place)?;
        }
        cache.scatter(axis, &places.broadcast_to(update.shape())?, &update)
    }))
}

fn reverse_sequence(site: &Site<'_>) -> Claim<Kernel> {
    let (batch, time) = (site.int("batch_axis").unwrap_or(1), site.int("time_axis").unwrap_or(0));
    require(matches!((batch, time), (0, 1) | (1, 0)), "its axes are not the first two")?;
    Ok(one(move |inputs| {
        let x = inputs.get(0)?;
        let steps = along(&positions(inputs, x.dim(time as isize)?)?, time as usize, x.rank())?;
        let lens = along(&inputs.get(1)?, batch as usize, x.rank())?;
        let index = Tensor::fuse([&steps, &lens], |[step, len]| {
            step.clone().lt(&len).select(len - 1 - &step, step)
        })?;
        x.gather(time as isize, &index.broadcast_to(x.shape())?)
    }))
}
