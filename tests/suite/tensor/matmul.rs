use anyhow::Result;
use lanefold::op::Precision;
use lanefold::{DType, Device, GpuOptions, QTensor, Quant, Tensor, f16};

use super::check::*;
use crate::support::{gpu, private, random};

/// Q8_0 rows of one block, in which row r holds r + 1 everywhere.
fn rising_rows(device: &Device, rows: u8) -> Result<QTensor> {
    let block = |row| [&f16::from_f32(0.5).to_le_bytes()[..], &[2 * (row + 1); 32]].concat();
    let bytes: Vec<_> = (0..rows).flat_map(block).collect();
    Ok(QTensor::from_bytes(device, Quant::Q8_0, &[rows.into(), 32], &bytes)?)
}

#[test]
fn a_vector_leaves_its_axis_out_of_the_product() -> Result<()> {
    on_every_device(|device| {
        let (v, batch) =
            (floats(device, &[1.0, 2.0]), upload(device, DType::F32, &[3, 2, 2], 0..12));
        let one = batch.i(0)?;
        let products: [(_, _, &[usize], &[i32]); _] = [
            (&v, &v, &[], &[5]),
            (&v, &one, &[2], &[4, 7]),
            (&one, &v, &[2], &[2, 8]),
            (&v, &batch, &[3, 2], &[4, 7, 16, 19, 28, 31]),
            (&batch, &v, &[3, 2], &[2, 8, 14, 20, 26, 32]),
        ];
        for (a, b, shape, expected) in products {
            let (product, output) = (a.matmul(b)?, Tensor::empty(device, DType::F32, shape)?);
            assert_eq!(product.shape(), shape);
            assert_values(Ok(product.clone()), expected.iter().copied())?;
            a.matmul_builder(b).fuse([&product], |y, [again]| y + again).run_into(&output)?;
            assert_values(Ok(output), expected.iter().map(|value| 2 * value))?;
        }
        Ok(())
    })
}

#[test]
fn linear_transposes_its_weight_and_adds_its_bias() -> Result<()> {
    on_every_device(|device| {
        let (x, weight) =
            (matrix(device, &[[1.0, 2.0]]), upload(device, DType::F16, &[3, 2], 0..6));
        let (bias, output) =
            (floats(device, &[10.0, 20.0, 30.0]), matrix(device, &[[NAN as f32; 3]]));
        assert_values(x.linear(&weight, None), [2, 8, 14])?;
        assert_values(x.i(0)?.linear(&weight, &bias), [12, 28, 44])?;
        assert_values(x.linear(&weight.i(1)?, None), [8])?;
        x.linear_into(&weight, &bias, &output)?;
        assert_values(Ok(output.clone()), [12, 28, 44])?;
        x.matmul_into(&weight.t()?, &output)?;
        assert_values(Ok(output), [2, 8, 14])
    })
}

#[test]
fn formulas_follow_the_bias_and_each_other() -> Result<()> {
    on_every_device(|device| {
        let (x, weight) = (matrix(device, &[[1.0]]), matrix(device, &[[2.0], [-5.0]]));
        let [bias, gain, shift] = [1.0, 10.0, 7.0].map(|value| floats(device, &[value]));
        let layer = x.linear_builder(&weight, &bias).fuse([&gain], |y, [gain]| y.relu() * gain);
        assert_values(layer.fuse([&shift], |y, [shift]| y - shift).run(), [23, -7])?;
        assert_values(x.linear_builder(&weight, None).fuse([&gain], |y, _| y).run(), [2, -5])
    })
}

#[test]
fn a_layer_with_its_epilogue_is_one_dispatch() -> Result<()> {
    let inputs = |device| {
        [&[40, 32][..], &[32, 32], &[32]]
            .map(|shape| random(device, DType::F32, shape, shape[0] as u64))
    };
    let (cpu, device) = (Device::cpu(), private(GpuOptions::new()));
    let [x, weight, bias] = inputs(&cpu);
    let expected = values((x.matmul(&weight.t()?) + &bias)?.gelu() + &x)?;

    let [x, weight, bias] = inputs(&device);
    let before = gpu(&device).stats().dispatches;
    let fused = x.linear_builder(&weight, &bias).fuse([&x], |y, [x]| y.gelu() + x).run()?;
    assert_eq!(gpu(&device).stats().dispatches - before, 1);
    assert_within(1e-4, Ok(fused), expected)
}

#[test]
fn exact_precision_keeps_what_f16_cannot_hold() -> Result<()> {
    on_every_device(|device| {
        let x = upload(device, DType::F32, &[32, 32], [131_073; 1024]);
        let weight = upload(device, DType::F16, &[32, 32], [1; 1024]);
        let product = x.linear_builder(&weight, None).precision(Precision::Exact).run();
        assert_values(product, [32 * 131_073; 1024])
    })
}

#[test]
fn quantised_rows_are_viewed_expanded_gathered_and_multiplied() -> Result<()> {
    on_every_device(|device| {
        let weight = rising_rows(device, 5)?.narrow(0, 3, 2)?;
        assert_eq!((weight.format(), weight.shape()), (Quant::Q8_0, &[2, 32][..]));
        assert_values(weight.dequantize(DType::F16), [[4; 32], [5; 32]].concat())?;
        let rows = weight.index_select(&matrix(device, &[[1, 1, 0]]), DType::BF16)?;
        assert_eq!((rows.dtype(), rows.shape()), (DType::BF16, &[1, 3, 32][..]));
        assert_values(rows.i((0, .., 31)), [5, 5, 4])?;

        let (x, bias) = (floats(device, &[1.0; 32]), floats(device, &[1.0, -200.0]));
        assert_values(x.linear(&weight, None), [128, 160])?;
        assert_values(x.linear_builder(&weight, &bias).fuse([], |y, []| y.relu()).run(), [129, 0])
    })
}

#[test]
fn scales_that_are_kept_apart_follow_their_rows() -> Result<()> {
    on_every_device(|device| {
        // The codes for 1 and for -3, by turns.
        let (data, scales) =
            (matrix(device, &[[0xd2_u8; 16]; 3]), matrix(device, &[[126_u8], [127], [129]]));
        let weight = QTensor::new(Quant::Mxfp4, &data, &scales)?.narrow(-2, 1, 2)?;
        assert_values(weight.dequantize(DType::F32)?.i((.., ..2)), [1, -3, 4, -12])?;
        assert_values(floats(device, &[1.0; 32]).linear(&weight, None), [-32, -128])
    })
}
