use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use lanefold::{Device, GpuOptions, Profile, Result};

/// Which device a command uses.
#[derive(clap::Args)]
pub(crate) struct Target {
    /// `gpu` for the best adapter, `cpu` for the reference, or an adapter's index, API or part of its name
    #[arg(
        long,
        global = true,
        env = "LANEFOLD_DEVICE",
        default_value = "gpu",
        value_name = "gpu|cpu|NAME"
    )]
    device: String,

    /// Use less of the GPU than it offers
    #[arg(
        long,
        global = true,
        env = "LANEFOLD_PROFILE",
        default_value = "native",
        value_name = "NAME"
    )]
    #[arg(value_parser = profile_parser())]
    pub profile: Profile,

    /// The file of tuned variants, `default` for the user's own, or `off` [env: LANEFOLD_TUNING]
    #[arg(long, global = true, value_name = "FILE|default|off")]
    tuning: Option<PathBuf>,
}

fn profile_parser() -> impl TypedValueParser<Value = Profile> {
    let names = Profile::ALL.iter().map(|profile| PossibleValue::new(profile.name()));
    // An empty variable counts as unset.
    let names = names.chain([PossibleValue::new("").hide(true)]);
    PossibleValuesParser::new(names).map(|name| name.parse().unwrap_or_default())
}

impl Target {
    pub(crate) fn is_cpu(&self) -> bool {
        self.device.eq_ignore_ascii_case("cpu")
    }

    pub(crate) fn names_an_adapter(&self) -> bool {
        !self.is_cpu() && !self.device.eq_ignore_ascii_case("gpu")
    }

    pub(crate) fn options(&self) -> GpuOptions {
        let mut options = GpuOptions::new().profile(self.profile);
        if let Some(file) = &self.tuning {
            options = options.tuning_file(file);
        }
        if self.names_an_adapter() { options.adapter(&self.device) } else { options }
    }

    pub(crate) fn open(&self) -> Result<Device> {
        if self.is_cpu() {
            Ok(Device::cpu())
        } else {
            self.options().open_blocking().map(Device::new)
        }
    }
}
