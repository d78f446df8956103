use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use lanefold::{Device, Gpu, GpuOptions, Profile, Result};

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

    pub(crate) fn open_gpu(&self) -> Result<Gpu> {
        let options = GpuOptions::new().profile(self.profile);
        if self.names_an_adapter() { options.adapter(&self.device) } else { options }
            .open_blocking()
    }

    pub(crate) fn open(&self) -> Result<Device> {
        if self.is_cpu() { Ok(Device::cpu()) } else { self.open_gpu().map(Device::new) }
    }
}
