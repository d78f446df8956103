//! On Linux, a machine with no GPU driver gets Mesa's lavapipe, which runs Vulkan on the CPU.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

/// Each of these limits the drivers that the loader sees, so installing another would not help.
const DRIVER_OVERRIDES: &[&str] = &[
    "VK_DRIVER_FILES",
    "VK_ICD_FILENAMES",
    "VK_LOADER_DRIVERS_SELECT",
    "VK_LOADER_DRIVERS_DISABLE",
];

/// A package manager, and the commands that make it install lavapipe and the Vulkan loader.
const INSTALLERS: &[(&str, &[&str])] = &[
    ("apt-get", &["update", "install -y --no-install-recommends mesa-vulkan-drivers libvulkan1"]),
    ("dnf", &["install -y mesa-vulkan-drivers vulkan-loader"]),
    ("pacman", &["-S --needed --noconfirm vulkan-swrast vulkan-icd-loader"]),
    ("zypper", &["install -y libvulkan_lvp libvulkan1"]),
    ("apk", &["add mesa-vulkan-swrast vulkan-loader"]),
];

/// The names of the machine's Vulkan devices.
pub(crate) struct Drivers(Vec<String>);

impl Drivers {
    pub(crate) fn has_lavapipe(&self) -> bool {
        self.0.iter().any(|name| name.starts_with("llvmpipe"))
    }
}

pub(crate) fn ensure_driver(sh: &Shell) -> Result<Drivers> {
    // Metal and DX12 come with their systems.
    if !cfg!(target_os = "linux") {
        return Ok(Drivers(Vec::new()));
    }
    if sh.var_os("XDG_RUNTIME_DIR").is_none() {
        // Mesa complains on every start without one.
        sh.set_var("XDG_RUNTIME_DIR", crate::work_dir(sh, "runtime")?);
    }
    if let Some(names) = device_names() {
        return Ok(Drivers(names));
    }
    if let Some(variable) = DRIVER_OVERRIDES.iter().find(|name| sh.var_os(name).is_some()) {
        anyhow::bail!("no Vulkan adapter was found among the drivers that {variable} allows");
    }
    install_lavapipe(sh)
        .context("there is no Vulkan adapter, and lavapipe could not be installed")?;
    device_names()
        .map(Drivers)
        .context("there is still no Vulkan adapter after installing lavapipe")
}

fn install_lavapipe(sh: &Shell) -> Result<()> {
    let runs =
        |program: &str| cmd!(sh, "{program} --version").quiet().ignore_status().output().is_ok();
    let (manager, steps) = (INSTALLERS.iter().find(|(manager, _)| runs(manager)))
        .context("no known package manager is here; install Mesa's Vulkan drivers by hand")?;
    let is_root = cmd!(sh, "id -u").read()? == "0";
    ensure!(is_root || runs("sudo"), "as root, run `{manager} {}`", steps[steps.len() - 1]);

    eprintln!(
        "No Vulkan driver found. Installing Mesa's lavapipe and the Vulkan loader with {manager}."
    );
    for step in *steps {
        let command = if is_root { sh.cmd(manager) } else { sh.cmd("sudo").arg(manager) };
        command.args(step.split(' ')).env("DEBIAN_FRONTEND", "noninteractive").run()?;
    }
    Ok(())
}

/// Asks the loader itself, which saves building wgpu first. `None` if there is no device.
#[allow(unsafe_code)]
fn device_names() -> Option<Vec<String>> {
    // SAFETY: this loads the system's Vulkan loader, passes it only default or returned values, and
    // destroys the instance after its last use.
    let devices = unsafe {
        let entry = ash::Entry::load().ok()?;
        let instance = entry.create_instance(&Default::default(), None).ok()?;
        let devices = instance.enumerate_physical_devices().unwrap_or_default().into_iter();
        let devices: Vec<_> =
            devices.map(|device| instance.get_physical_device_properties(device)).collect();
        instance.destroy_instance(None);
        devices
    };
    let names = devices.iter().filter_map(|device| device.device_name_as_c_str().ok());
    Some(names.map(|name| name.to_string_lossy().into_owned()).collect())
        .filter(|_| !devices.is_empty())
}
