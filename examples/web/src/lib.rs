//! What the page calls. Each error reaches it as an exception.

#![cfg(target_family = "wasm")]

mod embed;
mod gate;
mod suite;

use lanefold::{Device, Gpu, GpuOptions};
use lanefold_wgpu::AdapterKind;
use wasm_bindgen::prelude::*;

type Result<T> = std::result::Result<T, JsError>;

/// The visitor's GPU.
#[wasm_bindgen]
pub struct Session {
    device: Device,
}

#[wasm_bindgen]
impl Session {
    /// Opens it. A browser cannot block, so `Device::gpu` is not there.
    pub async fn open() -> Result<Session> {
        console_error_panic_hook::set_once();
        Ok(Self { device: Device::new(GpuOptions::new().open().await?) })
    }

    /// Its name, whether it is software, and its caps, as JSON.
    pub fn describe(&self) -> Result<String> {
        let gpu = gpu(&self.device)?;
        let software = gpu.adapter().kind() == AdapterKind::Software;
        let device = self.device.to_string();
        Ok(serde_json::json!({ "device": device, "software": software, "caps": gpu.caps() })
            .to_string())
    }
}

fn gpu(device: &Device) -> Result<&Gpu> {
    device.downcast().ok_or_else(|| JsError::new("the device is not a GPU"))
}
