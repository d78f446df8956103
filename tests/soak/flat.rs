//! Loops that never read must hold flat memory.

use anyhow::{Context, Result, ensure};
use lanefold::{DType, Device, Gpu, GpuOptions, Tensor};

const MIB: f64 = (1 << 20) as f64;

/// The most that the second half of a loop may add to the first's peak. A leak of 700 bytes an op is more.
const MAX_GROWTH_MIB: f64 = 32.0;

pub(super) fn soak() -> Result<()> {
    let device = Device::gpu()?;
    let mut x = Tensor::zeros(&device, DType::I32, &[1024])?;
    stays_flat(&device, "ops with no read", 100_000, |_| (&x + 1).map(|next| x = next))?;
    ensure!(x.to_vec::<i32>()? == [100_000; 1024], "the loop gave a wrong answer");

    let source = Tensor::ones(&device, DType::F32, &[1 << 16])?;
    stays_flat(&device, "ever-new shapes", 60_000, |step| {
        let (rows, width) = (1 + step / 1000, 1 + step % 1000);
        let x = (source.narrow(0, 0, rows * width)?.reshape(&[rows, width])? * 2)?;
        x.softmax(-1)?.sum(0).map(drop)
    })?;
    Ok(device.sync().wait()?)
}

/// A norm bakes its width, so each step makes a new pipeline, and pushes an old one out.
///
/// The first half is long enough to fill the cache of plans.
pub(super) fn pipelines() -> Result<()> {
    let device = Device::new(GpuOptions::new().max_pipelines(16.try_into()?).open_blocking()?);
    let source = Tensor::ones(&device, DType::F32, &[1 << 14])?;
    stays_flat(&device, "ever-new pipelines", 10_000, |step| {
        source.narrow(0, 0, 1 + step)?.rms_norm(None, 1e-6).map(drop)
    })?;
    Ok(device.sync().wait()?)
}

fn stays_flat(
    device: &Device,
    what: &str,
    steps: usize,
    mut step: impl FnMut(usize) -> lanefold::Result<()>,
) -> Result<()> {
    let gpu: &Gpu = device.downcast().context("it is no GPU")?;
    let mut peaks = [[0.0_f64; 2]; 3];
    for number in 0..steps {
        // In an order that gives both halves the same kinds of step.
        step(number * 7919 % steps)?;
        if number % 100 == 0 {
            let resident =
                memory_stats::memory_stats().context("the system gives no memory figures")?;
            let now = [
                super::HEAP.current_usage(),
                resident.physical_mem,
                gpu.stats().held_bytes as usize,
            ];
            for (peaks, bytes) in peaks.iter_mut().zip(now) {
                let peak = &mut peaks[2 * number / steps];
                *peak = peak.max(bytes as f64 / MIB);
            }
        }
    }
    println!("  {steps} {what}: peaks of the first half and the second, in MiB");
    for (name, [first, second]) in ["heap", "resident", "GPU"].into_iter().zip(peaks) {
        println!("    {name:9} {first:8.1} {second:8.1}");
        ensure!(second - first <= MAX_GROWTH_MIB, "{name} memory grows");
    }
    Ok(())
}
