//! Between wgpu's features and limits and the planner's [`Caps`].

use lanefold_kernels::{Caps, MAX_PARAM_BYTES, SubgroupSizes};
use wgpu::{CooperativeScalarType, Features};

pub(crate) fn advertised(adapter: &wgpu::Adapter) -> Caps {
    enabled(adapter, adapter.features(), adapter.limits())
}

/// Those of a device that has these of the adapter's features and limits.
pub(crate) fn enabled(adapter: &wgpu::Adapter, features: Features, limits: wgpu::Limits) -> Caps {
    let (info, mut caps) = (adapter.get_info(), Caps::baseline());
    // DX12 drivers may run wider waves than the maximum that they report.
    let widest = if info.backend == wgpu::Backend::Dx12 { 128 } else { info.subgroup_max_size };
    caps.subgroups = SubgroupSizes::new(info.subgroup_min_size, widest)
        .filter(|_| features.contains(Features::SUBGROUP));
    caps.browser = info.backend == wgpu::Backend::BrowserWebGpu;
    caps.capped_loops = info.device_type == wgpu::DeviceType::Cpu;
    caps.f16 = features.contains(Features::SHADER_F16);
    // No API reports these. The self-check withdraws one where it is untrue.
    caps.exact_f16_pack = true;
    caps.exact_bf16_pack = true;
    caps.matrix_tile = (adapter.cooperative_matrix_properties().iter())
        .filter(|shape| shape.m_size == shape.n_size && shape.n_size == shape.k_size)
        .filter(|shape| shape.ab_type == CooperativeScalarType::F16)
        .filter(|shape| shape.cr_type == CooperativeScalarType::F32)
        .map(|shape| shape.m_size)
        .max()
        .filter(|_| {
            features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SHADER_F16)
        });
    if features.contains(Features::IMMEDIATES) {
        caps.immediate_bytes = limits.max_immediate_size.min(MAX_PARAM_BYTES as u32);
    }
    caps.workgroup_lanes =
        limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    caps.workgroup_bytes = limits.max_compute_workgroup_storage_size;
    caps.grid_axis = limits.max_compute_workgroups_per_dimension;
    caps.bindings = limits.max_storage_buffers_per_shader_stage;
    caps.binding_bytes = limits.max_storage_buffer_binding_size;
    caps.binding_alignment = limits.min_storage_buffer_offset_alignment;
    caps.buffer_bytes = limits.max_buffer_size;
    caps
}

/// Asks for no more than `caps`, so that wgpu itself holds kernels to a profile.
pub(crate) fn request(adapter: &wgpu::Adapter, caps: &Caps) -> wgpu::DeviceDescriptor<'static> {
    // No kernel depends on timestamps, so no profile withholds them.
    let mut features = adapter.features() & Features::TIMESTAMP_QUERY;
    features.set(Features::SUBGROUP, caps.subgroups.is_some());
    features.set(Features::SHADER_F16, caps.f16);
    features.set(Features::IMMEDIATES, caps.immediate_bytes > 0);
    features.set(Features::EXPERIMENTAL_COOPERATIVE_MATRIX, caps.matrix_tile.is_some());
    let experimental_features = match caps.matrix_tile {
        #[allow(unsafe_code)]
        // SAFETY: this accepts that wgpu may not validate matrix operations fully. Only Lanefold's own
        // kernels can enable them, and they use a shape that the adapter lists, on workgroup memory that
        // they stay within.
        Some(_) => unsafe { wgpu::ExperimentalFeatures::enabled() },
        None => wgpu::ExperimentalFeatures::disabled(),
    };
    let limits = wgpu::Limits {
        max_immediate_size: caps.immediate_bytes,
        max_compute_invocations_per_workgroup: caps.workgroup_lanes,
        max_compute_workgroup_storage_size: caps.workgroup_bytes,
        max_compute_workgroups_per_dimension: caps.grid_axis,
        max_storage_buffers_per_shader_stage: caps.bindings,
        max_storage_buffer_binding_size: caps.binding_bytes,
        min_storage_buffer_offset_alignment: caps.binding_alignment,
        max_buffer_size: caps.buffer_bytes,
        ..adapter.limits()
    };
    wgpu::DeviceDescriptor {
        label: Some("lanefold"),
        required_features: features,
        required_limits: limits,
        experimental_features,
        ..Default::default()
    }
}
