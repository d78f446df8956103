use std::fmt;

use lanefold_core::{Error, Result};
use lanefold_kernels::Caps;
use serde::Serialize;

use crate::driver::Apis;

/// A GPU, or a driver's imitation of one, as one API offers it.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub(crate) raw: wgpu::Adapter,
    info: wgpu::AdapterInfo,
}

/// What is behind an adapter, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AdapterKind {
    /// A GPU with memory of its own.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A virtual GPU, or one that the API does not describe.
    Other,
    /// A driver that runs shaders on the CPU. Its speed says nothing about a GPU's.
    Software,
}

impl Adapter {
    pub(crate) fn new(raw: wgpu::Adapter) -> Self {
        Self { info: raw.get_info(), raw }
    }

    /// The name that the driver gives. Most browsers withhold it.
    pub fn name(&self) -> &str {
        if self.info.name.is_empty() { "an unnamed adapter" } else { &self.info.name }
    }

    /// `vulkan`, `metal`, `dx12`, `gl` or `webgpu`.
    pub fn api(&self) -> &'static str {
        self.info.backend.to_str()
    }

    /// The driver's name and version.
    pub fn driver(&self) -> String {
        format!("{} {}", self.info.driver, self.info.driver_info).trim().into()
    }

    /// What is behind the adapter.
    pub fn kind(&self) -> AdapterKind {
        match self.info.device_type {
            wgpu::DeviceType::DiscreteGpu => AdapterKind::Discrete,
            wgpu::DeviceType::IntegratedGpu => AdapterKind::Integrated,
            wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => AdapterKind::Other,
            wgpu::DeviceType::Cpu => AdapterKind::Software,
        }
    }

    /// What the adapter advertises, before any profile or self-check.
    pub fn caps(&self) -> Caps {
        crate::caps::advertised(&self.raw)
    }

    /// Vulkan comes before DX12, whose fallback compiler has no subgroups, and GL comes last.
    fn rank(&self) -> impl Ord + use<> {
        let api = self.info.backend;
        let software = self.kind() == AdapterKind::Software;
        (software, api == wgpu::Backend::Gl, self.kind(), api == wgpu::Backend::Dx12)
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.name(), self.api())
    }
}

/// Every adapter that can run compute shaders, best first. `WGPU_BACKEND` limits which APIs are tried.
pub async fn adapters() -> Vec<Adapter> {
    enumerate(&[Apis::Primary, Apis::Gl]).await
}

async fn enumerate(apis: &[Apis]) -> Vec<Adapter> {
    let mut found = Vec::new();
    for api in apis {
        found.extend(api.adapters().await);
    }
    let computes = |raw: &wgpu::Adapter| {
        raw.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    };
    let mut adapters: Vec<_> = found.into_iter().filter(computes).map(Adapter::new).collect();
    adapters.sort_by_key(Adapter::rank);
    adapters
}

/// The best adapter, or the best one that `wanted` describes.
pub(crate) async fn choose(wanted: Option<&str>) -> Result<Adapter> {
    if wanted.is_none() {
        // GL need not start, as it never wins against a GPU on another API.
        let best = enumerate(&[Apis::Primary]).await.into_iter().next();
        if let Some(best) = best.filter(|best| best.kind() != AdapterKind::Software) {
            return Ok(best);
        }
    }
    let all = adapters().await;
    if all.is_empty() {
        let advice = match cfg!(target_family = "wasm") {
            true => "this browser does not offer WebGPU to this page",
            false => "install a driver for your GPU, or Mesa's lavapipe to run on the CPU",
        };
        return Err(Error::Device(format!("no GPU adapter was found; {advice}")));
    }
    let wanted = wanted.unwrap_or_default();
    let lower = wanted.to_lowercase();
    let found = match wanted.parse::<usize>() {
        // A longer number is part of a name, such as 4090.
        Ok(index) if wanted.len() <= 2 => all.get(index),
        _ => (all.iter().find(|adapter| adapter.api() == lower))
            .or_else(|| all.iter().find(|adapter| adapter.name().to_lowercase().contains(&lower))),
    };
    found.cloned().ok_or_else(|| {
        let list: Vec<_> =
            all.iter().enumerate().map(|(i, adapter)| format!("{i}: {adapter}")).collect();
        Error::Device(format!(
            "no adapter matches `{wanted}`; the adapters are {}",
            list.join("; ")
        ))
    })
}
