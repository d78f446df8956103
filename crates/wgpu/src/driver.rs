//! The state that a process's devices share.
//!
//! NVIDIA's driver deadlocks when threads start and stop it at once. So instances are made once and kept,
//! and adapters are listed and devices opened and closed by one thread at a time.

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
    pub(crate) async fn adapters(self) -> Vec<wgpu::Adapter> {
        exclusively(|| self.instance().enumerate_adapters(wgpu::Backends::all())).await
    }

    #[cfg(not(target_family = "wasm"))]
    fn instance(self) -> wgpu::Instance {
        use std::sync::OnceLock;
        static INSTANCES: [OnceLock<wgpu::Instance>; 2] = [OnceLock::new(), OnceLock::new()];
        INSTANCES[self as usize].get_or_init(|| self.start()).clone()
    }

    #[cfg(target_family = "wasm")]
    fn instance(self) -> wgpu::Instance {
        self.start()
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
