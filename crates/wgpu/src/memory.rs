//! Buffers come from a pool of size classes. A reused buffer keeps its identity, so its bind groups do too.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lanefold_core::{Error, Result};
use lanefold_kernels::BUFFER_PADDING;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::CacheStats;
use crate::bind_groups::BindGroups;
use crate::budget::Budget;
use crate::context::Context;

const MIN_BLOCK: u64 = 256;

/// Size classes between powers of two: at most an eighth of a block is waste.
const CLASSES_PER_DOUBLING: u64 = 8;

const MAX_IDLE_BLOCKS: usize = 1024;

/// A wgpu buffer, in use or idle.
pub(crate) struct Block {
    pub id: u64,
    pub raw: wgpu::Buffer,
    pub size: u64,
    /// An application's own is not counted against the budget.
    is_ours: bool,
    /// The last batch of the stream to use it, under this owner or an earlier one.
    pub last_batch: AtomicU64,
}

impl Block {
    /// Fails if it is an application's buffer, and lacks a usage.
    pub(crate) fn allowing(&self, usage: wgpu::BufferUsages) -> Result<&Self> {
        let lacking = || Error::Invalid(format!("the wrapped buffer was not made with {usage:?}"));
        self.raw.usage().contains(usage).then_some(self).ok_or_else(lacking)
    }
}

/// The payload of a [`Buffer`](lanefold_core::Buffer): a block that goes back to its pool when dropped.
///
/// Queued work may still be using it then. That is safe, as the next owner's calls take effect later.
pub(crate) struct Lease {
    pub block: Arc<Block>,
    memory: Arc<Memory>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.memory.take_back(Arc::clone(&self.block));
    }
}

pub(crate) struct Memory {
    pub max_block: u64,
    pub budget: Budget,
    max_idle_bytes: u64,
    next_id: AtomicU64,
    pool: Mutex<Pool>,
    pub bind_groups: Mutex<BindGroups>,
    context: Context,
}

#[derive(Default)]
struct Pool {
    /// Longest idle first.
    idle: VecDeque<Arc<Block>>,
    idle_bytes: u64,
    /// Those in use that an application holds too, and that so never become idle.
    shared: FxHashSet<wgpu::Buffer>,
    stats: CacheStats,
}

impl Memory {
    pub(crate) fn new(
        context: Context,
        buffer_limit: u64,
        max_idle_bytes: u64,
        budget: u64,
    ) -> Self {
        Self {
            budget: Budget::new(budget),
            context,
            max_block: buffer_limit / BUFFER_PADDING * BUFFER_PADDING,
            max_idle_bytes,
            next_id: AtomicU64::new(0),
            pool: Mutex::default(),
            bind_groups: Mutex::new(BindGroups::new()),
        }
    }

    pub(crate) fn lease(self: &Arc<Self>, bytes: u64) -> Result<Lease> {
        if bytes > self.max_block {
            let limit = self.max_block;
            let problem = format!("{bytes} bytes is above this device's buffer limit of {limit}");
            return Err(Error::Invalid(problem));
        }
        let size = size_class(bytes).min(self.max_block);
        let block = self.reuse(size).map_or_else(|| self.create(size), Ok)?;
        Ok(Lease { block, memory: Arc::clone(self) })
    }

    fn reuse(&self, size: u64) -> Option<Arc<Block>> {
        let pool = &mut *self.pool.lock();
        let found = pool.idle.iter().rposition(|block| block.size == size);
        let block = pool.idle.remove(pool.stats.count(found)?)?;
        pool.idle_bytes -= size;
        Some(block)
    }

    fn create(&self, size: u64) -> Result<Arc<Block>> {
        use wgpu::BufferUsages as Usage;
        let usage = Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST;
        let raw = self.budget.spend(size, || create_buffer(&self.context, size, usage))?;
        Ok(self.block_of(raw, true))
    }

    fn block_of(&self, raw: wgpu::Buffer, is_ours: bool) -> Arc<Block> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        Arc::new(Block { id, size: raw.size(), raw, is_ours, last_batch: AtomicU64::new(0) })
    }

    /// A lease on an application's buffer.
    pub(crate) fn borrow(self: &Arc<Self>, raw: &wgpu::Buffer) -> Result<Lease> {
        if !self.pool.lock().shared.insert(raw.clone()) {
            return Err(Error::Invalid(
                "the buffer is wrapped already, or is an export that is in use".into(),
            ));
        }
        Ok(Lease { block: self.block_of(raw.clone(), false), memory: Arc::clone(self) })
    }

    pub(crate) fn lend(&self, block: &Block) {
        self.pool.lock().shared.insert(block.raw.clone());
    }

    fn take_back(&self, block: Arc<Block>) {
        let mut pool = self.pool.lock();
        if pool.shared.remove(&block.raw) {
            return self.forget(&block);
        }
        // One that large would push every other block out of the pool, and then follow them.
        if block.size > self.max_idle_bytes {
            return self.free(&block);
        }
        pool.idle_bytes += block.size;
        pool.idle.push_back(block);
        self.trim(&mut pool, self.max_idle_bytes);
    }

    pub(crate) fn free_idle(&self) {
        self.trim(&mut self.pool.lock(), 0);
    }

    fn trim(&self, pool: &mut Pool, max_bytes: u64) {
        while (pool.idle_bytes > max_bytes || pool.idle.len() > MAX_IDLE_BLOCKS)
            && let Some(block) = pool.idle.pop_front()
        {
            pool.idle_bytes -= block.size;
            self.free(&block);
        }
    }

    fn free(&self, block: &Block) {
        self.forget(block);
        self.context.retire(&block.raw);
    }

    fn forget(&self, block: &Block) {
        self.bind_groups.lock().forget(block.id);
        if block.is_ours {
            self.budget.release(block.size);
        }
    }

    /// The pool's counts, and its idle bytes.
    pub(crate) fn stats(&self) -> (CacheStats, u64) {
        let pool = self.pool.lock();
        (CacheStats { entries: pool.idle.len(), ..pool.stats }, pool.idle_bytes)
    }
}

pub(crate) fn create_buffer(
    context: &Context,
    size: u64,
    usage: wgpu::BufferUsages,
) -> Result<wgpu::Buffer> {
    let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
    context.attempt(|device| device.create_buffer(&descriptor)).map_err(|error| match error {
        wgpu::Error::OutOfMemory { .. } => Error::out_of_memory(size),
        error => Error::Device(format!("cannot allocate {size} bytes: {error}")),
    })
}

fn size_class(bytes: u64) -> u64 {
    let bytes = bytes.max(MIN_BLOCK);
    bytes.next_multiple_of((1 << bytes.ilog2()) / CLASSES_PER_DOUBLING)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_classes_are_padded_and_waste_little() {
        for bytes in (0..5000).chain([(1 << 30) - 1, 1 << 30, (1 << 30) + 1]) {
            let class = size_class(bytes);
            assert!(
                class >= bytes && class <= MIN_BLOCK.max(bytes + bytes / 8),
                "{bytes} -> {class}"
            );
            assert_eq!(class % BUFFER_PADDING, 0);
            assert_eq!(size_class(class), class);
        }
    }
}
