//! Ops that make tensors from positions.

use std::f64::consts::TAU;

use lanefold::{DType, Device, Expr, Result, Scalar, Tensor};

use super::{Entry, along, axis_of, lengths};
use crate::MAX_HOST_ELEMENTS;
use crate::inputs::Inputs;
use crate::kernel::{Kernel, one};
use crate::site::{Claim, Site};

pub(super) const OPS: &[Entry] = &[
    ("ConstantOfShape", 9, |site| {
        let value = site.tensor("value").and_then(|it| it.get(0)).unwrap_or(Scalar::Int(0));
        let element = Tensor::full(&Device::cpu(), site.output_dtype()?, &[], value)?;
        Ok(one(move |inputs| element.broadcast_to(&lengths(&inputs.ints(0)?)?)))
    }),
    ("Range", 11, |site| site.only("stash_type", 1).map(|()| one(range))),
    ("EyeLike", 9, |site| {
        site.ignore(&["dtype"]);
        let (dtype, diagonal) = (site.output_dtype()?, site.int("k").unwrap_or(0));
        Ok(one(move |inputs| {
            let [rows, columns] = grid(inputs)?;
            Tensor::fuse([&rows, &columns], |[row, column]| (column - row).eq(diagonal).cast(dtype))
        }))
    }),
    ("Trilu", 14, trilu),
    ("OneHot", 9, one_hot),
    ("HannWindow", 17, |site| window(site, [0.5, 0.5, 0.0])),
    ("HammingWindow", 17, |site| window(site, [25.0 / 46.0, 21.0 / 46.0, 0.0])),
    ("BlackmanWindow", 17, |site| window(site, [0.42, 0.5, 0.08])),
];

pub(super) fn positions(inputs: &Inputs<'_>, len: usize) -> Result<Tensor> {
    Tensor::arange(&inputs.device(), DType::I64, 0, len)
}

/// The row and the column of each element of the first input's matrices.
fn grid(inputs: &Inputs<'_>) -> Result<[Tensor; 2]> {
    let shape = inputs.shape(0)?;
    let side = |axis| positions(inputs, shape[axis_of(axis, shape.len())?]);
    Ok([side(-2)?.unsqueeze(1)?, side(-1)?])
}

fn range(inputs: &Inputs<'_>) -> Result<Tensor> {
    let (start, end, step) = (inputs.scalar(0)?, inputs.scalar(1)?, inputs.scalar(2)?);
    let is_short = (end.to_f64() - start.to_f64()) / step.to_f64() <= MAX_HOST_ELEMENTS as f64;
    let device = if is_short { Device::cpu() } else { inputs.device() };
    Tensor::arange_step(&device, inputs.value(0)?.dtype(), start, end, step)
}

fn trilu(site: &Site<'_>) -> Claim<Kernel> {
    let upper = site.flag("upper", true);
    Ok(one(move |inputs| {
        let diagonal = if inputs.has(1) { inputs.scalar(1)?.to_i64() } else { 0 };
        let [rows, columns] = grid(inputs)?;
        Tensor::fuse([&inputs.get(0)?, &rows, &columns], |[x, row, column]| {
            let kept = if upper { Expr::ge } else { Expr::le };
            kept(column - row, diagonal).select(x, 0)
        })
    }))
}

fn one_hot(site: &Site<'_>) -> Claim<Kernel> {
    let axis = site.axis(-1);
    Ok(one(move |inputs| {
        let (index, values) =
            (inputs.get(0)?.to_dtype(DType::I64)?.unsqueeze(axis)?, inputs.get(2)?);
        let depth = lengths(&[inputs.scalar(1)?.to_i64()])?[0];
        let classes =
            along(&positions(inputs, depth)?, axis_of(axis as i64, index.rank())?, index.rank())?;
        Tensor::fuse([&index, &classes, &values.i(0)?, &values.i(1)?], |[index, class, off, on]| {
            (index.clone().eq(&class) | (index + depth).eq(class)).select(on, off)
        })
    }))
}

/// `a - b · cos(θ) + c · cos(2θ)`, over one turn.
fn window(site: &Site<'_>, [a, b, c]: [f64; 3]) -> Claim<Kernel> {
    site.ignore(&["output_datatype"]);
    let (dtype, open) = (site.output_dtype()?, !site.flag("periodic", true));
    Ok(one(move |inputs| {
        let len = lengths(&[inputs.scalar(0)?.to_i64()])?[0];
        Tensor::fuse([&positions(inputs, len)?], |[position]| {
            let angle = position.cast(DType::F32) * (TAU / (len as f64 - f64::from(open)));
            (a - angle.clone().cos() * b + (angle * 2).cos() * c).cast(dtype)
        })
    }))
}
