//! What matmul, quantised weights, attention and its cache refuse before anything runs.

use anyhow::Result;
use lanefold::DType::{BF16, F16, F32, I32, U8};
use lanefold::{Device, KvCache, Op, Profile, QTensor, Quant, Tensor};

use crate::support::{message, shared};
use crate::tensor::check::*;

#[track_caller]
fn assert_starts(refusals: &[(String, &str)]) -> Result<()> {
    for (got, start) in refusals {
        assert!(got.starts_with(start), "{got}\nshould start with\n{start}");
    }
    Ok(())
}

#[test]
fn factors_that_do_not_fit_are_named() -> Result<()> {
    on_every_device(|device| {
        let of = |dtype, shape: &[usize]| Tensor::empty(device, dtype, shape).unwrap();
        let (x, w, wide) = (of(F16, &[2, 3]), of(F16, &[3, 4]), of(F16, &[5]));
        #[rustfmt::skip]
        let refusals = [
            (message(x.matmul(&x)), "matmul: other has shape [2, 3], with an inner size of 2, expected 3 to match input [2, 3]"),
            (message(x.matmul(&of(F32, &[3, 4]))), "matmul: other has dtype f32, expected f16 to match input"),
            (message(of(I32, &[2, 3]).matmul(&w)), "matmul: input has dtype i32"),
            (message(of(F16, &[]).matmul(&w)), "matmul: input has shape []"),
            (message(of(F16, &[2, 2, 3]).matmul(&of(F16, &[3, 3, 4]))), "matmul: other has shape [3, 3, 4], whose leading axes do not broadcast"),
            (message(x.matmul_into(&w, &x)), "matmul: output has shape [2, 3], expected [2, 4]"),
            (message(x.matmul_builder(&w).fuse([&wide], |y, [z]| y + z).run()), "matmul: x0 has shape [5], which does not broadcast to [2, 4]"),
            (message(x.matmul_builder(&w).fuse([], |y, []| y.gt(0)).run()), "matmul: the epilogue gives bool, expected a float"),
            (message(x.linear(&w, None)), "linear: weight has shape [3, 4], expected a last axis of 3 to match input [2, 3]"),
            (message(x.linear(&of(BF16, &[4, 3]), None)), "linear: weight has dtype bf16, expected f16"),
            (message(x.linear(&x, &wide)), "linear: bias has shape [5], which does not broadcast to [2, 2]"),
        ];
        assert_starts(&refusals)
    })
}

#[test]
fn quantised_data_that_does_not_fit_its_format_is_named() -> Result<()> {
    on_every_device(|device| {
        let of = |dtype, shape: &[usize]| Tensor::empty(device, dtype, shape).unwrap();
        let from_bytes =
            |format, shape: &[usize]| QTensor::from_bytes(device, format, shape, &[0; 36]);
        let (weight, codes) = (from_bytes(Quant::Q4_0, &[2, 32])?, of(U8, &[2, 16]));
        #[rustfmt::skip]
        let refusals = [
            (message("q3_k".parse::<Quant>()), "unknown format `q3_k`; expected one of: q8_0, q4_0"),
            (message(Op::parse("matmul", &[("format", "q3_k")], |_| false)), "matmul: format is"),
            (message(from_bytes(Quant::Q4_K, &[2, 32])), "QTensor::from_bytes: shape is [2, 32], whose rows are no whole number of q4_k blocks of 256 values"),
            (message(from_bytes(Quant::Q8_0, &[2, 32])), "QTensor::from_bytes: bytes has length 36, expected [2, 34]"),
            (message(from_bytes(Quant::Q8_0, &[usize::MAX, 64])), "QTensor::from_bytes: bytes has length 36"),
            (message(from_bytes(Quant::Q4_0, &[64])), "QTensor::from_bytes: input has shape [36], expected 2 axes or more"),
            (message(QTensor::new(Quant::Q8_0, &codes, None)), "QTensor::new: input has rows of 16 bytes, which is no whole number of q8_0 blocks of 34"),
            (message(QTensor::new(Quant::Q8_0, &of(F32, &[2, 34]), None)), "QTensor::new: input has dtype f32, expected u8"),
            (message(QTensor::new(Quant::Q8_0, &codes, &codes)), "QTensor::new: scales are given, and q8_0 has none"),
            (message(QTensor::new(Quant::Mxfp4, &codes, None)), "QTensor::new: scales are missing"),
            (message(QTensor::new(Quant::Mxfp4, &codes, &codes)), "QTensor::new: scales has shape [2, 16], expected [2, 1]"),
            (message(weight.narrow(-1, 0, 18)), "narrow: input has shape [2, 32], so axis -1 is not one before the last"),
            (message(weight.narrow(0, 1, 2)), "narrow: input has shape [2, 32], so axis 0 does not have 2 from index 1"),
            (message(weight.dequantize(I32)), "dequantize: dtype is i32"),
            (message(of(F32, &[1, 18]).linear(&weight, None)), "linear: weight has shape [2, 32], expected a last axis of 18"),
        ];
        assert_starts(&refusals)
    })
}

#[test]
fn operands_of_attention_that_do_not_fit_are_named() -> Result<()> {
    on_every_device(|device| {
        let of = |dtype, shape: &[usize]| Tensor::empty(device, dtype, shape).unwrap();
        let (q, kv, index) = (of(F16, &[1, 3, 6, 8]), of(F16, &[1, 5, 2, 8]), of(I32, &[2]));
        let (four, plain) = (of(F16, &[1, 5, 4, 8]), || q.attention_builder(&kv, &kv));
        #[rustfmt::skip]
        let refusals = [
            (message(q.attention(&four, &four)), "attention: key has 4 heads, which do not divide the query's 6"),
            (message(q.attention(&kv.i((.., .., ..0))?, &kv.i((.., .., ..0))?)), "attention: key has 0 heads"),
            (message(q.attention(&of(F16, &[1, 5, 2, 4]), &kv)), "attention: key has shape [1, 5, 2, 4], expected [1, 5, 2, 8]"),
            (message(q.attention(&kv, &four)), "attention: value has shape [1, 5, 4, 8], expected [1, 5, 2, 8]"),
            (message(q.attention(&kv, &of(F32, &[1, 5, 2, 8]))), "attention: value has dtype f32"),
            (message(q.i(0)?.attention(&kv, &kv)), "attention: query has shape [3, 6, 8], expected 4 axes"),
            (message(plain().mask(&of(F16, &[5, 3])).run()), "attention: mask has shape [5, 3], which does not broadcast to [1, 6, 3, 5]"),
            (message(plain().sink(&of(F32, &[2])).run()), "attention: sink has shape [2], expected [6]"),
            (message(plain().lengths(&index).run()), "attention: lengths has shape [2], which does not broadcast to [1]"),
            (message(plain().lengths(&of(F32, &[1])).run()), "attention: lengths has dtype f32"),
            (message(plain().offsets(&index).run()), "attention: query has shape [1, 3, 6, 8], expected 3 axes"),
            (message(plain().offsets(&index).lengths(&index).run()), "attention: lengths cannot go with offsets"),
            (message(plain().key_offsets(&index).run()), "attention: key_offsets needs offsets"),
            (message(plain().scale(f32::NAN).run()), "attention: scale is NaN"),
        ];
        assert_starts(&refusals)
    })
}

#[test]
fn a_cache_that_refuses_tokens_is_left_as_it_was() -> Result<()> {
    on_every_device(|device| {
        let tokens = |dtype, count| upload(device, dtype, &[1, count, 1, 1], 1..=count as i32);
        let (mut cache, one, two) =
            (KvCache::new(device, F32, [1, 3, 1, 1])?, tokens(F32, 1), tokens(F32, 2));
        let other =
            if *device == Device::cpu() { shared(Profile::Native).clone() } else { Device::cpu() };
        cache.append(&two, &two)?;
        #[rustfmt::skip]
        let refusals = [
            (message(cache.append(&two, &two)), "KvCache::append: the cache is full: it holds 2 of 3 tokens, with no room for 2 more"),
            (message(cache.append(&one, &two)), "KvCache::append: value is f32 [1, 2, 1, 1], expected f32 [1, 1, 1, 1]"),
            (message(cache.append(&tokens(F16, 1), &one)), "KvCache::append: key is f16 [1, 1, 1, 1], expected f32"),
            (message(cache.append(&one, &one.to_device(&other)?)), "KvCache::append: value is on another device"),
            (message(KvCache::new(device, I32, [1; 4])), "KvCache::new: dtype is i32, expected a float"),
        ];
        assert_starts(&refusals)?;
        cache.append(&one, &one)?;
        assert_values(cache.values(), [1, 2, 1])
    })
}
