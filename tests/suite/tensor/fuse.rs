use anyhow::Result;
use lanefold::{DType, Device, Expr, GpuOptions, Tensor};

use super::check::*;
use crate::support::{gpu, private, random};

#[test]
fn a_fused_chain_is_one_dispatch() -> Result<()> {
    let inputs =
        |device| (random(device, DType::F32, &[5, 64], 1), random(device, DType::F32, &[64], 2));
    let (cpu, device) = (Device::cpu(), private(GpuOptions::new()));
    let (x, bias) = inputs(&cpu);
    let expected = values((&x + &bias)?.gelu() * &x)?;

    let (x, bias) = inputs(&device);
    let before = gpu(&device).stats().dispatches;
    let fused = Tensor::fuse([&x, &bias], |[x, bias]| (&x + bias).gelu() * x)?;
    assert_eq!(gpu(&device).stats().dispatches - before, 1);
    x.swiglu_halves(&bias)?;
    assert_eq!(gpu(&device).stats().dispatches - before, 2);
    assert_close(Ok(fused), expected)
}

#[test]
fn a_fused_chain_rounds_only_at_its_casts_and_its_store() -> Result<()> {
    on_every_device(|device| {
        let x = upload(device, DType::F16, &[1], [2048]);
        assert_values(Tensor::fuse([&x], |[x]| (x + 1) - 2048), [1])?;
        assert_values(Tensor::fuse([&x], |[x]| (x + 1).cast(DType::F16) - 2048), [0])
    })
}

#[test]
fn a_fused_chain_broadcasts_into_its_output() -> Result<()> {
    on_every_device(|device| {
        let (output, row) = (counting(device, &[2, 3]), vector(device, &[1, 2]));
        Tensor::fuse_into([&row], |[row]| row * 10, &output.i((.., 1..))?)?;
        assert_values(Ok(output.clone()), [0, 10, 20, 3, 10, 20])?;
        Tensor::fuse_slice_into(&[&output, &row.i(1)?], |x| &x[0] - &x[1], &output)?;
        assert_values(Ok(output.clone()), [-2, 8, 18, 1, 8, 18])?;
        Tensor::fuse_into([], |[]| Expr::position().cast(DType::I32), &output.t()?)?;
        assert_values(Ok(output), [0, 2, 4, 1, 3, 5])
    })
}

#[test]
fn a_term_can_be_borrowed_on_either_side_of_an_operator() -> Result<()> {
    let x = Tensor::from_slice(&Device::cpu(), &[2], &[3.0, -1.0])?;
    assert_values(Tensor::fuse([&x], |[x]| 2.0 * &x + &x * -&x), [-3, -3])
}
