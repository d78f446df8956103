//! Between wgpu's features and limits and the planner's [`Caps`].

use lanefold_kernels::{Caps, MAX_PARAM_BYTES, SubgroupSizes};
use wgpu::{CooperativeScalarType, Features};

pub(crate) fn advertised(adapter: &wgpu::Adapter) -> Caps {
    enabled(adapter, adapter.features(), adapter.limits())
}

/// Those of a device that has these of the adapter's features and limits.
pub(crate) fn enabled(adapter: &wgpu::Adapter, features: Features, limits: wgpu::Limits) -> Caps {
    let (info, mut caps) = (adapter.get_info(), Caps::baseline());
    let reported = [info.subgroup_min_size, info.subgroup_max_size];
    caps.subgroups = subgroup_sizes(info.backend, &info.name, reported)
        .filter(|_| features.contains(Features::SUBGROUP));
    caps.browser = info.backend == wgpu::Backend::BrowserWebGpu;
    caps.fast_math = info.backend != wgpu::Backend::Vulkan;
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

fn subgroup_sizes(
    api: wgpu::Backend,
    adapter: &str,
    [min, max]: [u32; 2],
) -> Option<SubgroupSizes> {
    // M1, A17 and the like. A virtual machine's "Apple Paravirtual device" may be on any GPU.
    let is_apple_silicon = (adapter.strip_prefix("Apple M").or(adapter.strip_prefix("Apple A")))
        .is_some_and(|model| model.starts_with(|it: char| it.is_ascii_digit()));
    match api {
        // wgpu says 4 to 64 of every GPU on Metal. The self-check would catch one of these that is not 32.
        wgpu::Backend::Metal if is_apple_silicon => SubgroupSizes::new(32, 32),
        // Drivers may run wider waves than the maximum that they report.
        wgpu::Backend::Dx12 => SubgroupSizes::new(min, 128),
        _ => SubgroupSizes::new(min, max),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_apples_own_gpus_have_a_known_subgroup_size_on_metal() {
        for (adapter, preset) in [
            ("Apple M1", "apple"),
            ("Apple M4 Max", "apple"),
            ("Apple A17 Pro GPU", "apple"),
            ("Apple Paravirtual device", "metal"),
            ("AMD Radeon Pro 5500M", "metal"),
        ] {
            let sizes = subgroup_sizes(wgpu::Backend::Metal, adapter, [4, 64]);
            assert_eq!(sizes, Caps::preset(preset).unwrap().subgroups, "{adapter}");
        }
    }
}
