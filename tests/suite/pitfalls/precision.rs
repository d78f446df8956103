//! What goes wrong when f16 is used for more than storage.

use std::iter::repeat_n;

use anyhow::Result;
use lanefold::{DType, Tensor, f16};

use crate::tensor::check::*;

#[test]
fn half_precision_accumulates_in_f32() -> Result<()> {
    on_every_device(|device| {
        let a = upload(device, DType::F16, &[4], [256; 4]);
        let b = upload(device, DType::F16, &[4], [256, 256, -256, -255]);
        let columns = [a.chunk(4, 0)?, b.chunk(4, 0)?].concat();
        let dot = Tensor::fuse_slice(&Vec::from_iter(&columns), |x| {
            (1..4).fold(&x[0] * &x[4], |sum, at| sum + &x[at] * &x[at + 4])
        });
        assert_values(dot, [256])?;

        for dtype in [DType::F16, DType::BF16] {
            let ones = upload(device, dtype, &[4096], repeat_n(1, 4096));
            assert_values(ones.sum(0), [4096])?;
            assert_values(ones.cumsum(0)?.i(-1), [4096])?;
        }
        assert_values(upload(device, DType::F16, &[2], [60000; 2]).mean(0), [60000])
    })
}

#[test]
fn a_cast_to_f16_rounds_to_nearest_and_overflows_to_infinity() -> Result<()> {
    on_every_device(|device| {
        let halves = floats(device, &[1.00075, 70000.0]).to_dtype(DType::F16)?.to_vec()?;
        assert_eq!(Vec::from_iter(halves.into_iter().map(f16::to_bits)), [0x3C01, 0x7C00]);
        Ok(())
    })
}

#[test]
fn the_variance_of_f16_does_not_overflow() -> Result<()> {
    on_every_device(|device| {
        let x = upload(device, DType::F16, &[4], [800, -800, 800, -800]);
        assert_values(x.layer_norm(None, None, 1e-5), [1, -1, 1, -1])?;
        assert_values(x.rms_norm(None, 1e-5), [1, -1, 1, -1])
    })
}

#[test]
fn positions_are_not_counted_in_the_element_type() -> Result<()> {
    on_every_device(|device| {
        let x = upload(device, DType::F16, &[2100], (0..2100).map(|at| at % 7));
        let expected = || (0..4200).map(|at| at / 2 % 7);
        let index = upload(device, DType::I32, &[4200], (0..4200).map(|at| at / 2));
        assert_values(x.index_select(0, &index), expected())?;
        assert_values(Tensor::stack(&[&x, &x], 1), expected())?;
        x.i(2051)?.assign(7)?;
        assert_values(x.argmax(0), [2051])
    })
}

#[test]
fn a_number_equals_the_16_bit_value_that_was_made_from_it() -> Result<()> {
    on_every_device(|device| {
        for dtype in [DType::F16, DType::BF16] {
            let tenth = Tensor::full(device, dtype, &[1], 0.1)?;
            assert_values(tenth.eq(0.1), [1])?;
            assert_values(tenth.lt(0.1)? | tenth.gt(0.1), [0])?;
        }
        Ok(())
    })
}

#[test]
fn many_small_terms_for_one_place_are_not_swamped() -> Result<()> {
    on_every_device(|device| {
        let first = Tensor::zeros(device, DType::U8, &[30_000])?;
        let tenths = Tensor::full(device, DType::F32, &[30_000], 0.1)?;
        assert_close(floats(device, &[0.0]).index_add(0, &first, &tenths), [3000])
    })
}
