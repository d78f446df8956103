use std::thread;

use anyhow::Result;
use lanefold::interop::{self, wgpu};
use lanefold::{DType, Device, Error, GpuOptions, Tensor};

use crate::support::{gpu, message, private};
use crate::tensor::check::{assert_values, floats};

const MIB: u64 = 1 << 20;

fn mebibytes(device: &Device, count: usize, value: i32) -> lanefold::Result<Tensor> {
    Tensor::full(device, DType::I32, &[count << 18], value)
}

#[test]
fn passing_the_budget_frees_the_pool_then_fails_and_spoils_nothing() -> Result<()> {
    let device = private(GpuOptions::new().memory_budget(9 * MIB));
    let kept = mebibytes(&device, 4, 7)?;
    drop(mebibytes(&device, 3, 0)?);
    assert!(gpu(&device).stats().idle_bytes >= 3 * MIB);
    let other = mebibytes(&device, 4, 8)?;

    let refusal = "out of memory allocating 4194304 bytes, within a budget of 9437184";
    assert_eq!(message(&kept + 1), refusal);
    let stats = gpu(&device).stats();
    assert_eq!((stats.idle_bytes, stats.held_bytes / MIB), (0, 8));
    assert!(other.to_vec::<i32>()?.iter().all(|&it| it == 8));
    drop(other);
    assert!((kept + 1)?.to_vec::<i32>()?.iter().all(|&it| it == 8));
    Ok(())
}

#[test]
fn threads_that_fit_a_budget_together_are_never_refused() -> Result<()> {
    const BUDGET: u64 = 8 * 64 * 1024 + 4096;
    let device = private(GpuOptions::new().memory_budget(BUDGET));
    let work = || {
        (0..500).try_for_each(|step| {
            device.backend().alloc(1024 * (33 + step % 32))?;
            assert!(gpu(&device).stats().held_bytes <= BUDGET);
            Ok(())
        })
    };
    thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(work)).into_iter().try_for_each(|it| it.join().unwrap())
    })
}

#[test]
fn poison_reaches_new_buffers_and_reused_ones() -> Result<()> {
    let device = private(GpuOptions::new().poison_memory());
    for _ in 0..2 {
        let tensor = Tensor::empty(&device, DType::I32, &[1000])?;
        assert_eq!(tensor.to_vec::<i32>()?, [-1; 1000]);
        tensor.assign(5)?;
    }
    Ok(())
}

#[test]
fn a_lost_device_gives_an_error_on_each_later_call() -> Result<()> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (raw, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    raw.on_uncaptured_error(std::sync::Arc::new(drop));
    let device = Device::new(pollster::block_on(interop::adopt(
        &GpuOptions::new(),
        &adapter,
        &raw,
        &queue,
    ))?);
    let x = floats(&device, &[1.0; 4]);
    let recording = device.record();
    drop((recording.track(&x)? + 1)?);
    let program = recording.finish()?;
    assert_values(&x + 1, [2; 4])?;

    let queued = (&x + 2)?;
    raw.destroy();
    let calls = [
        queued.to_vec::<f32>().map(drop),
        device.sync().wait(),
        (&x + 1).map(drop),
        x.assign(0),
        Tensor::scalar(&device, 1).map(drop),
        program.replay(),
        device.clear_index_error(),
        x.to_vec::<f32>().map(drop),
    ];
    for (number, call) in calls.into_iter().enumerate() {
        assert!(matches!(call, Err(Error::DeviceLost(_))), "call {number} gave {call:?}");
    }
    Ok(())
}
