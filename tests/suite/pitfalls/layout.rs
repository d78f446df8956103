//! Alignment, aliasing and memory that holds garbage.

use std::iter::repeat_n;

use anyhow::Result;
use lanefold::op::Softmax;
use lanefold::{DType, Tensor};

use crate::tensor::check::*;

#[test]
fn buffers_and_reads_need_not_be_whole_words() -> Result<()> {
    on_every_device(|device| {
        assert_values(Ok(upload(device, DType::F16, &[3], 1..=3)), 1..=3)?;
        assert_values(upload(device, DType::F16, &[1], [1]).copy(), [1])?;
        assert_values(vector(device, &[1_u8, 2, 3, 4, 5]).i(1..4), [2, 3, 4])
    })
}

#[test]
fn a_store_to_part_of_a_word_replaces_just_that_part() -> Result<()> {
    on_every_device(|device| {
        for dtype in [DType::U8, DType::F16, DType::BF16] {
            let x = upload(device, dtype, &[7], [255; 7]);
            x.i(1..4)?.assign(upload(device, dtype, &[3], 1..=3))?;
            assert_values(Ok(x.clone()), [255, 1, 2, 3, 255, 255, 255])?;
            x.slice(0, .., 2)?.assign(0)?;
            assert_values(Ok(x), [0, 1, 0, 3, 0, 255, 0])?;
        }
        Ok(())
    })
}

#[test]
fn a_view_may_start_at_any_element() -> Result<()> {
    on_every_device(|device| {
        for dtype in [DType::F32, DType::F16, DType::U8, DType::I64] {
            let x = Tensor::arange(device, dtype, 0, 100)?;
            assert_values(x.i(3..11)? + 1, 4..=11)?;
            let rows = x.reshape(&[20, 5])?.i(3..)?;
            assert_values(rows.index_select(0, &vector(device, &[9_u8, 1]).i(1..)?), 20..25)?;
        }
        Ok(())
    })
}

#[test]
fn operands_may_alias_each_other_and_the_output() -> Result<()> {
    on_every_device(|device| {
        let x = floats(device, &[1.0, 2.0]);
        assert_values(Tensor::cat(&[&x, &x], 0), [1, 2, 1, 2])?;
        Tensor::fuse_into([&x, &x], |[a, b]| a * b, &x)?;
        assert_values(Ok(x), [1, 4])?;

        let square = matrix(device, &[[1.0, 2.0], [3.0, 4.0]]);
        Tensor::fuse_into([&square, &square.t()?], |[a, b]| a + b, &square)?;
        assert_values(Ok(square), [2, 5, 5, 8])?;

        let shifted = counting(device, &[5000]);
        shifted.i(1..)?.assign(shifted.i(..-1))?;
        assert_values(Ok(shifted), [0].into_iter().chain(0..4999))
    })
}

#[test]
fn masked_garbage_is_skipped_and_not_multiplied_by_zero() -> Result<()> {
    on_every_device(|device| {
        let cache = Tensor::full(device, DType::F32, &[1, 64, 1], NAN)?;
        cache.i((0, 0))?.assign(5)?;
        let filled = counting(device, &[1, 64]).lt(1)?;
        assert_close(cache.pool_mean(&filled), [5])?;
        let weights = cache.squeeze(-1)?.softmax_with(Softmax::new(-1), &filled);
        assert_close(weights, [1].into_iter().chain(repeat_n(0, 63)))?;

        let offsets = vector(device, &[0, 1]);
        let packed = cache.pack(&offsets, 1)?;
        // The next output may get the cache's buffer.
        drop(cache);
        assert_values(packed.unpack(&offsets, 64), [5].into_iter().chain(repeat_n(0, 63)))
    })
}
