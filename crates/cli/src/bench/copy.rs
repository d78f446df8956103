//! The copy that every speed is set against.

use std::sync::Arc;

use anyhow::{Result, ensure};
use lanefold::{DType, Device, Gpu};

use super::data::{Data, Pattern};
use super::timer::Timer;
use super::workload::Measure;

/// In GB/s, of bytes read plus bytes written.
pub(super) fn speed(device: &Device, bytes: u64, timer: &mut Timer) -> Result<f64> {
    let (gpu, backend) = (device.downcast::<Gpu>(), device.backend());
    let bytes = gpu.map_or(bytes, |gpu| bytes.min(1 << gpu.caps().buffer_bytes.ilog2()));
    let (source, target) = (&backend.alloc(bytes)?, &backend.alloc(bytes)?);
    Pattern::new(Arc::new(Data::Normal.tile(DType::F32)?), 0).fill(device, source)?;
    // A reused buffer may hold what an earlier copy left.
    backend.write(target, bytes - 4096, &[0; 4096])?;

    let seconds = timer.on_device(Measure::Bandwidth, || match gpu {
        Some(gpu) => gpu.copy(source, target),
        None => backend.write(target, 0, &backend.read(source, 0..bytes).wait()?),
    })?;
    let tail = |buffer| backend.read(buffer, bytes - 4096..bytes).wait();
    ensure!(tail(source)? == tail(target)?, "the copy gave a wrong result");
    Ok(2.0 * bytes as f64 / seconds / 1e9)
}
