use anyhow::Result;
use lanefold::op::Precision;
use lanefold::{DType, GpuOptions, KvCache, Tensor};

use super::check::*;
use crate::support::{gpu, private, random};

#[test]
fn each_option_decides_which_values_are_averaged() -> Result<()> {
    on_every_device(|device| {
        let zeros = upload(device, DType::F32, &[1, 3, 1, 1], [0; 3]);
        let value = upload(device, DType::F32, &[1, 3, 1, 1], [2, 4, 12]);
        let plain = || zeros.attention_builder(&zeros, &value);
        assert_close(zeros.attention(&zeros, &value), [6; 3])?;
        assert_close(plain().causal().run(), [2, 3, 6])?;
        assert_close(plain().window(1).run(), [3, 6, 8])?;
        assert_close(plain().mask(&vector(device, &[true, false, true])).run(), [7; 3])?;
        assert_close(plain().sink(&floats(device, &[0.0])).run(), [4.5; 3])?;
        assert_close(plain().lengths(&vector(device, &[2])).run(), [3; 3])?;

        let (zeros, value, output) = (zeros.i(0)?, value.i(0)?, value.i(0)?.empty_like()?);
        let (offsets, key_offsets) = (vector(device, &[0, 1, 3]), vector(device, &[0, 2, 3]));
        let ragged = zeros.attention_builder(&zeros, &value).offsets(&offsets);
        assert_close(ragged.clone().run(), [2, 8, 8])?;
        ragged.key_offsets(&key_offsets).run_into(&output)?;
        assert_close(Ok(output), [3, 12, 12])
    })
}

#[test]
fn the_scale_multiplies_the_scores_and_exact_narrows_nothing() -> Result<()> {
    on_every_device(|device| {
        let query = upload(device, DType::F32, &[1, 1, 1, 1], [1e6]);
        let keys = upload(device, DType::F16, &[1, 2, 1, 1], [0, 1]);
        let exact = query.attention_builder(&keys, &keys).precision(Precision::Exact);
        assert_close(exact.scale(3_f32.ln() / 1e6).run(), [0.75])
    })
}

#[test]
fn decoding_through_a_cache_equals_one_causal_attention() -> Result<()> {
    on_every_device(|device| {
        let query = random(device, DType::F32, &[2, 7, 4, 16], 1);
        let [key, value] = [2, 3].map(|seed| random(device, DType::F32, &[2, 7, 2, 16], seed));
        let whole = query.attention_builder(&key, &value).causal().run()?;

        // Nothing is read between steps, so each must see the length that it was queued with.
        let (mut cache, mut steps) = (KvCache::new(device, DType::F32, [2, 9, 2, 16])?, Vec::new());
        for tokens in [0..5, 5..6, 6..7] {
            let [query, key, value] = [&query, &key, &value].map(|it| it.i((.., tokens.clone())));
            cache.append(&key?, &value?)?;
            steps.push(cache.attention_builder(&query?).causal().run()?);
        }
        assert_eq!((cache.len(), cache.capacity()), (7, 9));
        assert_close(Tensor::cat(&steps, 1), values(Ok(whole.clone()))?)?;
        assert_values(cache.keys(), values(Ok(key))?)?;

        cache.truncate(6)?;
        cache.truncate(8)?;
        assert_values(cache.values(), values(value.i((.., ..6)))?)?;
        let again = cache.attention_builder(&query.i((.., 5..6))?).run();
        assert_close(again, values(whole.i((.., 5..6)))?)
    })
}

#[test]
fn a_growing_cache_compiles_nothing_new() -> Result<()> {
    let device = private(GpuOptions::new());
    let token = random(&device, DType::F16, &[1, 1, 2, 64], 1);
    let mut cache = KvCache::new(&device, DType::F16, [1, 300, 2, 64])?;
    let mut decode = |steps| {
        for _ in 0..steps {
            cache.append(&token, &token)?;
            cache.attention_builder(&token).causal().run()?;
        }
        device.sync().wait().map(|()| gpu(&device).stats().pipelines.misses)
    };
    assert_eq!(decode(2)?, decode(298)?);
    Ok(())
}
