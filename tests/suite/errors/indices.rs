//! An index that is out of range, which only the device can see.

use anyhow::Result;
use lanefold::op::{NgramHash, Pairing};
use lanefold::{DType, Device, GpuOptions, QTensor, Quant, Tensor};

use crate::support::{message, private};
use crate::tensor::check::*;

/// Gives `check` the result of each bad call, and the error that it must lead to.
fn each_bad_call(
    device: &Device,
    check: impl Fn(lanefold::Result<Tensor>, &str) -> Result<()>,
) -> Result<()> {
    let tokens = upload(device, DType::F32, &[1, 3, 1, 2], 0..6);
    for length in [4, -1, (1_i64 << 32) + 1] {
        let lengths = vector(device, &[length]);
        check(
            tokens.attention_builder(&tokens, &tokens).lengths(&lengths).run(),
            "attention: lengths holds a value that is negative, or more than the cache holds",
        )?;
    }
    for size in [0, -5, i64::MIN] {
        let (ids, sizes) = (matrix(device, &[[3_i64, 4]]), vector(device, &[7, size]));
        check(
            ids.ngram_hash_builder(&ids.i(0)?, &sizes, NgramHash::new(2, 2))
                .run()
                .map(|both| both.0),
            "ngram_hash: vocab_sizes holds a head size of zero or less",
        )?;
    }
    let check =
        |result, culprit| check(result, &format!("{culprit} holds a value that is out of range"));
    let (x, source) = (counting(device, &[3]), counting(device, &[2]));
    // The low half of the i64 is in range.
    let indices =
        [vector(device, &[0, 3]), vector(device, &[-1, 0]), vector(device, &[1_i64 << 32, 0])];
    let blocks = QTensor::from_bytes(device, Quant::Q8_0, &[3, 32], &[0; 3 * 34])?;
    for index in &indices {
        check(blocks.index_select(index, DType::F32), "dequantize: index")?;
        check(x.index_select(0, index), "index_select: index")?;
        check(x.gather(0, index), "gather: index")?;
        check(x.scatter(0, index, &source), "scatter: index")?;
        check(x.scatter_add(0, index, &source), "scatter_add: index")?;
        check(x.index_add(0, index, &source), "index_add: index")?;
    }
    // With few rows each is routed by itself, and with many they are grouped.
    let experts = Tensor::ones(device, DType::F32, &[3, 2, 2])?;
    for (index, rows) in indices.iter().zip([1, 40, 40]) {
        let index = index.broadcast_to(&[rows, 2])?;
        check(
            experts.i((0, 0))?.expert_linear(&experts, None, &index, None),
            "expert_matmul: index",
        )?;
    }
    for index in &indices[1..] {
        check(experts.i(0)?.expert_linear(&experts, None, index, None), "expert_matmul: index")?;
    }
    let (packed, good) = (tokens.i(0)?, vector(device, &[0, 1, 2, 3]));
    // Too long, too short, late to start, and falling.
    for bad in [[0, 1, 2, 4], [0, 1, 2, 2], [1, 1, 2, 3], [0, 2, 1, 3]] {
        let (bad, ragged) = (vector(device, &bad), packed.attention_builder(&packed, &packed));
        check(ragged.clone().offsets(&bad).run(), "attention: offsets")?;
        check(ragged.offsets(&good).key_offsets(&bad).run(), "attention: offsets or key_offsets")?;
    }
    let (heads, table) =
        (upload(device, DType::F32, &[1, 2, 1, 2], 0..4), matrix(device, &[[1.0]; 3]));
    check(heads.rope(&table, &table, &indices[0], Pairing::HalfSplit), "rope: positions")?;
    check(counting(device, &[1, 2, 1]).pack(&indices[0], 2), "pack: offsets")?;
    check(counting(device, &[2, 1]).unpack(&indices[0], 2), "unpack: offsets")
}

#[test]
fn the_cpu_refuses_a_bad_index_at_once() -> Result<()> {
    let device = Device::cpu();
    each_bad_call(&device, |result, expected| {
        assert_eq!(message(result), expected);
        Ok(device.sync().wait()?)
    })
}

#[test]
fn a_gpu_fails_every_read_after_a_bad_index_until_it_is_cleared() -> Result<()> {
    for profile in PROFILES {
        let device = private(GpuOptions::new().profile(profile));
        let bystander = counting(&device, &[2]);
        each_bad_call(&device, |result, expected| {
            assert_eq!(message(result?.read().wait()), expected, "{profile}");
            assert_eq!(message(device.sync().wait()), expected);
            assert_eq!(
                bystander.to_string(),
                format!("tensor(<{expected}>, dtype=i32, shape=[2])")
            );
            device.clear_index_error()?;
            assert_values(bystander.gather(0, &bystander), [0, 1])
        })?;
    }
    Ok(())
}
