use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;

use lanefold_core::{Error, Result};
use lanefold_kernels::{BUFFER_PADDING, Kernel, Launch, MAX_PARAM_BYTES};
use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use crate::CacheStats;
use crate::context::Context;

pub(crate) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

pub(crate) struct Pipelines(Mutex<Cache>);

struct Cache {
    entries: LruCache<Kernel, Arc<Pipeline>, FxBuildHasher>,
    stats: CacheStats,
}

impl Pipelines {
    pub(crate) fn new(capacity: NonZeroUsize) -> Self {
        let entries = LruCache::with_hasher(capacity, FxBuildHasher);
        Self(Mutex::new(Cache { entries, stats: CacheStats::default() }))
    }

    pub(crate) fn get(&self, context: &Context, launch: &Launch) -> Result<Arc<Pipeline>> {
        let kernel = launch.kernel();
        if let Some(pipeline) = self.find(kernel) {
            return Ok(pipeline);
        }
        // Compiling takes up to a second, so it holds no lock.
        tracing::debug!("compiling {kernel:?}");
        let wgsl = kernel.wgsl()?;
        let compiled = context.attempt(|device| compile(device, launch, &wgsl));
        let pipeline = compiled.map(Arc::new).map_err(|error| match kernel.is_custom() {
            true => {
                let cause = diagnosis(context, &wgsl).unwrap_or_else(|| error.to_string());
                Error::Invalid(format!("cannot compile the custom kernel: {cause}"))
            }
            false => Error::Device(format!("cannot compile {}: {error}", kernel.name())),
        })?;
        self.0.lock().entries.put(kernel.clone(), Arc::clone(&pipeline));
        Ok(pipeline)
    }

    fn find(&self, kernel: &Kernel) -> Option<Arc<Pipeline>> {
        let cache = &mut *self.0.lock();
        cache.stats.count(cache.entries.get(kernel).cloned())
    }

    pub(crate) fn stats(&self) -> CacheStats {
        let cache = self.0.lock();
        CacheStats { entries: cache.entries.len(), ..cache.stats }
    }

    pub(crate) fn clear(&self) {
        let mut cache = self.0.lock();
        cache.entries.clear();
        cache.stats = CacheStats::default();
    }
}

/// What is wrong with a shader, which wgpu leaves out of its error.
#[cfg(not(target_family = "wasm"))]
fn diagnosis(context: &Context, wgsl: &str) -> Option<String> {
    let (source, mut module) = (wgpu::ShaderSource::Wgsl(wgsl.into()), None);
    let descriptor = wgpu::ShaderModuleDescriptor { label: None, source };
    context.attempt(|device| module = Some(device.create_shader_module(descriptor))).err()?;
    pollster::block_on(module?.get_compilation_info())
        .messages
        .into_iter()
        .next()
        .map(|it| it.message)
}

/// A browser's own error says it.
#[cfg(target_family = "wasm")]
fn diagnosis(_: &Context, _: &str) -> Option<String> {
    None
}

/// All the launches of a kernel have the same layout, so any one of them describes it.
fn compile(device: &wgpu::Device, launch: &Launch, wgsl: &str) -> Pipeline {
    let (label, immediates) = (Some(launch.kernel().name()), launch.kernel().takes_immediates());
    let storage = (launch.windows().iter())
        .map(|window| wgpu::BufferBindingType::Storage { read_only: !window.writable });
    let kinds = storage.chain((!immediates).then_some(wgpu::BufferBindingType::Uniform));
    let entry = |(ty, binding)| {
        let has_dynamic_offset = ty == wgpu::BufferBindingType::Uniform;
        // With a size given, wgpu checks it once for the bind group and not at every dispatch.
        let least = if has_dynamic_offset { MAX_PARAM_BYTES as u64 } else { BUFFER_PADDING };
        let ty = wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset,
            min_binding_size: NonZeroU64::new(least),
        };
        wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty,
            count: None,
        }
    };
    let entries = &kinds.zip(0..).map(entry).collect::<Vec<_>>();
    let layout =
        device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
    let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&layout)],
        immediate_size: if immediates { size_of_val(launch.params()) as u32 } else { 0 },
    });

    let source =
        wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(wgsl.into()) };
    let is_custom = launch.kernel().is_custom();
    let module = match is_custom {
        true => device.create_shader_module(source),
        #[allow(unsafe_code)]
        // SAFETY: the shader is one of Lanefold's own, whose loops are finite and whose divisors are not zero.
        // It checks each index that it reads from a tensor, and touches only the words of views, which lie inside their buffers and the planned windows.
        false => unsafe {
            device.create_shader_module_trusted(source, wgpu::ShaderRuntimeChecks::unchecked())
        },
    };
    let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&pipeline_layout),
        module: &module,
        entry_point: Some("main"),
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: is_custom,
            ..Default::default()
        },
        cache: None,
    });
    Pipeline { raw, layout }
}
