use serde::Serialize;

/// Running counts of what a [`Gpu`](crate::Gpu) has done. Subtract two to see one stretch of work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Compiled kernels. Each miss is a compilation.
    pub pipelines: CacheStats,
    /// Bind groups.
    pub bind_groups: CacheStats,
    /// The buffer pool, whose entries are idle buffers. Each miss is an allocation by the driver.
    pub buffers: CacheStats,
    /// Bytes in the buffers that it has allocated, in use or idle. A budget bounds these.
    pub held_bytes: u64,
    /// Bytes in the pool's idle buffers.
    pub idle_bytes: u64,
    /// Kernel launches.
    pub dispatches: u64,
    /// Batches sent to the queue.
    pub submits: u64,
}

/// How well one cache is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CacheStats {
    /// Look-ups that found an entry.
    pub hits: u64,
    /// Look-ups that had to make one.
    pub misses: u64,
    /// Entries held now.
    pub entries: usize,
}

impl CacheStats {
    /// Counts one look-up, and passes its result on.
    pub(crate) fn count<T>(&mut self, found: Option<T>) -> Option<T> {
        *if found.is_some() { &mut self.hits } else { &mut self.misses } += 1;
        found
    }
}
