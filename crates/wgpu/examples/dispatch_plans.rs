//! Runs a plan of `lanefold-kernels` with wgpu alone, as a host with a runtime of its own would.

use anyhow::{Context, Result, bail, ensure};
use lanefold_core::op::Softmax;
use lanefold_core::{DType, Desc};
use lanefold_kernels::{BUFFER_PADDING, Call, Caps, Launch, MAX_PARAM_BYTES, Plan, Source};
use wgpu::BufferUsages as Usage;

fn main() -> Result<()> {
    let adapter =
        pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;

    let desc = Desc::contiguous(DType::F32, &[2, 2])?;
    let plan = Call::new(&Softmax::new(-1).into(), &[desc], &[desc]).plan(&Caps::baseline())?;

    let operands = [(); 2].map(|()| buffer(&device, 16, Usage::STORAGE | Usage::COPY_SRC));
    queue.write_buffer(&operands[0], 0, bytemuck::cast_slice(&[0.0, 0.0, 0.0, 3_f32.ln()]));
    let mut encoder = device.create_command_encoder(&Default::default());
    encode(&device, &queue, &mut encoder, &plan, &operands)?;

    let staging = buffer(&device, 16, Usage::MAP_READ);
    encoder.copy_buffer_to_buffer(&operands[1], 0, &staging, 0, 16);
    queue.submit([encoder.finish()]);
    staging.map_async(wgpu::MapMode::Read, .., |_| {});
    device.poll(wgpu::PollType::wait_indefinitely())?;
    let shares: [f32; 4] = bytemuck::pod_read_unaligned(&staging.get_mapped_range(..)?);
    println!("{} gives {shares:?}", plan.variant());
    ensure!(shares.iter().zip([0.5, 0.5, 0.25, 0.75]).all(|(got, want)| (got - want).abs() < 1e-6));
    Ok(())
}

fn buffer(device: &wgpu::Device, bytes: u64, usage: Usage) -> wgpu::Buffer {
    let (size, usage) = (bytes.next_multiple_of(BUFFER_PADDING), usage | Usage::COPY_DST);
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

fn encode(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    encoder: &mut wgpu::CommandEncoder,
    plan: &Plan,
    operands: &[wgpu::Buffer],
) -> Result<()> {
    let scratch =
        Vec::from_iter(plan.scratch().iter().map(|&bytes| buffer(device, bytes, Usage::STORAGE)));
    let mut pass = encoder.begin_compute_pass(&Default::default());
    for launch in plan.launches() {
        // The baseline has no immediates, so parameters are always a uniform.
        let params = buffer(device, MAX_PARAM_BYTES as u64, Usage::UNIFORM);
        queue.write_buffer(&params, 0, bytemuck::cast_slice(launch.params()));
        let mut resources = Vec::new();
        for window in launch.windows() {
            let buffer = match window.source {
                Source::Operand(index) => operands.get(index).context("an operand is missing")?,
                Source::Scratch(index) => &scratch[index],
                Source::Fault => {
                    bail!("this host reads back no faults, so it takes no op with indices")
                }
            };
            let size = (window.end - window.start).try_into().ok();
            resources.push(wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer,
                offset: window.start,
                size,
            }));
        }
        resources.push(params.as_entire_binding());
        let entry = |(resource, binding)| wgpu::BindGroupEntry { binding, resource };
        let entries = &Vec::from_iter(resources.into_iter().zip(0..).map(entry));

        let (pipeline, layout) = &compile(device, launch)?;
        pass.set_pipeline(pipeline);
        pass.set_bind_group(
            0,
            &device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries }),
            &[],
        );
        let [x, y, z] = launch.grid();
        pass.dispatch_workgroups(x, y, z);
    }
    Ok(())
}

/// A real host would cache these by [`Launch::kernel`].
fn compile(
    device: &wgpu::Device,
    launch: &Launch,
) -> Result<(wgpu::ComputePipeline, wgpu::BindGroupLayout)> {
    use wgpu::BufferBindingType::{Storage, Uniform};
    let kinds = launch.windows().iter().map(|window| Storage { read_only: !window.writable });
    let entries = kinds.chain([Uniform]).zip(0..).map(|(ty, binding)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    });
    let (label, entries) = (Some(launch.kernel().name()), &Vec::from_iter(entries));
    let group =
        device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries });
    let layout = wgpu::PipelineLayoutDescriptor {
        bind_group_layouts: &[Some(&group)],
        ..Default::default()
    };
    let source = wgpu::ShaderSource::Wgsl(launch.kernel().wgsl()?.into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&device.create_pipeline_layout(&layout)),
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
        entry_point: Some("main"),
        compilation_options: Default::default(),
        cache: None,
    });
    Ok((pipeline, group))
}

#[test]
fn the_plan_computes_a_softmax() -> Result<()> {
    main()
}
