//! Benchmarks of convolutions, pooling and resizing, at the sizes of ResNets and MobileNets.

use lanefold::{DType, Op, Result};

use super::workload::{Check, Input, Workload};

const BATCH: usize = 64;

/// The side and channels of the input, the filters, their side, the stride and the groups.
const CONVOLUTIONS: &[[usize; 6]] = &[
    [224, 3, 64, 7, 2, 1],
    [56, 64, 64, 3, 1, 1],
    [14, 256, 256, 3, 1, 1],
    [56, 144, 144, 3, 1, 144],
];

pub(super) fn all(shrink: usize) -> Result<Vec<Workload>> {
    let cut = |size: usize| size.div_ceil(shrink.isqrt());
    let images = |dtype, side, channels| {
        Input::normal(dtype, &[cut(BATCH), cut(side), cut(side), channels])
            .map(|it| it.sliced_along(0))
    };
    let mut workloads = Vec::new();
    for dtype in [DType::F32, DType::F16] {
        for &[side, channels, filters, taps, stride, groups] in CONVOLUTIONS {
            let attrs = [stride, taps / 2, groups].map(|value| value.to_string());
            let attrs = [("stride", &*attrs[0]), ("padding", &attrs[1]), ("groups", &attrs[2])];
            let weight = Input::normal(dtype, &[filters, taps, taps, channels / groups])?;
            let terms = weight.desc.layout().len() / filters;
            let what =
                if groups > 1 { "conv_depthwise".into() } else { format!("conv_{taps}x{taps}") };
            let (op, inputs) =
                (Op::parse("conv", &attrs, |_| false)?, [images(dtype, side, channels)?, weight]);
            let conv = Workload::new(&what, op, &inputs, Check::Images)?;
            let sums = conv.outputs[0].layout().len();
            let flops = 2.0 * sums as f64 * terms as f64;
            workloads.push(if groups > 1 {
                conv
            } else {
                conv.with_arithmetic(sums / filters, flops)
            });
        }
    }
    let (pooled, doubled) =
        ([("size", "3"), ("stride", "2"), ("padding", "1")], (2 * cut(56)).to_string());
    for (name, side, attrs) in [
        ("max_pool", 112, &pooled[..]),
        ("avg_pool", 112, &pooled),
        ("resize_nearest", 56, &[("size", &doubled)]),
        ("resize_bilinear", 56, &[("size", &doubled)]),
    ] {
        let op = Op::parse(name, attrs, |_| false)?;
        workloads.push(Workload::new(name, op, &[images(DType::F16, side, 64)?], Check::Images)?);
    }
    Ok(workloads)
}
