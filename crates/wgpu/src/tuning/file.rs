//! The tuning file's format, which `docs/tuning.md` describes.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use lanefold_core::{Error, Result};
use lanefold_kernels::Profile;
use serde::{Deserialize, Serialize};

use crate::Adapter;

const VERSION: u64 = 1;

/// Room for about 100,000 entries.
const MAX_BYTES: u64 = 16 << 20;

/// The tuned variants of any number of devices.
#[derive(Debug, Serialize, Deserialize)]
pub struct TuningFile {
    version: u64,
    devices: Vec<Section>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Section {
    #[serde(flatten)]
    device: TunedDevice,
    variants: BTreeMap<String, String>,
}

/// All that must match for an entry to apply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TunedDevice {
    adapter: String,
    api: String,
    driver: String,
    profile: String,
}

impl TunedDevice {
    /// This adapter with its present driver, under `profile`.
    pub fn new(adapter: &Adapter, profile: Profile) -> Self {
        let (api, driver) = (adapter.api().into(), adapter.driver());
        Self { adapter: adapter.name().into(), api, driver, profile: profile.name().into() }
    }
}

impl TuningFile {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let bytes = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            // Reading a pipe or a device might never end.
            Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
            Ok(found) if found.len() > MAX_BYTES => {
                Err(io::Error::other(format!("it is above the limit of {MAX_BYTES} bytes")))
            }
            _ => fs::read(path),
        };
        let bytes =
            bytes.map_err(|error| Error::file(path, format!("it cannot be read: {error}")))?;
        Self::parse(&bytes).map(Some).map_err(|problem| Error::file(path, problem))
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        // The version comes first, as it says what the rest should look like.
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes {
            return Err("it is UTF-16 text; save it as UTF-8".into());
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let damaged = |error| format!("it is damaged: {error}");
        match serde_json::from_slice::<Header>(bytes).map_err(damaged)?.version {
            VERSION => serde_json::from_slice(bytes).map_err(damaged),
            other => {
                Err(format!("it has version {other}, and this Lanefold reads version {VERSION}"))
            }
        }
    }

    /// One device's variants, by their keys. A device that is new to the file is added.
    pub fn variants(&mut self, device: &TunedDevice) -> &mut BTreeMap<String, String> {
        let index = self.devices.iter().position(|it| it.device == *device).unwrap_or_else(|| {
            self.devices.push(Section { device: device.clone(), variants: BTreeMap::new() });
            self.devices.len() - 1
        });
        &mut self.devices[index].variants
    }
}

impl Default for TuningFile {
    fn default() -> Self {
        Self { version: VERSION, devices: Vec::new() }
    }
}
