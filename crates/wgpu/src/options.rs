use std::num::NonZeroUsize;
#[cfg(not(target_family = "wasm"))]
use std::path::PathBuf;

use lanefold_core::Result;
use lanefold_kernels::{Caps, Profile, SubgroupSizes};

use crate::tuning::Tuning;
#[cfg(not(target_family = "wasm"))]
use crate::tuning::{TunedDevice, locate};
use crate::{Adapter, Gpu, adapter, self_check};

/// How to open a [`Gpu`].
#[derive(Clone, Debug)]
#[must_use]
pub struct GpuOptions {
    adapter: Option<String>,
    profile: Profile,
    distrust_subgroup_size: bool,
    pub(crate) max_pipelines: NonZeroUsize,
    pub(crate) memory_budget: u64,
    pub(crate) poison_memory: bool,
    #[cfg(not(target_family = "wasm"))]
    tuning_file: Option<PathBuf>,
}

impl GpuOptions {
    /// The best adapter, with all that it can do, and any variants that `lanefold tune` saved for it.
    pub fn new() -> Self {
        let max_pipelines = const { NonZeroUsize::new(1024).unwrap() };
        Self {
            adapter: None,
            profile: Profile::Native,
            distrust_subgroup_size: false,
            max_pipelines,
            memory_budget: u64::MAX,
            poison_memory: false,
            #[cfg(not(target_family = "wasm"))]
            tuning_file: None,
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
    #[doc(hidden)]
    pub fn distrust_subgroup_size(self) -> Self {
        Self { distrust_subgroup_size: true, ..self }
    }

    /// Bounds the pipeline cache, which drops the least recently used. The default is 1,024.
    pub fn max_pipelines(self, max_pipelines: NonZeroUsize) -> Self {
        Self { max_pipelines, ..self }
    }

    /// Bounds the bytes of tensors, scratch and idle buffers. The default is no bound but the device's.
    ///
    /// An allocation that would pass it first empties the pool, and then fails with
    /// [`Error::OutOfMemory`](lanefold_core::Error::OutOfMemory). Each is rounded up, by at most an eighth.
    /// Staging for reads and writes, and buffers that you wrap, are not counted.
    pub fn memory_budget(self, bytes: u64) -> Self {
        Self { memory_budget: bytes, ..self }
    }

    /// Fills each allocation with NaN, so that a kernel which reads what nothing wrote shows it. This is slow.
    pub fn poison_memory(self) -> Self {
        Self { poison_memory: true, ..self }
    }

    pub(crate) fn lower(&self, mut caps: Caps) -> Caps {
        if self.distrust_subgroup_size {
            caps.subgroups = caps.subgroups.and(SubgroupSizes::new(4, 128));
        }
        self.profile.lower(caps)
    }

    /// Opens the device and runs its self-check.
    pub async fn open(&self) -> Result<Gpu> {
        let gpu = self.connect(Profile::Native).await?;
        let is_retried = gpu.caps.browser && gpu.caps.subgroups.is_some();
        match self_check::run(gpu).await {
            // A browser may have subgroups and not all their builtins, and there a bad shader fails the device.
            Err(cause) if is_retried => {
                tracing::warn!("opening the GPU again, without subgroups: {cause}");
                self_check::run(self.connect(Profile::NoSubgroups).await?).await
            }
            checked => checked,
        }
    }

    /// `at_most` applies on top of the options' own profile.
    async fn connect(&self, at_most: Profile) -> Result<Gpu> {
        let adapter = adapter::choose(self.adapter.as_deref()).await?;
        let caps = at_most.lower(self.lower(adapter.caps()));
        Gpu::connect(adapter, caps, self).await
    }

    /// [`GpuOptions::open`], blocking this thread.
    #[cfg(not(target_family = "wasm"))]
    pub fn open_blocking(&self) -> Result<Gpu> {
        pollster::block_on(self.open())
    }
}

#[cfg(not(target_family = "wasm"))]
impl GpuOptions {
    /// Loads tuned variants from this file, in place of the one that `LANEFOLD_TUNING` names or the user's own.
    ///
    /// As in that variable, `off` means no file and `default` the user's own. A file that cannot be used
    /// is ignored, with a warning through `tracing`.
    pub fn tuning_file(self, path: impl Into<PathBuf>) -> Self {
        Self { tuning_file: Some(path.into()), ..self }
    }

    /// Loads no tuning file, so that the planner's own choices stand.
    pub fn untuned(self) -> Self {
        self.tuning_file("off")
    }

    /// The file that would be loaded, for `lanefold tune`.
    #[doc(hidden)]
    pub fn tuning_path(&self) -> Option<PathBuf> {
        locate(self.tuning_file.clone())
    }

    pub(crate) fn load_tuning(&self, adapter: &Adapter) -> Tuning {
        let device = TunedDevice::new(adapter, self.profile);
        self.tuning_path().map(|path| Tuning::load(&path, &device)).unwrap_or_default()
    }
}

#[cfg(target_family = "wasm")]
impl GpuOptions {
    pub(crate) fn load_tuning(&self, _: &Adapter) -> Tuning {
        Tuning::default()
    }
}

impl Default for GpuOptions {
    fn default() -> Self {
        Self::new()
    }
}
