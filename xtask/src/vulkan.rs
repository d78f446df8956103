//! On Linux, a machine with no GPU driver gets Mesa's lavapipe, which runs Vulkan on the CPU.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use crate::system;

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

/// Makes sure of some Vulkan adapter, on Linux. Metal and DX12 come with their systems.
pub(crate) fn ensure_driver(sh: &Shell) -> Result<()> {
    ensure_adapter(sh, "Vulkan adapter", |_| true)
}

/// Makes sure of lavapipe, on Linux, even beside a GPU.
pub(crate) fn ensure_lavapipe(sh: &Shell) -> Result<()> {
    ensure_adapter(sh, "lavapipe adapter", |name| name.starts_with("llvmpipe"))
}

/// The manifest of a lavapipe that has cooperative matrices, which most systems' own is too old for.
pub(crate) fn lavapipe_with_matrices(sh: &Shell) -> Result<PathBuf> {
    let prefix = crate::conda::install(sh, "mesa-lavapipe", "26.2")?;
    let manifest = prefix.join(format!("share/vulkan/icd.d/lvp_icd.{ARCH}.json"));
    ensure!(manifest.is_file(), "lavapipe has no manifest at {}", manifest.display());
    Ok(manifest)
}

fn ensure_adapter(sh: &Shell, wanted: &str, will_do: fn(&str) -> bool) -> Result<()> {
    if !cfg!(target_os = "linux") {
        return Ok(());
    }
    if sh.var_os("XDG_RUNTIME_DIR").is_none() {
        // Mesa complains on every start without one.
        sh.set_var("XDG_RUNTIME_DIR", crate::work_dir(sh, "runtime")?);
    }
    let found = || device_names().unwrap_or_default().iter().any(|name| will_do(name));
    if found() {
        return Ok(());
    }
    if let Some(variable) = DRIVER_OVERRIDES.iter().find(|name| sh.var_os(name).is_some()) {
        anyhow::bail!("no {wanted} was found among the drivers that {variable} allows");
    }
    eprintln!("No {wanted} was found.");
    install_lavapipe(sh).context("lavapipe could not be installed")?;
    ensure!(found(), "there is still no {wanted} after installing lavapipe");
    Ok(())
}

fn install_lavapipe(sh: &Shell) -> Result<()> {
    let (manager, steps) =
        (INSTALLERS.iter().find(|(manager, _)| system::has_program(sh, manager)))
            .context("no known package manager is here; install Mesa's Vulkan drivers by hand")?;
    eprintln!("Installing Mesa's lavapipe and the Vulkan loader with {manager}.");
    system::manage(sh, manager, steps)
}

/// The variables that leave the loader only this driver. Loaders differ in which they read first.
pub(crate) fn only(manifest: &Path) -> [(&'static str, &Path); 2] {
    ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, manifest))
}

/// Asks the loader itself, which saves building wgpu first. `None` if there is no loader or driver.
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
}
