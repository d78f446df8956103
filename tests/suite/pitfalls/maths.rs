//! Special values, and the far ends of maths functions.

use std::iter::repeat_n;

use anyhow::Result;
use lanefold::op::{Pairing, Softmax};
use lanefold::{DType, Tensor};

use crate::tensor::check::*;

#[test]
fn tanh_saturates_without_overflowing() -> Result<()> {
    on_every_device(|device| {
        assert_close(floats(device, &[44.0, 45.0, 100.0, -100.0, INF]).tanh(), [1, 1, 1, -1, 1])?;
        assert_values(upload(device, DType::F16, &[1], [12]).tanh(), [1])
    })
}

#[test]
fn activations_do_not_overflow_inside() -> Result<()> {
    on_every_device(|device| {
        let x = floats(device, &[-13.24, 20.625, 1000.0, -1000.0]);
        let expected = [0.0, 20.625, 1000.0, 0.0];
        assert_close(x.gelu_tanh(), expected)?;
        assert_close(x.gelu(), expected)?;
        assert_close(
            Tensor::fuse([&x, &x.zeros_like()?], |[x, bias]| (x + bias).gelu_tanh()),
            expected,
        )?;
        assert_close(x.sigmoid(), [0, 1, 1, 0])
    })
}

#[test]
fn negative_numbers_have_integer_powers() -> Result<()> {
    on_every_device(|device| {
        let base = floats(device, &[-2.0, -2.0, -2.0, 0.0, -1.5]);
        assert_close(
            base.pow(floats(device, &[2.0, 3.0, 0.5, 0.0, 1.0])),
            [4.0, -8.0, NAN, 1.0, -1.5],
        )?;
        assert_close(base.pow(3), [-8.0, -8.0, -8.0, 0.0, -3.375])
    })
}

#[test]
fn a_fully_masked_softmax_is_nan_and_spares_other_rows() -> Result<()> {
    on_every_device(|device| {
        let (scores, open) = (matrix(device, &[[1.0; 2]; 2]), matrix(device, &[[false], [true]]));
        assert_close(scores.softmax_with(Softmax::new(-1), &open), [NAN, NAN, 0.5, 0.5])?;
        assert_values(floats(device, &[-INF; 3]).softmax(0), [NAN; 3])
    })
}

#[test]
fn softmax_survives_a_long_run_of_minus_infinity() -> Result<()> {
    on_every_device(|device| {
        let x = upload(device, DType::F32, &[1024], repeat_n(-INF, 1023).chain([0.0]));
        assert_close(x.softmax(0), repeat_n(0, 1023).chain([1]))?;
        assert_close(x.log_softmax(0), repeat_n(-INF, 1023).chain([0.0]))
    })
}

#[test]
fn a_masked_score_is_below_every_real_one() -> Result<()> {
    on_every_device(|device| {
        for low in [-1e5, -1e38] {
            let (scores, open) =
                (floats(device, &[low, low, 0.0]), vector(device, &[true, true, false]));
            assert_close(scores.softmax_with(Softmax::new(0), &open), [0.5, 0.5, 0.0])?;
        }
        Ok(())
    })
}

#[test]
fn min_and_max_start_from_the_true_extremes() -> Result<()> {
    on_every_device(|device| {
        assert_values(vector(device, &[1e30, 2e30]).min(0), [1e30_f32])?;
        assert_values(floats(device, &[-INF; 2]).max(0), [-INF])?;
        assert_values(floats(device, &[-INF; 2]).argmax(0), [0])?;
        assert_values(vector(device, &[i32::MIN; 2]).max(0), [i32::MIN])?;
        assert_values(vector(device, &[u32::MAX; 2]).min(0), [u32::MAX])?;
        assert_eq!(vector(device, &[i64::MIN; 2]).max(0)?.to_scalar::<i64>()?, i64::MIN);
        Ok(())
    })
}

#[test]
fn nan_survives_min_and_max() -> Result<()> {
    on_every_device(|device| {
        let x = floats(device, &[NAN, -1.0, 2.0]);
        assert_values(x.clamp(0, 1), [NAN, 0.0, 1.0])?;
        assert_values(x.relu(), [NAN, 0.0, 2.0])?;
        assert_values(x.min(0), [NAN])?;
        assert_values(x.flip(0)?.max(0), [NAN])?;
        assert_values(x.flip(0)?.argmax(0), [2])
    })
}

#[test]
fn tests_for_nan_are_not_optimised_away() -> Result<()> {
    on_every_device(|device| {
        let x = floats(device, &[NAN, INF, 0.0]);
        assert_values(x.isnan(), [1, 0, 0])?;
        assert_values(x.isinf(), [0, 1, 0])?;
        assert_values(x.ne(&x), [1, 0, 0])?;
        assert_values(Tensor::fuse([&x], |[x]| x.clone().ne(x)), [1, 0, 0])?;
        assert_values(&x * 0, [NAN, NAN, 0.0])
    })
}

#[test]
fn constants_may_be_infinite_or_nan() -> Result<()> {
    on_every_device(|device| {
        let mask = vector(device, &[true, false]);
        assert_values(floats(device, &[1.0, 2.0]).masked_fill(&mask, -INF), [-INF, 2.0])?;
        assert_values(Tensor::full(device, DType::F32, &[3], NAN), [NAN; 3])
    })
}

#[test]
fn the_largest_constant_keeps_its_bits() -> Result<()> {
    on_every_device(|device| {
        let largest = Tensor::full(device, DType::F32, &[1], f32::MAX)?;
        assert_eq!(largest.to_scalar::<f32>()?.to_bits(), 0x7F7F_FFFF);
        Ok(())
    })
}

#[test]
fn large_angles_are_reduced_exactly() -> Result<()> {
    on_every_device(|device| {
        assert_close(floats(device, &[1e6]).sin(), [-0.349_993_5])?;
        let angles = Tensor::arange(device, DType::F32, 0, 131_072)?.unsqueeze(1)?;
        let (x, last) =
            (upload(device, DType::F32, &[1, 1, 1, 2], [1, 0]), vector(device, &[131_071]));
        let rotated = x.rope(&angles.cos()?, &angles.sin()?, &last, Pairing::Interleaved);
        assert_close(rotated, [-0.817_983_5, -0.575_241_7])
    })
}
