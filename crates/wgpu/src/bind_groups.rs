use std::num::{NonZeroU64, NonZeroUsize};

use lanefold_kernels::{MAX_PARAM_BYTES, Window};
use lru::LruCache;
use rustc_hash::FxBuildHasher;

use crate::CacheStats;
use crate::memory::Block;

const CAPACITY: NonZeroUsize = NonZeroUsize::new(8192).unwrap();

/// A window of a plan, resolved to a block.
pub(crate) type Bound<'a> = (&'a Block, &'a Window);

/// wgpu merges equal layouts, so a group serves every pipeline that binds the same things the same way.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    /// A block's id, where its binding starts, and whether it is writable.
    storage: Vec<(u64, u64, bool)>,
    uniform: bool,
}

pub(crate) struct BindGroups {
    cache: LruCache<Key, wgpu::BindGroup, FxBuildHasher>,
    stats: CacheStats,
}

impl BindGroups {
    pub(crate) fn new() -> Self {
        Self { cache: LruCache::with_hasher(CAPACITY, FxBuildHasher), stats: CacheStats::default() }
    }

    pub(crate) fn get(
        &mut self,
        device: &wgpu::Device,
        layout: &wgpu::BindGroupLayout,
        bound: &[Bound<'_>],
        max_binding: u64,
        param_ring: Option<&wgpu::Buffer>,
    ) -> wgpu::BindGroup {
        let storage = bound.iter().map(|(block, window)| (block.id, window.start, window.writable));
        let key = Key { storage: storage.collect(), uniform: param_ring.is_some() };
        if let Some(group) = self.stats.count(self.cache.get(&key)) {
            return group.clone();
        }
        let group = create(device, layout, bound, max_binding, param_ring);
        self.cache.put(key, group.clone());
        group
    }

    /// Drops the groups that would keep a freed block's memory alive.
    pub(crate) fn forget(&mut self, block: u64) {
        self.cache.retain(|key, _| key.storage.iter().all(|&(id, ..)| id != block));
    }

    pub(crate) fn stats(&self) -> CacheStats {
        CacheStats { entries: self.cache.len(), ..self.stats }
    }
}

/// Binds as much of each block as the device allows, so that other views of it find the same group.
pub(crate) fn create(
    device: &wgpu::Device,
    layout: &wgpu::BindGroupLayout,
    bound: &[Bound<'_>],
    max_binding: u64,
    params: Option<&wgpu::Buffer>,
) -> wgpu::BindGroup {
    let storage = bound.iter().map(|(block, window)| {
        (&block.raw, window.start, max_binding.min(block.size - window.start))
    });
    let ranges = storage.chain(params.map(|params| (params, 0, MAX_PARAM_BYTES as u64)));
    let entry = |((buffer, offset, size), binding)| {
        let range = wgpu::BufferBinding { buffer, offset, size: NonZeroU64::new(size) };
        wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(range) }
    };
    let entries = &ranges.zip(0..).map(entry).collect::<Vec<_>>();
    device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries })
}
