use std::any::Any;
use std::fmt;
use std::sync::Arc;

use lanefold_cpu::Cpu;

use crate::{Backend, Readback, Result};

/// Where tensors live and ops run. Clones are cheap, and are the same device.
#[derive(Clone)]
pub struct Device(Arc<dyn Backend>);

impl Device {
    /// A device on any back end, such as a GPU opened with options, or one of your own.
    pub fn new(backend: impl Backend) -> Self {
        Self(Arc::new(backend))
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

    /// The back end.
    pub fn backend(&self) -> &dyn Backend {
        &*self.0
    }

    /// The back end, if it is a `B`.
    pub fn downcast<B: Backend>(&self) -> Option<&B> {
        (self.backend() as &dyn Any).downcast_ref()
    }

    /// Completes when all the work queued so far has.
    pub fn sync(&self) -> Readback<()> {
        self.0.sync()
    }

    /// Forgets an index that was out of range.
    ///
    /// A GPU finds one only after the op has returned, so it fails every read and sync until this is
    /// called. The output of that op is unspecified; other tensors are intact.
    pub fn clear_index_error(&self) -> Result<()> {
        self.0.clear_index_error()
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
