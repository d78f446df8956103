//! The families beside map.

use std::f64::consts::LN_2;

use anyhow::Result;
use lanefold::op::{CausalConv, Concat, Conv, Pairing, Precision, Softmax, Window};
use lanefold::{DType, Device, Tensor};

use super::check::*;
use crate::support::read;

#[test]
fn reductions_take_one_axis_several_or_all() -> Result<()> {
    on_every_device(|device| {
        let x = matrix(device, &[[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]]);
        macro_rules! check {
            ($method:ident $keepdim:ident $all:ident: $rows:expr, $whole:expr) => {
                assert_eq!((x.$method(-1)?.dims()?, x.$keepdim(1)?.dims()?), ([2], [2, 1]));
                assert_eq!(x.$all()?.rank(), 0);
                assert_close(x.$keepdim(1), $rows)?;
                assert_close(x.t()?.$method(&vec![0]), $rows)?;
                assert_close(x.$method([0, -1]), [$whole])?;
                assert_close(x.$all(), [$whole])?;
            };
        }
        check!(sum sum_keepdim sum_all: [9, 12], 21);
        check!(mean mean_keepdim mean_all: [3, 4], 3.5);
        check!(prod prod_keepdim prod_all: [15, 48], 720);
        check!(min min_keepdim min_all: [1, 2], 1);
        check!(max max_keepdim max_all: [5, 6], 6);
        check!(argmin argmin_keepdim argmin_all: [0, 1], 0);
        check!(argmax argmax_keepdim argmax_all: [1, 2], 5);
        assert_values(x.cumsum(-2), [1, 5, 3, 5, 7, 9])?;
        assert_eq!(x.gt(2)?.sum_all()?.to_scalar::<i64>()?, 4);
        Ok(())
    })
}

#[test]
fn tensors_index_tensors() -> Result<()> {
    on_every_device(|device| {
        let (x, source) = (counting(device, &[2, 3]), matrix(device, &[[10, 20], [30, 40]]));
        let index = matrix(device, &[[2_i64, 0], [1, 1]]);
        assert_eq!(x.index_select(-1, &index)?.dims()?, [2, 2, 2]);
        assert_values(x.index_select(-1, &index), [2, 0, 1, 1, 5, 3, 4, 4])?;
        assert_values(x.gather(1, &index), [2, 0, 4, 4])?;
        assert_values(x.scatter(1, &index, &source), [20, 1, 10, 3, 40, 5])?;
        assert_values(x.scatter_add(1, &index, &source), [20, 1, 12, 3, 74, 5])?;
        assert_values(x.index_add(1, &vector(device, &[2_u8, 2]), &source), [0, 1, 32, 3, 4, 75])?;
        assert_values(Ok(x), 0..6)
    })
}

#[test]
fn tensors_join_and_pad() -> Result<()> {
    on_every_device(|device| {
        let x = counting(device, &[2, 2]);
        assert_values(Tensor::cat(&[&x, &x.i((.., ..0))?, &x.t()?], -1), [0, 1, 0, 2, 2, 3, 1, 3])?;
        assert_values(Tensor::cat(&x.chunk(2, 0)?, 1), 0..4)?;
        let stacked = Tensor::stack(&[x.i(0)?, x.i(1)?, x.i(0)?], -1)?;
        assert_eq!(stacked.dims()?, [2, 3]);
        assert_values(Ok(stacked), [0, 2, 0, 1, 3, 1])?;
        assert_values(x.pad(&[(1, 0), (0, 1)], 9), [9, 9, 9, 0, 1, 9, 2, 3, 9])
    })
}

#[test]
fn cat_takes_more_tensors_than_one_op_does() -> Result<()> {
    on_every_device(|device| {
        let count = Concat::MAX_INPUTS + 3;
        let columns = counting(device, &[2, count]).chunk(count, -1)?;
        assert_values(Tensor::cat(&columns, -1), 0..2 * count as i32)
    })
}

#[test]
fn sorts_give_values_and_indices() -> Result<()> {
    on_every_device(|device| {
        let x = floats(device, &[3.0, NAN, -1.0, 3.0]);
        assert_values(x.argsort(0, true), [1, 0, 3, 2])?;
        let (sorted, indices) = x.sort(-1, false)?;
        assert_values(Ok(sorted), [-1.0, 3.0, 3.0, NAN])?;
        assert_values(Ok(indices), [2, 0, 3, 1])?;
        let (least, indices) = x.topk(2, 0, false)?;
        assert_values(Ok(least), [-1, 3])?;
        assert_values(Ok(indices), [2, 0])
    })
}

#[test]
fn a_seed_gives_the_same_draw_on_every_device() -> Result<()> {
    let uniform = Tensor::uniform(&Device::cpu(), DType::F32, &[4000], 7)?;
    let normal = Tensor::normal(&Device::cpu(), DType::F32, &[4000], 7)?;
    assert_within(0.02, uniform.mean_all(), [0.5])?;
    assert_within(0.08, normal.mean_all(), [0])?;
    assert_within(0.08, normal.sqr()?.mean_all(), [1])?;
    on_every_device(|device| {
        let like = uniform.to_device(device)?;
        assert_eq!(read(&like.uniform_like(7)?)?, read(&uniform)?);
        assert_ne!(read(&like.uniform_like(8)?)?, read(&uniform)?);
        assert_within(1e-3, like.normal_like(7), read(&normal)?.to_f64())
    })
}

#[test]
fn norms_take_each_optional_operand() -> Result<()> {
    on_every_device(|device| {
        let (x, weight, bias) = (
            vector(device, &[1.0, 7.0]),
            vector(device, &[2.0, 3.0]),
            vector(device, &[10.0, 20.0]),
        );
        assert_close(x.rms_norm(None, 75.0), [0.1, 0.7])?;
        assert_close(x.rms_norm(&weight, 0.0), [0.4, 4.2])?;
        assert_close(x.layer_norm(&weight, &bias, 0.0), [8, 23])?;
        assert_close(x.layer_norm(None, &bias, 0.0), [9, 21])?;
        assert_close(x.l2_norm(10.0), [0.1, 0.7])?;

        let residual = vector(device, &[2.0, -3.0]);
        let fused = [
            (x.add_rms_norm(&residual, &weight, 3.5)?, [1.5, 3.0]),
            (x.add_layer_norm(&residual, &weight, &bias, 0.0)?, [8.0, 23.0]),
            (x.add_l2_norm(&residual, 0.0)?, [0.6, 0.8]),
        ];
        for ((output, sum), expected) in fused {
            assert_close(Ok(output), expected)?;
            assert_values(Ok(sum), [3, 4])?;
        }
        Ok(())
    })
}

#[test]
fn softmax_takes_a_scale_and_each_kind_of_mask() -> Result<()> {
    on_every_device(|device| {
        let (x, plain) = (floats(device, &[0.0, 2.0 * LN_2]), Softmax::new(-1));
        assert_close(x.softmax(0), [0.2, 0.8])?;
        assert_close(x.log_softmax(0), [0.2_f64.ln(), 0.8_f64.ln()])?;
        assert_close(x.softmax_with(plain.with_scale(-1.0), None), [0.8, 0.2])?;
        assert_close(x.softmax_with(plain, &x.flip(0)?), [0.5, 0.5])?;
        assert_close(x.softmax_with(plain, &vector(device, &[true, false])), [1, 0])?;

        let scores = Tensor::zeros(device, DType::F32, &[2, 3])?;
        let recent = plain.with_causal().with_window(1);
        assert_close(scores.softmax_with(recent, None), [0.5, 0.5, 0.0, 0.0, 0.5, 0.5])
    })
}

#[test]
fn rope_rotates_into_a_new_tensor_or_a_cache() -> Result<()> {
    on_every_device(|device| {
        // Position 1 is a quarter turn.
        let (cos, sin) =
            (matrix(device, &[[1.0; 2], [0.0; 2]]), matrix(device, &[[0.0; 2], [1.0; 2]]));
        let x = upload(device, DType::F32, &[1, 2, 1, 4], 1..=8);
        assert_values(x.rope(&cos, &sin, None, Pairing::Interleaved), [1, 2, 3, 4, -6, 5, -8, 7])?;

        let cache = Tensor::full(device, DType::F32, &[1, 3, 1, 4], 9)?;
        let positions = vector(device, &[1, 0]);
        x.rope_into(&cos, &sin, &positions, Pairing::HalfSplit, &cache.i((.., 1..))?)?;
        assert_values(Ok(cache), [9, 9, 9, 9, -3, -4, 1, 2, 5, 6, 7, 8])
    })
}

#[test]
fn sequences_pool_pack_and_unpack() -> Result<()> {
    on_every_device(|device| {
        let (batch, offsets) =
            (upload(device, DType::F32, &[2, 2, 1], 1..=4), vector(device, &[0, 1, 3]));
        assert_values(batch.pool_first(), [1, 3])?;
        assert_close(batch.pool_mean(None), [1.5, 3.5])?;
        assert_close(batch.pool_mean(&matrix(device, &[[0, 0], [0, 1]])), [0, 4])?;
        assert_values(batch.pack(&offsets, 3), [1, 3, 4])?;
        assert_values(batch.pack(&offsets, 3)?.unpack(&offsets, 3), [1, 0, 0, 3, 4, 0])
    })
}

#[test]
fn a_causal_convolution_can_keep_its_state_in_place() -> Result<()> {
    on_every_device(|device| {
        let weight = Tensor::from_slice(device, &[1, 1, 2], &[10.0, 1.0])?;
        let x = Tensor::from_slice(device, &[1, 3, 1], &[1.0, 2.0, 3.0])?;
        let state = Tensor::from_slice(device, &[1, 1, 1], &[5.0])?;
        x.causal_conv_into(&weight, None, &state, CausalConv::new(), &x, &state)?;
        assert_values(Ok(x), [51, 12, 23])?;
        assert_values(Ok(state), [3])
    })
}

#[test]
fn an_exact_convolution_keeps_what_f16_cannot_hold() -> Result<()> {
    on_every_device(|device| {
        let image = Tensor::full(device, DType::F32, &[1, 32, 16], 2049)?;
        let weight = Tensor::ones(device, DType::F16, &[16, 1, 16])?;
        let exact = Conv::new(Window::new()).with_precision(Precision::Exact);
        assert_values(image.conv(&weight, None, exact), [16 * 2049; 32 * 16])
    })
}
