use std::any::Any;
use std::fmt;
use std::sync::Arc;

use lanefold_cpu::Cpu;

use crate::record::Recorder;
use crate::{Backend, Readback, Recording, Result};

/// Where tensors live and ops run. Clones are cheap, and are the same device.
#[derive(Clone)]
pub struct Device {
    backend: Arc<dyn Backend>,
    /// Set in the handle of a recording.
    recorder: Option<Arc<Recorder>>,
}

impl Device {
    /// A device on any back end, such as a GPU opened with options, or one of your own.
    pub fn new(backend: impl Backend) -> Self {
        Self { backend: Arc::new(backend), recorder: None }
    }

    /// The reference back end, which is exact and slow. Every call gives the same device.
    pub fn cpu() -> Self {
        static CPU: std::sync::LazyLock<Device> =
            std::sync::LazyLock::new(|| Device::new(Cpu::new()));
        CPU.clone()
    }

    /// Opens the best GPU. Each call makes a device of its own, so clone one to share it.
    ///
    /// To choose the adapter or profile, or to open without blocking, use [`GpuOptions`](crate::GpuOptions).
    #[cfg(all(feature = "gpu", not(target_family = "wasm")))]
    pub fn gpu() -> Result<Self> {
        crate::GpuOptions::new().open_blocking().map(Self::new)
    }

    /// Opens what `LANEFOLD_DEVICE` and `LANEFOLD_PROFILE` say, or else the best GPU.
    ///
    /// The device is `gpu`, `cpu`, or an [adapter](crate::GpuOptions::adapter). Nothing else here reads them.
    #[cfg(all(feature = "gpu", not(target_family = "wasm")))]
    pub fn from_env() -> Result<Self> {
        let setting = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let mut options = crate::GpuOptions::new();
        if let Some(profile) = setting("LANEFOLD_PROFILE") {
            options = options.profile(profile.parse()?);
        }
        match setting("LANEFOLD_DEVICE").filter(|name| !name.eq_ignore_ascii_case("gpu")) {
            Some(name) if name.eq_ignore_ascii_case("cpu") => return Ok(Self::cpu()),
            Some(adapter) => options = options.adapter(adapter),
            None => {}
        }
        options.open_blocking().map(Self::new)
    }

    /// The back end. That of a [`Recording`]'s handle records what it is asked to run.
    pub fn backend(&self) -> &dyn Backend {
        self.recorder().map_or(&*self.backend, |recorder| &**recorder)
    }

    /// The back end, if it is a `B`.
    pub fn downcast<B: Backend>(&self) -> Option<&B> {
        (&*self.backend as &dyn Any).downcast_ref()
    }

    /// Starts to record ops, for a program that replays them. This handle goes on running its ops at once.
    pub fn record(&self) -> Recording {
        let recorder = Arc::new(Recorder::new(Arc::clone(&self.backend)));
        Recording::new(Self { recorder: Some(Arc::clone(&recorder)), ..self.clone() }, recorder)
    }

    /// What takes this handle's ops, until its recording ends.
    pub(crate) fn recorder(&self) -> Option<&Arc<Recorder>> {
        self.recorder.as_ref().filter(|recorder| recorder.is_open())
    }

    /// Completes when all the work queued so far has.
    pub fn sync(&self) -> Readback<()> {
        self.backend().sync()
    }

    /// Forgets an index that was out of range.
    ///
    /// A GPU finds one only after the op has returned, so it fails every read and sync until this is
    /// called. The output of that op is unspecified; other tensors are intact.
    pub fn clear_index_error(&self) -> Result<()> {
        self.backend.clear_index_error()
    }
}

impl<B: Backend> From<B> for Device {
    fn from(backend: B) -> Self {
        Self::new(backend)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.backend, &other.backend)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.backend.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
