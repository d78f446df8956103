//! The variants that `lanefold tune` found fastest. A browser has no files, and so none.

#[cfg(not(target_family = "wasm"))]
mod file;
#[cfg(not(target_family = "wasm"))]
mod location;

use std::collections::BTreeMap;

use lanefold_core::Result;
use lanefold_kernels::{Call, Caps, Plan};

#[cfg(not(target_family = "wasm"))]
pub use file::{TunedDevice, TuningFile};
#[cfg(not(target_family = "wasm"))]
pub(crate) use location::locate;

/// One device's variants, by [`Call::tuning_key`].
#[derive(Default)]
pub(crate) struct Tuning(BTreeMap<String, String>);

impl Tuning {
    /// Tuning is only about speed, so no fault in the file stops a device from opening.
    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn load(path: &std::path::Path, device: &TunedDevice) -> Self {
        match TuningFile::read(path) {
            Ok(Some(mut file)) => return Self(std::mem::take(file.variants(device))),
            Ok(None) if Some(path) == location::usual().as_deref() => {}
            Ok(None) => tracing::warn!("there is no tuning file at {}", path.display()),
            Err(error) => tracing::warn!("ignoring the tuning file {error}"),
        }
        Self::default()
    }

    /// Plans the call's tuned variant if it has one that can run it, and otherwise the planner's first.
    pub(crate) fn plan(&self, call: &Call, caps: &Caps) -> Result<Plan> {
        if !self.0.is_empty()
            && let Some(variant) = call.tuning_key().and_then(|key| self.0.get(&key))
        {
            match call.plan_variant(caps, variant) {
                Ok(plan) => return Ok(plan),
                Err(error) => tracing::debug!("passing over the tuned variant {variant}: {error}"),
            }
        }
        call.plan(caps)
    }
}

#[cfg(test)]
mod tests {
    use lanefold_core::op::Softmax;
    use lanefold_core::{DType, Desc};

    use super::*;

    #[test]
    fn only_a_valid_variant_under_the_calls_own_key_is_taken() -> Result<()> {
        let (caps, rows) = (Caps::preset("baseline")?, [Desc::contiguous(DType::F32, &[8, 512])?]);
        let call = Call::new(&Softmax::new(-1).into(), &rows, &rows);
        let (valid, invalid): (Vec<_>, Vec<_>) =
            call.variants(&caps)?.into_iter().partition(|it| it.rejection.is_none());
        let planned = |key: &str, variant: &str| {
            let tuning = Tuning([(key.into(), variant.into())].into());
            tuning.plan(&call, &caps).unwrap().variant().to_owned()
        };
        let key = call.tuning_key().unwrap();
        assert_eq!(planned(&key, &valid[1].name), valid[1].name);
        assert_eq!(planned("another key", &valid[1].name), valid[0].name);
        assert_eq!(planned(&key, &invalid[0].name), valid[0].name);
        assert_eq!(planned(&key, "unknown"), valid[0].name);
        Ok(())
    }
}
