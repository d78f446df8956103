//! Caches, memory and threads.

use std::iter::repeat_n;
use std::thread;

use anyhow::Result;
use lanefold::{DType, Device, GpuOptions, Profile, Tensor};

use crate::support::{gpu, private, shared};
use crate::tensor::check::*;

#[test]
fn a_cached_kernel_is_not_reused_for_another_axis_dtype_or_layout() -> Result<()> {
    on_every_device(|device| {
        let x = matrix(device, &[[1.0, 2.0], [3.0, 4.0]]);
        assert_values(x.sum(0), [4, 6])?;
        assert_values(x.sum(1), [3, 7])?;
        assert_values(x.to_dtype(DType::I32)?.sum(1), [3, 7])?;
        assert_values(x.t()?.sum(1), [4, 6])
    })
}

fn assert_softmax_is_even_at_every_length(device: &Device, dtype: DType) -> Result<()> {
    let tolerance = if dtype == DType::F32 { 1e-5 } else { 1e-3 };
    let zeros = upload(device, dtype, &[1, 2048], repeat_n(0, 2048));
    let outputs = (1..=2048).map(|len| zeros.i((.., ..len))?.softmax(-1));
    for output in outputs.collect::<Result<Vec<_>, _>>()? {
        let len = output.len() as f64;
        let even = |share: &f64| (share * len - 1.0).abs() <= tolerance;
        assert!(values(Ok(output))?.iter().all(even), "{dtype} at length {len} on {device}");
    }
    Ok(())
}

#[test]
fn softmax_over_every_length_compiles_few_pipelines() -> Result<()> {
    for dtype in [DType::F32, DType::F16] {
        assert_softmax_is_even_at_every_length(&Device::cpu(), dtype)?;
    }
    for profile in [Profile::Native, Profile::Baseline] {
        for dtype in [DType::F32, DType::F16] {
            let device = private(GpuOptions::new().profile(profile));
            assert_softmax_is_even_at_every_length(&device, dtype)?;
            let compiled = gpu(&device).stats().pipelines.misses;
            assert!(compiled <= 24, "{compiled} pipelines for {dtype} under {profile}");
        }
    }
    Ok(())
}

#[test]
fn a_loop_that_never_reads_holds_flat_memory() -> Result<()> {
    const STEPS: u32 = 10_000;
    for profile in [Profile::Native, Profile::Baseline] {
        let device = private(GpuOptions::new().profile(profile));
        let mut x = Tensor::zeros(&device, DType::F32, &[1024])?;
        let before = gpu(&device).stats();
        for _ in 0..STEPS {
            x = (x + 1)?;
        }
        let after = gpu(&device).stats();
        assert!(after.buffers.misses - before.buffers.misses <= 2, "{after:?}");
        assert!(after.submits - before.submits >= 10, "work is submitted as it goes: {after:?}");
        assert_values(Ok(x), repeat_n(STEPS, 1024))?;
    }
    Ok(())
}

#[test]
fn growing_shapes_reuse_buffers_and_pipelines() -> Result<()> {
    let device = private(GpuOptions::new());
    let (mut x, zero) = (floats(&device, &[]), floats(&device, &[0.0]));
    for _ in 0..1000 {
        x = (Tensor::cat(&[&x, &zero], 0)? + 1)?;
    }
    let stats = gpu(&device).stats();
    assert!(stats.buffers.misses <= 200 && stats.pipelines.misses <= 24, "{stats:?}");
    assert_values(Ok(x), (1..=1000).rev())
}

#[test]
fn early_uploads_survive_many_later_ones() -> Result<()> {
    const LEN: usize = 1 << 20;
    for device in [&Device::cpu(), shared(Profile::Native)] {
        let tensors: Vec<_> = (1..=75).map(|fill| vector(device, &vec![fill; LEN])).collect();
        for (fill, tensor) in (1..).zip(tensors) {
            assert!(tensor.to_vec::<i32>()? == vec![fill; LEN], "tensor {fill} on {device}");
        }
    }
    Ok(())
}

#[test]
fn threads_share_a_tensor_and_read_what_others_queued() -> Result<()> {
    on_every_device(|device| {
        let x = floats(device, &[1.0, 2.0, 3.0]);
        let work = || {
            let sums = (0..1000).map(|_| &x + &x).collect::<Result<Vec<_>, _>>()?;
            assert_values(Ok(sums[500].clone()), [2, 4, 6])?;
            anyhow::Ok(sums)
        };
        thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(work)).into_iter().try_for_each(|worker| {
                let mut sample = worker.join().unwrap()?.into_iter().rev().step_by(50);
                sample.try_for_each(|sum| assert_values(Ok(sum), [2, 4, 6]))
            })
        })
    })
}

#[test]
fn threads_open_devices_and_compute_at_once() -> Result<()> {
    let work = || {
        (0..3).try_for_each(|_| {
            let one = Tensor::scalar(&Device::gpu()?, 1.0)?;
            assert_values(&one + &one, [2])
        })
    };
    thread::scope(|scope| {
        [(); 5]
            .map(|()| scope.spawn(work))
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap())
    })
}
