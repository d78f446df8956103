//! The state that a process's devices share.
//!
//! NVIDIA's driver deadlocks when threads start and stop it at once, and listing GL adapters panics while
//! one is in use. So adapters are listed once and kept, and devices open and close one at a time.

use parking_lot::Mutex;

static LIFECYCLE: Mutex<()> = Mutex::new(());

/// Runs `change` while no other thread lists adapters, or opens or closes a device.
///
/// Native wgpu does the work of an async call before it returns the future, so that may be awaited outside.
pub(crate) fn exclusively<T>(change: impl FnOnce() -> T) -> T {
    let _alone = LIFECYCLE.lock();
    change()
}

/// GL has an instance of its own, as it is slow to start and seldom wanted.
#[derive(Clone, Copy)]
pub(crate) enum Apis {
    Primary,
    Gl,
}

impl Apis {
    #[cfg(not(target_family = "wasm"))]
    pub(crate) async fn adapters(self) -> Vec<wgpu::Adapter> {
        use std::sync::OnceLock;
        static FOUND: [OnceLock<Vec<wgpu::Adapter>>; 2] = [OnceLock::new(), OnceLock::new()];
        let list = || pollster::block_on(self.start().enumerate_adapters(wgpu::Backends::all()));
        FOUND[self as usize].get_or_init(|| exclusively(list)).clone()
    }

    /// A browser's adapter is used up by opening it, so each call asks anew.
    #[cfg(target_family = "wasm")]
    pub(crate) async fn adapters(self) -> Vec<wgpu::Adapter> {
        let Self::Primary = self else { return Vec::new() };
        // It offers only one, which on a laptop is by default the weaker.
        let power_preference = wgpu::PowerPreference::HighPerformance;
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        self.start().request_adapter(&options).await.into_iter().collect()
    }

    fn start(self) -> wgpu::Instance {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        // A debug build would otherwise load validation layers and turn shader optimisation off.
        descriptor.flags = wgpu::InstanceFlags::empty();
        let mut descriptor = descriptor.with_env();
        descriptor.backends &= match self {
            Self::Primary => wgpu::Backends::PRIMARY,
            Self::Gl => wgpu::Backends::GL,
        };
        wgpu::Instance::new(descriptor)
    }
}
