//! Sharing a wgpu device, its queue and its buffers with an application.
//!
//! This is the only place where wgpu's types appear, and it stays on wgpu 31.

use lanefold_core::{Buffer, Error, Result};
use lanefold_kernels::{BUFFER_PADDING, Caps};
pub use wgpu;

use crate::context::Context;
use crate::{Adapter, Gpu, GpuOptions, caps, self_check};

/// Asks for every feature and limit of `adapter` that makes Lanefold faster. Add your own to it.
///
/// Where the adapter has cooperative matrices, this turns on wgpu's experimental features, and wgpu may not check
/// a shader of your own that uses them. Lanefold also runs on a device that was opened with wgpu's defaults.
pub fn device_descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
    caps::request(adapter, &caps::advertised(adapter))
}

/// Runs Lanefold on an open device of `adapter`. The adapter that `options` picks is ignored.
///
/// The device's error and loss handlers stay yours, and wgpu's default one panics. A thread polls the device while a read is under way, and so
/// may run your callbacks too.
pub async fn adopt(
    options: &GpuOptions,
    adapter: &wgpu::Adapter,
    device: &wgpu::Device,
    queue: &wgpu::Queue,
) -> Result<Gpu> {
    let caps = options.lower(caps::enabled(adapter, device.features(), device.limits()));
    let context = Context::guest(device.clone(), queue.clone());
    self_check::run(Gpu::on(context, Adapter::new(adapter.clone()), caps, options)?).await
}

/// What to plan for, if you dispatch the plans of `lanefold-kernels` on `device` yourself.
///
/// It takes the driver's word on subgroups and matrices. [`Gpu::caps`] gives the same after a self-check.
pub fn caps(adapter: &wgpu::Adapter, device: &wgpu::Device) -> Caps {
    let mut caps = caps::enabled(adapter, device.features(), device.limits());
    (caps.exact_f16_pack, caps.exact_bf16_pack, caps.fast_math) = (false, false, true);
    caps
}

/// One of your buffers as one of `gpu`'s, with no copy.
///
/// It needs the usage `STORAGE`, and a size that is a multiple of 16. To be read or written from the host, it also
/// needs `COPY_SRC` or `COPY_DST`. While a [`Buffer`] of it lives, clone that: a second is refused, as ops could
/// not tell that the two overlap. Nor may you destroy or map it, which would be an error of the device.
pub fn wrap(gpu: &Gpu, buffer: &wgpu::Buffer) -> Result<Buffer> {
    let (size, usage) = (buffer.size(), buffer.usage());
    if !usage.contains(wgpu::BufferUsages::STORAGE) {
        return Err(Error::Invalid(format!(
            "a wrapped buffer needs the usage STORAGE, and has {usage:?}"
        )));
    }
    if size == 0 || !size.is_multiple_of(BUFFER_PADDING) {
        let problem = format!(
            "a wrapped buffer has {size} bytes, expected a multiple of {BUFFER_PADDING} above 0"
        );
        return Err(Error::Invalid(problem));
    }
    let bound = gpu.context.attempt(|device| bind_once(device, buffer));
    bound.map_err(|error| {
        Error::Invalid(format!("the buffer cannot be bound on this device: {error}"))
    })?;
    let lease = gpu.memory.borrow(buffer)?;
    // An earlier wrapping may have left work on it in the open batch.
    gpu.stream.lock().mark_used(&lease.block);
    Ok(Buffer::new(gpu.id, size, lease))
}

/// The memory behind `buffer`, with no copy. It submits the work that is queued, as [`flush`] does.
///
/// The result may be longer than `buffer`, and unless you wrapped it, has the usages `STORAGE`, `COPY_SRC` and `COPY_DST`.
/// Lanefold will never reuse it for another tensor. For other usages, make the buffer yourself and [`wrap`] it.
pub fn export(gpu: &Gpu, buffer: &Buffer) -> Result<wgpu::Buffer> {
    let block = gpu.block(buffer)?;
    gpu.memory.lend(block);
    flush(gpu).map(|()| block.raw.clone())
}

/// Submits the work that is queued, without waiting, so that whatever you submit or write next comes after it.
pub fn flush(gpu: &Gpu) -> Result<()> {
    gpu.context.check()?;
    gpu.stream.lock().submit().map(drop)
}

/// A dispatch would find a destroyed buffer, or one of another device, only when no call could return the error.
fn bind_once(device: &wgpu::Device, buffer: &wgpu::Buffer) {
    let ty = wgpu::BufferBindingType::Storage { read_only: true };
    let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
    let visibility = wgpu::ShaderStages::COMPUTE;
    let entries = &[wgpu::BindGroupLayoutEntry { binding: 0, visibility, ty, count: None }];
    let layout =
        &device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
    let range = wgpu::BufferBinding { buffer, offset: 0, size: BUFFER_PADDING.try_into().ok() };
    let entries =
        &[wgpu::BindGroupEntry { binding: 0, resource: wgpu::BindingResource::Buffer(range) }];
    let _ = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
}
