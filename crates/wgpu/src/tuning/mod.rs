//! The variants that `lanefold tune` found fastest. A browser has no files, and so none.

#[cfg(not(target_family = "wasm"))]
mod file;
#[cfg(not(target_family = "wasm"))]
mod location;

use std::collections::BTreeMap;

use lanefold_core::Result;
use lanefold_kernels::{Call, Caps, Plan, Variant};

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
            let listed = call.variants(caps).unwrap_or_default();
            match call.plan_variant(caps, nearest_split(variant, &listed).unwrap_or(variant)) {
                Ok(plan) => return Ok(plan),
                Err(error) => tracing::debug!("passing over the tuned variant {variant}: {error}"),
            }
        }
        call.plan(caps)
    }
}

/// The calls of one class are offered the same kernels, but each its own few ways to split the work.
fn nearest_split<'a>(tuned: &str, listed: &'a [Variant]) -> Option<&'a str> {
    fn parts(name: &str) -> Option<(&str, u32)> {
        let (kernel, splits) = name.rsplit_once("/split")?;
        Some((kernel, splits.parse().ok()?))
    }
    let (kernel, splits) = parts(tuned)?;
    let alike = listed.iter().filter_map(|Variant { name, .. }| {
        parts(name).filter(|it| it.0 == kernel).map(|it| (it.1.abs_diff(splits), name.as_str()))
    });
    alike.min().map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use lanefold_core::op::{Attention, Softmax};
    use lanefold_core::{DType, Desc};

    use super::*;

    #[test]
    fn an_entry_serves_the_calls_of_its_class_that_split_otherwise() -> Result<()> {
        let caps = Caps::preset("nvidia")?;
        let [timed, other] = [4096, 3000].map(|keys| {
            let [query, key] =
                [1, keys].map(|len| Desc::contiguous(DType::F16, &[1, len, 2, 16]).unwrap());
            Call::new(&Attention::new().into(), &[query, key, key], &[query])
        });
        let valid = timed.variants(&caps)?.into_iter().filter(|it| it.rejection.is_none());
        let tuned = valid.map(|it| it.name).nth(1).unwrap();
        let tuning = Tuning([(timed.tuning_key().unwrap(), tuned.clone())].into());
        assert_eq!(tuning.plan(&timed, &caps)?.variant(), tuned);
        assert_eq!(tuning.plan(&other, &caps)?.variant(), tuned.replace("split32", "split16"));
        Ok(())
    }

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
