use lanefold::{DType, Expr, Result, Scalar, Tensor};

use super::create::positions;
use super::views::as_matrix;
use super::{Entry, along, axis_of, product, signed};
use crate::inputs::Inputs;
use crate::kernel::{Kernel, one};
use crate::site::{Claim, Site};

pub(super) const OPS: &[Entry] = &[
    ("ReduceSum", 1, |site| reduce(site, |x, axes| x.sum_keepdim(axes))),
    ("ReduceProd", 1, |site| reduce(site, |x, axes| x.prod_keepdim(axes))),
    ("ReduceMean", 1, |site| reduce(site, mean)),
    ("ReduceMax", 1, |site| reduce(site, |x, axes| extreme(x, axes, true))),
    ("ReduceMin", 1, |site| reduce(site, |x, axes| extreme(x, axes, false))),
    ("ReduceL1", 1, |site| reduce(site, |x, axes| x.abs()?.sum_keepdim(axes))),
    ("ReduceSumSquare", 1, |site| reduce(site, sum_of_squares)),
    ("ReduceL2", 1, |site| of_floats(site, |x, axes| sum_of_squares(x, axes)?.sqrt())),
    ("ReduceLogSum", 1, |site| {
        of_floats(site, |x, axes| x.to_dtype(DType::F32)?.sum_keepdim(axes)?.log())
    }),
    ("ReduceLogSumExp", 1, |site| of_floats(site, log_sum_exp)),
    ("ArgMax", 1, |site| arg(site, |x, axis| x.argmax_keepdim(axis))),
    ("ArgMin", 1, |site| arg(site, |x, axis| x.argmin_keepdim(axis))),
    ("CumSum", 11, cumsum),
    ("Softmax", 1, |site| along_axis(site, |_, x, axis| x.softmax(axis))),
    ("LogSoftmax", 1, |site| along_axis(site, |_, x, axis| x.log_softmax(axis))),
    ("Hardmax", 1, |site| along_axis(site, hardmax)),
    ("GlobalAveragePool", 1, |site| global(site, mean)),
    ("GlobalMaxPool", 1, |site| global(site, |x, axes| x.max_keepdim(axes))),
    ("GlobalLpPool", 2, |site| {
        let p = site.int("p").unwrap_or(2) as f64;
        global(site, move |x, axes| p_norm(x, axes, p))
    }),
];

/// Keeps each axis, and may give a wider dtype.
type Reducer = fn(&Tensor, &[isize]) -> Result<Tensor>;

fn reduce(site: &Site<'_>, reducer: Reducer) -> Claim<Kernel> {
    let (axes, keeps) = (site.ints("axes"), site.flag("keepdims", true));
    let none_is_none = site.flag("noop_with_empty_axes", false);
    let kernel = one(move |inputs| {
        let (x, mut axes) = (inputs.get(0)?, inputs.ints_or(1, &axes)?.unwrap_or_default());
        if axes.is_empty() && !none_is_none {
            axes.extend(0..x.rank() as i64);
        }
        let mut axes =
            axes.iter().map(|&it| Ok(axis_of(it, x.rank())? as i64)).collect::<Result<Vec<_>>>()?;
        axes.sort_unstable();
        axes.dedup();
        let reduced = reducer(&x, &signed(&axes))?.to_dtype(x.dtype())?;
        axes.iter()
            .rev()
            .filter(|_| !keeps)
            .try_fold(reduced, |it, &axis| it.squeeze(axis as isize))
    });
    Ok(kernel.on_host_too())
}

fn of_floats(site: &Site<'_>, reducer: Reducer) -> Claim<Kernel> {
    site.float_dtype().and_then(|_| reduce(site, reducer))
}

fn global(
    site: &Site<'_>,
    reducer: impl Fn(&Tensor, &[isize]) -> Result<Tensor> + Send + Sync + 'static,
) -> Claim<Kernel> {
    let dtype = site.float_dtype()?;
    Ok(one(move |inputs| {
        let x = inputs.get(0)?;
        reducer(&x, &Vec::from_iter(2..x.rank() as isize))?.to_dtype(dtype)
    }))
}

fn lens_of(x: &Tensor, axes: &[isize]) -> Result<Vec<usize>> {
    axes.iter().map(|&axis| x.dim(axis)).collect()
}

fn mean(x: &Tensor, axes: &[isize]) -> Result<Tensor> {
    if x.dtype().is_float() {
        x.mean_keepdim(axes)
    } else {
        x.sum_keepdim(axes)? / product(&lens_of(x, axes)?) as i64
    }
}

/// Of nothing, it is the furthest value the other way.
fn extreme(x: &Tensor, axes: &[isize], greatest: bool) -> Result<Tensor> {
    if !lens_of(x, axes)?.contains(&0) {
        return if greatest { x.max_keepdim(axes) } else { x.min_keepdim(axes) };
    }
    let furthest = match x.dtype() {
        DType::Bool => Scalar::from(!greatest),
        dtype => {
            Scalar::Float(if greatest { f64::NEG_INFINITY } else { f64::INFINITY }).cast(dtype)
        }
    };
    Tensor::full(x.device(), x.dtype(), x.sum_keepdim(axes)?.shape(), furthest)
}

/// A square may not fit 16 bits where the result does.
fn widened(x: &Tensor, formula: impl FnOnce(Expr) -> Expr) -> Result<Tensor> {
    let dtype = if x.dtype().is_float() { DType::F32 } else { x.dtype() };
    Tensor::fuse([x], |[x]| formula(x.cast(dtype)))
}

fn sum_of_squares(x: &Tensor, axes: &[isize]) -> Result<Tensor> {
    widened(x, Expr::sqr)?.sum_keepdim(axes)
}

/// In f32.
pub(super) fn p_norm(x: &Tensor, axes: &[isize], p: f64) -> Result<Tensor> {
    widened(x, |x| x.abs().pow(p))?.sum_keepdim(axes)?.pow(1.0 / p)
}

fn log_sum_exp(x: &Tensor, axes: &[isize]) -> Result<Tensor> {
    let peak = extreme(x, axes, true)?;
    let shift = |peak: Expr| peak.clone().isinf().select(0, peak).cast(DType::F32);
    let sum = Tensor::fuse([x, &peak], |[x, peak]| (x.cast(DType::F32) - shift(peak)).exp())?
        .sum_keepdim(axes)?;
    Tensor::fuse([&sum, &peak], |[sum, peak]| sum.log() + shift(peak))
}

fn arg(site: &Site<'_>, find: fn(&Tensor, isize) -> Result<Tensor>) -> Claim<Kernel> {
    let (axis, keeps, last) =
        (site.axis(0), site.flag("keepdims", true), site.flag("select_last_index", false));
    Ok(one(move |inputs| {
        let x = inputs.get(0)?;
        let index = if last {
            (x.dim(axis)? as i64 - 1) - find(&x.flip(axis)?, axis)?
        } else {
            find(&x, axis)
        };
        if keeps { index } else { index?.squeeze(axis) }
    }))
}

fn cumsum(site: &Site<'_>) -> Claim<Kernel> {
    let (exclusive, backwards) = (site.flag("exclusive", false), site.flag("reverse", false));
    Ok(one(move |inputs| {
        let x = inputs.get(0)?;
        let axis = axis_of(inputs.scalar(1)?.to_i64(), x.rank())?;
        let turn = |x: Tensor| if backwards { x.flip(axis as isize) } else { Ok(x) };
        let mut terms = turn(x.clone())?;
        if exclusive {
            let widths = Vec::from_iter((0..x.rank()).map(|own| (usize::from(own == axis), 0)));
            terms = terms.pad(&widths, 0)?.narrow(axis as isize, 0, x.shape()[axis])?;
        }
        turn(terms.cumsum(axis as isize)?.to_dtype(x.dtype())?)
    }))
}

/// Before opset 13, these take the axis together with all that follow it.
fn along_axis(
    site: &Site<'_>,
    op: fn(&Inputs<'_>, &Tensor, isize) -> Result<Tensor>,
) -> Claim<Kernel> {
    site.float_dtype()?;
    let flattens = site.node.version < 13;
    let axis = site.axis(if flattens { 1 } else { -1 });
    Ok(one(move |inputs| {
        let x = inputs.get(0)?;
        if flattens {
            op(inputs, &as_matrix(&x, axis)?, 1)?.reshape(x.shape())
        } else {
            op(inputs, &x, axis)
        }
    }))
}

fn hardmax(inputs: &Inputs<'_>, x: &Tensor, axis: isize) -> Result<Tensor> {
    if x.is_empty() {
        return Ok(x.clone());
    }
    let places =
        along(&positions(inputs, x.dim(axis)?)?, axis_of(axis as i64, x.rank())?, x.rank())?;
    Tensor::fuse([&x.argmax_keepdim(axis)?, &places], |[best, place]| {
        best.eq(place).cast(x.dtype())
    })
}
