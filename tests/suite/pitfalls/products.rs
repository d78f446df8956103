//! The same kinds of fault, as matmul and attention show them.

use std::iter::repeat_n;

use anyhow::Result;
use lanefold::DType::{self, BF16, F16, F32};
use lanefold::op::Matmul;
use lanefold::{Device, KvCache, Op, Profile, Tensor};
use lanefold_kernels::Call;

use crate::support::{gpu, shared};
use crate::tensor::check::*;

fn filled(device: &Device, dtype: DType, shape: &[usize], value: f64) -> Tensor {
    upload(device, dtype, shape, repeat_n(value, shape.iter().product()))
}

#[test]
fn an_activation_does_not_overflow_inside_an_epilogue() -> Result<()> {
    on_every_device(|device| {
        let (one, row) = (matrix(device, &[[1.0]]), matrix(device, &[[-13.24, 20.625, 1000.0]]));
        let activated = one.matmul_builder(&row).fuse([], |y, []| y.gelu_tanh()).run();
        assert_close(activated, [0.0, 20.625, 1000.0])
    })
}

#[test]
fn a_fully_masked_query_gives_zeros_and_spares_the_others() -> Result<()> {
    on_every_device(|device| {
        let (ones, value) =
            (filled(device, F32, &[1, 2, 1, 4], 1.0), upload(device, F32, &[1, 2, 1, 1], [1, 3]));
        [matrix(device, &[[false], [true]]), upload(device, F32, &[2, 1], [-INF, 0.0])]
            .iter()
            .try_for_each(|mask| {
                assert_close(ones.attention_builder(&ones, &value).mask(mask).run(), [0, 2])
            })
    })
}

#[test]
fn attention_survives_a_long_run_of_minus_infinity() -> Result<()> {
    on_every_device(|device| {
        let (key, value) = (
            filled(device, F32, &[1, 1024, 1, 16], 1.0),
            upload(device, F32, &[1, 1024, 1, 1], 0..1024),
        );
        let mask = upload(device, F32, &[1024], repeat_n(-INF, 1023).chain([0.0]));
        // Few queries and many take different kernels.
        [1, 40].into_iter().try_for_each(|queries| {
            let query = key.narrow(1, 0, queries)?;
            assert_close(
                query.attention_builder(&key, &value).mask(&mask).run(),
                repeat_n(1023, queries),
            )
        })
    })
}

#[test]
fn a_hidden_key_stays_below_the_lowest_scores() -> Result<()> {
    on_every_device(|device| {
        let tokens = |values: [f64; 3]| upload(device, F32, &[1, 3, 1, 1], values);
        let (query, key, value) =
            (tokens([1.0; 3]), tokens([-1e30, -1e30, 0.0]), tokens([1.0, 3.0, 9.0]));
        assert_close(query.attention_builder(&key, &value).causal().run(), [1, 2, 9])
    })
}

#[test]
fn half_precision_products_accumulate_in_f32() -> Result<()> {
    on_every_device(|device| {
        let (a, b) =
            (filled(device, F16, &[4], 256.0), upload(device, F16, &[4], [256, 256, -256, -255]));
        assert_values(a.matmul(&b), [256])?;
        assert_values(
            a.broadcast_to(&[32, 4])?.linear(&b.broadcast_to(&[32, 4])?, None),
            [256; 1024],
        )?;
        [F16, BF16].into_iter().try_for_each(|dtype| {
            let ones = filled(device, dtype, &[16, 4096], 1.0);
            assert_values(ones.linear(&ones, None), [4096; 256])
        })
    })
}

#[test]
fn a_product_of_no_terms_is_zero_in_a_reused_buffer() -> Result<()> {
    on_every_device(|device| {
        let (a, b) = (filled(device, F32, &[2, 0], 1.0), filled(device, F32, &[0, 3], 1.0));
        let output = filled(device, F32, &[2, 3], NAN);
        a.matmul_into(&b, &output)?;
        assert_values(Ok(output), [0; 6])
    })
}

#[test]
fn long_products_run_to_their_end() -> Result<()> {
    on_every_device(|device| {
        let ones = filled(device, F32, &[1, 100_000], 1.0);
        assert_values(ones.matmul(&ones.t()?), [100_000])?;
        let rows = ones.broadcast_to(&[9, 100_000])?;
        assert_values(rows.linear(&rows, None), [100_000; 81])?;

        let keys = ones.reshape(&[1, 100_000, 1, 1])?;
        let last = upload(device, F32, keys.shape(), repeat_n(0, 99_999).chain([100_000]));
        assert_close(keys.i((.., ..1))?.attention(&keys, &last), [1])
    })
}

#[test]
fn stale_slots_of_a_cache_do_not_leak() -> Result<()> {
    on_every_device(|device| {
        let (stale, five) =
            (filled(device, F16, &[1, 64, 1, 16], NAN), filled(device, F16, &[1, 1, 1, 16], 5.0));
        let mut cache = KvCache::new(device, F16, [1, 64, 1, 16])?;
        cache.append(&stale, &stale)?;
        cache.truncate(0)?;
        assert_values(cache.attention_builder(&five).run(), [0; 16])?;
        cache.append(&five, &five)?;
        assert_values(cache.attention_builder(&five).run(), [5; 16])?;
        assert_values(cache.attention_builder(&five.broadcast_to(&[1, 40, 1, 16])?).run(), [5; 640])
    })
}

/// Nothing promises this of hidden NaNs, but they would show if their keys were walked.
#[test]
fn keys_that_a_mask_hides_at_either_end_are_skipped() -> Result<()> {
    let device = shared(Profile::Native);
    let shown = || (0..200).map(|key| (48..112).contains(&key));
    let keys = upload(device, F16, &[1, 200, 1, 1], shown().map(|it| if it { 3.0 } else { NAN }));
    let (keys, mask) = (keys.broadcast_to(&[1, 200, 1, 16])?.copy()?, Vec::from_iter(shown()));
    let mask = Tensor::from_slice(device, &[200], &mask)?;
    [1, 40].into_iter().try_for_each(|tokens| {
        let query = filled(device, F16, &[1, tokens, 1, 16], 1.0);
        let output = query.attention_builder(&keys, &keys).mask(&mask).run();
        assert_values(output, repeat_n(3, tokens * 16))
    })
}

#[test]
fn tiles_do_not_depend_on_the_subgroup_size() -> Result<()> {
    on_every_device(|device| {
        [F32, F16].into_iter().try_for_each(|dtype| {
            let (a, b) = (
                filled(device, dtype, &[8, 64, 128], 1.0),
                filled(device, dtype, &[8, 128, 45], 1.0),
            );
            assert_values(a.matmul(&b), repeat_n(128, 8 * 64 * 45))
        })
    })
}

/// Every tile size is among them, and a kernel that is skipped leaves NaN.
#[test]
fn every_variant_of_matmul_fills_its_whole_output() -> Result<()> {
    let (device, op) = (shared(Profile::Native), Op::from(Matmul::new()));
    let (a, b) = (filled(device, F16, &[513, 104], 1.0), filled(device, F16, &[104, 208], 1.0));
    let (gpu, inputs) = (gpu(device), [a.as_view().clone(), b.as_view().clone()]);
    let output = Tensor::empty(device, F16, &[513, 208])?;
    let outputs = [output.as_view().clone()];
    let mut variants = Call::on_views(&op, &inputs, &outputs).variants(gpu.caps())?;
    variants.retain(|variant| variant.rejection.is_none());
    assert!(variants.len() > 1, "{variants:?}");
    for variant in variants {
        println!("as {}", variant.name);
        output.assign(NAN)?;
        gpu.run_variant(&variant.name, &op, &inputs, &outputs)?;
        assert_values(Ok(output.clone()), repeat_n(104, 513 * 208))?;
    }
    Ok(())
}
