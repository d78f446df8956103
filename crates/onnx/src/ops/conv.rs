//! Convolutions and pooling. Their results keep their channels last in memory, so a chain of them never transposes.

use std::sync::Arc;

use lanefold::op::{Conv, Pooling, PoolingKind, Window};
use lanefold::{DType, Expr, Result, Tensor};

use super::{Entry, along, channels_first, channels_last, invalid, move_axis, product};
use crate::inputs::Inputs;
use crate::kernel::{Kernel, lazy, one};
use crate::site::{Claim, Site, decline, require};
use crate::value::{Multiply, Value};

pub(super) const OPS: &[Entry] = &[
    ("Conv", 1, conv),
    ("ConvTranspose", 1, conv_transpose),
    ("MaxPool", 1, |site| {
        site.ignore(&["storage_order"]);
        let (pool, dtype) = (Pool::new(site)?, site.dtype(0)?);
        let wide = if dtype.is_float() { dtype } else { DType::F32 };
        Ok(one(move |inputs| {
            pool.run(&inputs.get(0)?.to_dtype(wide)?, PoolingKind::Max)?.to_dtype(dtype)
        }))
    }),
    ("AveragePool", 7, |site| {
        let (pool, padded) = (Pool::new(site)?, site.flag("count_include_pad", false));
        // ONNX's reference and ONNX Runtime then divide a window that hangs over the end differently.
        let is_disputed = padded && pool.ceil && pool.geometry.dilations.iter().any(|&it| it > 1);
        require(!is_disputed, "it counts padding, and is both dilated and rounded up")?;
        let kind = if padded { PoolingKind::Average } else { PoolingKind::AverageInside };
        Ok(one(move |inputs| pool.run(&inputs.get(0)?, kind)))
    }),
    ("LpPool", 2, lp_pool),
];

/// Keeps sums of strides, dilations and pads far from overflow.
const MAX_SETTING: usize = 1 << 20;

/// What the GPU takes.
const MAX_POOLED_TAPS: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Given,
    /// Enough that the stride alone sets the output's length, with any odd one at the end or the start.
    Same {
        odd_at_end: bool,
    },
}

/// A window's attributes, with one value for each spatial axis.
#[derive(Clone)]
struct Geometry {
    strides: Vec<usize>,
    dilations: Vec<usize>,
    pads: [Vec<usize>; 2],
    padding: Padding,
}

impl Geometry {
    fn new(site: &Site<'_>, rank: usize) -> Claim<Self> {
        let (strides, dilations) =
            (setting(site, "strides", rank, 1)?, setting(site, "dilations", rank, 1)?);
        let mut before = setting(site, "pads", 2 * rank, 0)?;
        let choices = [
            ("NOTSET", Padding::Given),
            ("VALID", Padding::Given),
            ("SAME_UPPER", Padding::Same { odd_at_end: true }),
            ("SAME_LOWER", Padding::Same { odd_at_end: false }),
        ];
        let (after, padding) = (before.split_off(rank), site.choice("auto_pad", &choices)?);
        Ok(Self { strides, dilations, pads: [before, after], padding })
    }

    fn reach(&self, axis: usize, taps: usize) -> usize {
        taps.saturating_sub(1) * self.dilations[axis] + 1
    }

    fn share(&mut self, axis: usize, total: usize) {
        let before = if self.padding == (Padding::Same { odd_at_end: true }) {
            total / 2
        } else {
            total.div_ceil(2)
        };
        (self.pads[0][axis], self.pads[1][axis]) = (before, total - before);
    }

    /// With the pads that these sides of an input call for.
    fn over(&self, sides: &[usize], taps: &[usize]) -> Self {
        let mut geometry = self.clone();
        for (axis, (&len, &taps)) in
            sides.iter().zip(taps).enumerate().filter(|_| self.padding != Padding::Given)
        {
            let last = len.saturating_sub(1) / self.strides[axis] * self.strides[axis];
            geometry.share(axis, (last + self.reach(axis, taps)).saturating_sub(len));
        }
        geometry
    }

    fn window(&self, axes: std::ops::Range<usize>) -> Window {
        let [strides, dilations, before, after] =
            [&self.strides, &self.dilations, &self.pads[0], &self.pads[1]]
                .map(|it| &it[axes.clone()]);
        Window::new()
            .with_stride(strides)
            .with_dilation(dilations)
            .with_uneven_padding(before, after)
    }
}

/// `count` values of at least `least`, which is also their default.
fn setting(site: &Site<'_>, name: &'static str, count: usize, least: usize) -> Claim<Vec<usize>> {
    let values = site.counts(name)?.filter(|it| !it.is_empty()).unwrap_or(vec![least; count]);
    let suits =
        values.len() == count && values.iter().all(|value| (least..=MAX_SETTING).contains(value));
    if suits { Ok(values) } else { decline(format!("`{name}` is {values:?}")) }
}

/// The spatial axes of an image or a weight, of which there must be `rank`.
fn sides_of(tensor: &Tensor, rank: usize) -> Result<&[usize]> {
    match tensor.shape() {
        [_, _, sides @ ..] if sides.len() == rank => Ok(sides),
        shape => invalid(format!("an operand has shape {shape:?}, expected {} axes", rank + 2)),
    }
}

/// The spatial axes, the geometry and the groups.
fn convolution(site: &Site<'_>) -> Claim<(usize, Geometry, usize)> {
    site.float_dtype()?;
    let taps = site.ints("kernel_shape").map(|taps| taps.len());
    let Some(rank @ (1 | 2)) =
        taps.or(site.rank(1).or(site.rank(0)).map(|rank| rank.saturating_sub(2)))
    else {
        return decline("it is not known to be in one or two dimensions");
    };
    let groups = if site.int("group").is_some() { site.count("group")? } else { 1 };
    Ok((rank, Geometry::new(site, rank)?, groups))
}

/// `weight` has its channels last.
fn convolve(inputs: &Inputs<'_>, op: Conv, x: &Tensor, weight: Tensor) -> Result<Value> {
    let sums = Value::product(Multiply::Conv(op), [channels_last(x)?, weight])?;
    let Some(bias) = inputs.optional(2)? else { return Ok(sums) };
    let arguments = vec![sums, along(&bias, 1, x.rank())?.into()];
    Value::formula(Arc::new(|terms: &[Expr]| &terms[0] + &terms[1]), arguments, x.dtype())
}

fn conv(site: &Site<'_>) -> Claim<Kernel> {
    let (rank, geometry, groups) = convolution(site)?;
    let kernel = lazy(move |inputs| {
        let (x, weight) = (inputs.get(0)?, inputs.get(1)?);
        let window = geometry.over(sides_of(&x, rank)?, sides_of(&weight, rank)?).window(0..rank);
        convolve(inputs, Conv::new(window).with_groups(groups), &x, channels_last(&weight)?)
    });
    let taps = 2..rank as isize + 2;
    // A depthwise kernel loads a word of channels at each tap.
    let is_depthwise =
        site.input(1).and_then(|it| it.weight.as_ref()).is_some_and(|it| it.dim(1) == Ok(1));
    let order = if is_depthwise {
        taps.chain([1, 0]).collect()
    } else {
        [0].into_iter().chain(taps).chain([1]).collect()
    };
    Ok(kernel.with_weight_order(Some(order)))
}

fn conv_transpose(site: &Site<'_>) -> Claim<Kernel> {
    let (rank, geometry, groups) = convolution(site)?;
    let (extra, wanted) = (setting(site, "output_padding", rank, 0)?, site.counts("output_shape")?);
    require(
        wanted.as_ref().is_none_or(|it| it.len() == rank),
        "`output_shape` is not of the spatial axes",
    )?;
    let kernel = lazy(move |inputs| {
        let (x, weight) = (inputs.get(0)?, inputs.get(1)?);
        let (mut geometry, mut extra, taps) =
            (geometry.clone(), extra.clone(), sides_of(&weight, rank)?);
        for (axis, &len) in sides_of(&x, rank)?.iter().enumerate() {
            let same = (geometry.padding != Padding::Given).then(|| len * geometry.strides[axis]);
            if let Some(wanted) = wanted.as_ref().map(|it| it[axis]).or(same) {
                let whole = len.saturating_sub(1) * geometry.strides[axis]
                    + geometry.reach(axis, taps[axis])
                    + extra[axis];
                geometry.share(axis, whole.saturating_sub(wanted));
                extra[axis] += wanted.saturating_sub(whole);
            }
        }
        let (channels, own) = (weight.dim(0)? / groups, weight.dim(1)?);
        let by_group =
            move_axis(&weight.reshape(&[&[groups, channels, own], taps].concat())?, 1, rank + 2)?;
        let op = Conv::transposed(geometry.window(0..rank), &extra).with_groups(groups);
        convolve(inputs, op, &x, by_group.flatten(0, 1)?)
    });
    Ok(kernel.with_weight_order((groups == 1).then(|| (1..rank as isize + 2).chain([0]).collect())))
}

struct Pool {
    taps: Vec<usize>,
    geometry: Geometry,
    ceil: bool,
}

impl Pool {
    fn new(site: &Site<'_>) -> Claim<Self> {
        let rank = site.ints("kernel_shape").map_or(0, |taps| taps.len());
        require((1..=3).contains(&rank), "it is not in one to three dimensions")?;
        let (taps, geometry) =
            (setting(site, "kernel_shape", rank, 1)?, Geometry::new(site, rank)?);
        require(product(&taps) <= MAX_POOLED_TAPS, "its window is too large")?;
        Ok(Self {
            taps,
            ceil: site.flag("ceil_mode", false) && geometry.padding == Padding::Given,
            geometry,
        })
    }

    fn run(&self, x: &Tensor, kind: PoolingKind) -> Result<Tensor> {
        let rank = self.taps.len();
        let geometry = self.geometry.over(sides_of(x, rank)?, &self.taps);
        let pool = |x: Tensor, axes: std::ops::Range<usize>| {
            let pooling = Pooling::new(kind, &self.taps[axes.clone()], geometry.window(axes));
            x.pool(if self.ceil { pooling.with_ceil() } else { pooling })
        };
        let x = channels_last(x)?;
        if rank < 3 {
            return channels_first(&pool(x, 0..rank)?);
        }
        // A box is a rectangle in each slice, and then a line through the slices.
        let [batch, depth, ..] = x.dims::<5>()?;
        let slices = pool(x.flatten(0, 1)?, 1..3)?;
        let rest = &slices.shape()[1..];
        let boxes = pool(slices.reshape(&[batch, depth, product(rest)])?, 0..1)?;
        channels_first(&boxes.reshape(&[&boxes.shape()[..2], rest].concat())?)
    }
}

fn lp_pool(site: &Site<'_>) -> Claim<Kernel> {
    let (pool, dtype, p) =
        (Pool::new(site)?, site.float_dtype()?, site.int("p").unwrap_or(2) as f64);
    require(!pool.ceil, "a window may hang over its padding")?;
    Ok(one(move |inputs| {
        let powers = Tensor::fuse([&inputs.get(0)?], |[x]| x.cast(DType::F32).abs().pow(p))?;
        let means = pool.run(&powers, PoolingKind::Average)?;
        Tensor::fuse([&means], |[mean]| (mean * product(&pool.taps)).pow(1.0 / p).cast(dtype))
    }))
}
