//! Lanefold as a guest on an application's wgpu device.

use std::sync::LazyLock;

use anyhow::Result;
use lanefold::interop::wgpu::BufferUsages as Usage;
use lanefold::interop::{self, wgpu};
use lanefold::{DType, Desc, Device, GpuOptions, Tensor, View};
use pollster::block_on;

use crate::support::{assert_passes, gate_case, gpu, message};

struct Application {
    raw: wgpu::Device,
    queue: wgpu::Queue,
    device: Device,
}

impl Application {
    fn open(descriptor: fn(&wgpu::Adapter) -> wgpu::DeviceDescriptor<'static>) -> Result<Self> {
        static ADAPTER: LazyLock<wgpu::Adapter> = LazyLock::new(|| {
            let mut primary = wgpu::InstanceDescriptor::new_without_display_handle();
            primary.backends = wgpu::Backends::PRIMARY;
            block_on(wgpu::Instance::new(primary).request_adapter(&Default::default())).unwrap()
        });
        let (raw, queue) = block_on(ADAPTER.request_device(&descriptor(&ADAPTER)))?;
        let device =
            Device::new(block_on(interop::adopt(&GpuOptions::new(), &ADAPTER, &raw, &queue))?);
        Ok(Self { raw, queue, device })
    }

    fn buffer(&self, size: u64, usage: Usage) -> wgpu::Buffer {
        self.raw.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    fn tensor(&self, buffer: &wgpu::Buffer) -> lanefold::Result<Tensor> {
        let view = View::new(
            interop::wrap(gpu(&self.device), buffer)?,
            Desc::contiguous(DType::U32, &[4])?,
        )?;
        Ok(Tensor::from_view(&self.device, view))
    }

    /// The first byte of each of four u32s, read without Lanefold.
    fn read(&self, buffer: &wgpu::Buffer) -> Result<Vec<u8>> {
        let staging = self.buffer(16, Usage::MAP_READ | Usage::COPY_DST);
        let mut encoder = self.raw.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, 16);
        self.queue.submit([encoder.finish()]);
        staging.map_async(wgpu::MapMode::Read, .., |_| {});
        self.raw.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(staging.get_mapped_range(..)?.iter().copied().step_by(4).collect())
    }
}

#[test]
fn a_guest_uses_just_what_the_device_has() -> Result<()> {
    let (plain, full) = (
        Application::open(|_| Default::default())?,
        Application::open(interop::device_descriptor)?,
    );
    assert_eq!(
        (gpu(&plain.device).caps().subgroups, gpu(&plain.device).caps().immediate_bytes),
        (None, 0)
    );
    assert!(gpu(&full.device).caps().immediate_bytes > 0);
    for application in [plain, full] {
        assert_passes(&gate_case([1, 3, 2, 64], DType::F16), application.device.backend());
    }
    Ok(())
}

#[test]
fn buffers_are_shared_both_ways_and_in_order() -> Result<()> {
    let app = Application::open(interop::device_descriptor)?;
    let mine = app.buffer(16, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST);
    let x = app.tensor(&mine)?;
    app.queue.write_buffer(&mine, 0, &[1_u32, 2, 3, 4].map(u32::to_le_bytes).concat());
    x.assign(x.sqr())?;
    interop::flush(gpu(&app.device))?;
    assert_eq!(app.read(&mine)?, [1, 4, 9, 16]);

    let exported = interop::export(gpu(&app.device), (&x + 1)?.as_view().buffer())?;
    // Its tensor is gone, and the pool would give this one the same memory.
    (&x + 100)?.to_vec::<u32>()?;
    assert_eq!(app.read(&exported)?, [2, 5, 10, 17]);
    Ok(())
}

#[test]
fn a_buffer_that_cannot_serve_is_refused() -> Result<()> {
    let (app, other) =
        (Application::open(|_| Default::default())?, Application::open(|_| Default::default())?);
    let (storage, destroyed) = (app.buffer(16, Usage::STORAGE), app.buffer(16, Usage::STORAGE));
    destroyed.destroy();
    let x = app.tensor(&storage)?;
    for (message, expected) in [
        (message(app.tensor(&app.buffer(16, Usage::VERTEX))), "needs the usage STORAGE"),
        (
            message(app.tensor(&app.buffer(20, Usage::STORAGE))),
            "20 bytes, expected a multiple of 16",
        ),
        (message(app.tensor(&other.buffer(16, Usage::STORAGE))), "cannot be bound on this device"),
        (message(app.tensor(&destroyed)), "cannot be bound on this device"),
        (message(app.tensor(&storage)), "wrapped already"),
        (message(x.to_vec::<u32>()), "COPY_SRC"),
        (message(app.device.backend().write(x.as_view().buffer(), 0, &[0; 4])), "COPY_DST"),
    ] {
        assert!(message.contains(expected), "{message}");
    }
    drop(x);
    assert_eq!((app.tensor(&storage)? + 7)?.to_vec::<u32>()?, [7; 4]);
    Ok(())
}
