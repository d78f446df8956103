use std::num::NonZeroUsize;

use lanefold_core::Result;
use lanefold_kernels::{Caps, Profile, SubgroupSizes};

use crate::{Gpu, adapter};

/// How to open a [`Gpu`].
#[derive(Clone, Debug)]
#[must_use]
pub struct GpuOptions {
    adapter: Option<String>,
    profile: Profile,
    distrust_subgroup_size: bool,
    pub(crate) max_pipelines: NonZeroUsize,
}

impl GpuOptions {
    /// The best adapter, with all that it can do.
    pub fn new() -> Self {
        let max_pipelines = const { NonZeroUsize::new(1024).unwrap() };
        Self {
            adapter: None,
            profile: Profile::Native,
            distrust_subgroup_size: false,
            max_pipelines,
        }
    }

    /// Picks an adapter by its index in [`adapters`](crate::adapters), its API, or part of its name.
    pub fn adapter(self, index_api_or_name: impl Into<String>) -> Self {
        Self { adapter: Some(index_api_or_name.into()), ..self }
    }

    /// Uses less of the adapter than it offers.
    pub fn profile(self, profile: Profile) -> Self {
        Self { profile, ..self }
    }

    /// Plans for any subgroup size from 4 to 128, whatever the driver reports.
    ///
    /// It is for a driver that misreports, and for testing the kernels that Metal and browsers get.
    pub fn distrust_subgroup_size(self) -> Self {
        Self { distrust_subgroup_size: true, ..self }
    }

    /// Bounds the pipeline cache, which drops the least recently used. The default is 1,024.
    pub fn max_pipelines(self, max_pipelines: NonZeroUsize) -> Self {
        Self { max_pipelines, ..self }
    }

    pub(crate) fn lower(&self, mut caps: Caps) -> Caps {
        if self.distrust_subgroup_size {
            caps.subgroups = caps.subgroups.and(SubgroupSizes::new(4, 128));
        }
        self.profile.lower(caps)
    }

    /// Opens the device and runs its self-check.
    pub async fn open(&self) -> Result<Gpu> {
        let gpu = Gpu::connect(adapter::choose(self.adapter.as_deref()).await?, self).await?;
        crate::self_check::run(gpu).await
    }

    /// [`GpuOptions::open`], blocking this thread.
    #[cfg(not(target_family = "wasm"))]
    pub fn open_blocking(&self) -> Result<Gpu> {
        pollster::block_on(self.open())
    }
}

impl Default for GpuOptions {
    fn default() -> Self {
        Self::new()
    }
}
