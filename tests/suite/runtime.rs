use std::num::NonZeroUsize;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;

use anyhow::Result;
use lanefold::op::EngramGate;
use lanefold::{Backend, DType, GpuOptions, Profile, Tensor};

use crate::support::*;

#[test]
fn a_repeated_op_compiles_allocates_and_binds_nothing() -> Result<()> {
    for profile in [Profile::Native, Profile::Baseline] {
        let device = private(GpuOptions::new().profile(profile));
        let inputs = gate_inputs(&device, [1, 2, 4, 64], DType::F16);
        gate(&inputs)?;
        let before = gpu(&device).stats();
        assert_eq!((before.pipelines.misses, before.pipelines.hits), (1, 0));

        (0..1000).try_for_each(|_| gate(&inputs).map(drop))?;
        let after = gpu(&device).stats();
        assert_eq!((after.pipelines.misses, after.pipelines.hits), (1, 1000));
        assert_eq!(after.buffers.misses, before.buffers.misses);
        assert_eq!(after.bind_groups.misses, before.bind_groups.misses);
        assert_eq!(
            after.submits - before.submits,
            3,
            "dispatches are batched, and batches bounded"
        );
    }
    Ok(())
}

#[test]
fn offsets_and_attributes_are_not_baked_in() -> Result<()> {
    let device = private(GpuOptions::new());
    let [key, query, value, key_scale, query_scale] =
        gate_inputs(&device, [1, 8, 4, 64], DType::F32);
    let output = Tensor::empty(&device, DType::F32, key.shape())?;
    let before = gpu(&device).stats();
    for token in 0..8 {
        let [key, query, value, output] =
            [&key, &query, &value, &output].map(|it| it.narrow(1, token, 1).unwrap());
        let op = EngramGate::new().with_epsilon(token as f32)?;
        key.engram_gate_into(&query, &value, &key_scale, &query_scale, op, &output)?;
    }
    let after = gpu(&device).stats();
    assert_eq!(
        (after.pipelines.misses, after.bind_groups.misses - before.bind_groups.misses),
        (1, 1)
    );
    Ok(())
}

#[test]
fn the_pipeline_cache_drops_the_least_recently_used() {
    let device = private(GpuOptions::new().max_pipelines(NonZeroUsize::new(2).unwrap()));
    for width in [8, 16, 8, 24, 8, 16] {
        assert_passes(&gate_case([1, 2, 2, width], DType::F32), device.backend());
    }
    let stats = gpu(&device).stats().pipelines;
    assert_eq!((stats.misses, stats.hits, stats.entries), (4, 2, 2));
}

#[test]
fn the_pool_is_bounded_and_frees_bind_groups_with_their_buffers() -> Result<()> {
    let device = private(GpuOptions::new());
    let gpu = gpu(&device);
    let buffers = (0..3000).map(|_| gpu.alloc(16)).collect::<Result<Vec<_>, _>>()?;
    buffers.chunks(2).try_for_each(|pair| gpu.copy(&pair[0], &pair[1]))?;
    drop(buffers);
    let stats = gpu.stats();
    assert_eq!(stats.buffers.entries, 1024);
    assert!(stats.bind_groups.entries <= 520, "{stats:?}");

    // None of these is ever touched, so they take address space and no memory.
    (1..40).try_for_each(|step| gpu.alloc(step << 22).map(drop))?;
    assert!(gpu.stats().idle_bytes <= 2 << 30);
    Ok(gpu.sync().wait()?)
}

#[test]
fn a_write_does_not_overtake_queued_work() -> Result<()> {
    let device = private(GpuOptions::new());
    let gpu = gpu(&device);
    let (source, filler) = (gpu.alloc(4)?, [gpu.alloc(4)?, gpu.alloc(4)?]);
    let mut copies = Vec::new();
    // The longer runs of filler close a batch, which another thread then submits.
    for (round, fillers) in (0..).zip([0, 1, 253, 254, 255, 256, 600, 0]) {
        gpu.write(&source, 0, &[round; 4])?;
        copies.push(gpu.alloc(4)?);
        gpu.copy(&source, &copies[round as usize])?;
        (0..fillers).try_for_each(|_| gpu.copy(&filler[0], &filler[1]))?;
    }
    for (round, copy) in (0..).zip(&copies) {
        assert_eq!(gpu.read(copy, 0..4).wait()?, [round; 4]);
    }
    Ok(())
}

#[test]
fn a_recycled_buffer_keeps_its_contents_for_queued_work() -> Result<()> {
    let device = private(GpuOptions::new());
    let gpu = gpu(&device);
    let (first, copy) = (gpu.alloc(4)?, gpu.alloc(4)?);
    gpu.write(&first, 0, &[1; 4])?;
    gpu.copy(&first, &copy)?;
    drop(first);
    let hits = gpu.stats().buffers.hits;
    gpu.write(&gpu.alloc(4)?, 0, &[2; 4])?;
    assert_eq!(gpu.stats().buffers.hits, hits + 1);
    assert_eq!(gpu.read(&copy, 0..4).wait()?, [1; 4]);
    Ok(())
}

#[test]
fn each_dispatch_of_a_long_run_gets_its_own_parameters() -> Result<()> {
    for profile in [Profile::Native, Profile::Baseline] {
        let backend = shared(profile).backend();
        let buffer = backend.alloc(1000)?;
        let expected: Vec<_> = (0..1000).map(|at| (at % 251) as u8).collect();
        (0..).zip(&expected).try_for_each(|(at, &byte)| backend.write(&buffer, at, &[byte]))?;
        assert_eq!(backend.read(&buffer, 0..1000).wait()?, expected);
    }
    Ok(())
}

#[test]
fn reads_and_writes_take_any_range() -> Result<()> {
    for backend in [lanefold::Device::cpu().backend(), shared(Profile::Native).backend()] {
        let buffer = backend.alloc(11)?;
        for (start, end) in (0..=11).flat_map(|end| (0..=end).map(move |start| (start, end))) {
            let (mut expected, data) = ([255; 11], (1..).take(end - start).collect::<Vec<u8>>());
            backend.write(&buffer, 0, &expected)?;
            backend.write(&buffer, start as u64, &data)?;
            expected[start..end].copy_from_slice(&data);
            assert_eq!(backend.read(&buffer, 0..11).wait()?, expected);
            assert_eq!(backend.read(&buffer, start as u64..end as u64).wait()?, data);
        }
    }
    Ok(())
}

#[test]
fn a_large_upload_and_a_windowed_copy_arrive_whole() -> Result<()> {
    let gpu = gpu(shared(Profile::Tiny));
    let data: Vec<_> = (0..70_000_001_u32).map(|at| (at % 251) as u8).collect();
    let [source, copy] = [(); 2].map(|()| gpu.alloc(data.len() as u64 + 3).unwrap());
    gpu.write(&source, 3, &data)?;
    gpu.copy(&source, &copy)?;
    assert!(gpu.read(&copy, 3..copy.len()).wait()? == data);
    Ok(())
}

#[test]
fn a_read_is_a_snapshot_that_outlives_its_device_under_any_executor() -> Result<()> {
    let device = private(GpuOptions::new());
    let buffer = device.backend().alloc(4)?;
    device.backend().write(&buffer, 0, &[1; 4])?;
    let mut readback = pin!(device.backend().read(&buffer, 0..4));
    device.backend().write(&buffer, 0, &[2; 4])?;
    drop((device, buffer));

    // The barest executor there is: it knows nothing of wgpu, and is never woken.
    let bytes = loop {
        match readback.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(bytes) => break bytes?,
            Poll::Pending => thread::yield_now(),
        }
    };
    assert_eq!(bytes, [1; 4]);
    Ok(())
}

#[test]
fn threads_share_a_device() -> Result<()> {
    let inputs = gate_inputs(shared(Profile::Baseline), [1, 3, 4, 33], DType::BF16);
    let expected = read(&gate(&inputs)?)?;
    thread::scope(|scope| {
        let work = || (0..200).map(|_| gate(&inputs).unwrap()).step_by(40).collect::<Vec<_>>();
        for worker in [(); 8].map(|()| scope.spawn(work)) {
            for output in worker.join().unwrap() {
                assert_eq!(read(&output).unwrap(), expected);
            }
        }
    });
    Ok(())
}

#[test]
fn adapters_are_chosen_by_index_api_or_name() -> Result<()> {
    let best = pollster::block_on(lanefold_wgpu::adapters()).swap_remove(0);
    assert_eq!(shared(Profile::Native).to_string(), best.to_string());
    for wanted in ["0", best.api(), &best.name()[1..].to_uppercase()] {
        assert_eq!(GpuOptions::new().adapter(wanted).open_blocking()?.name(), best.to_string());
    }
    for wanted in ["99", "no such card"] {
        let error = message(GpuOptions::new().adapter(wanted).open_blocking());
        assert!(
            error
                .starts_with(&format!("no adapter matches `{wanted}`; the adapters are 0: {best}")),
            "{error}"
        );
    }
    Ok(())
}

#[test]
fn threads_open_and_close_devices_at_once() {
    let open_use_and_close = || {
        for _ in 0..3 {
            assert!(!pollster::block_on(lanefold_wgpu::adapters()).is_empty());
            assert_passes(
                &gate_case([1, 2, 2, 8], DType::F32),
                private(GpuOptions::new()).backend(),
            );
        }
    };
    thread::scope(|scope| drop([(); 5].map(|()| scope.spawn(open_use_and_close))));
}
