//! The conformance suite on every API that runs without a GPU, and compilers for those that do not.

mod browser;
mod compiled;
mod native;
mod wine;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use lanefold_conformance::{Case, cases, quick_cases};
use xshell::{Cmd, Shell};

use crate::reports::{self, Report};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The rigs to run [default: all]
    rigs: Vec<Rig>,
    /// Take a small sample of the cases, of every family of ops
    #[arg(long)]
    quick: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Rig {
    /// Vulkan on lavapipe, with subgroups of 4 and the validation layer
    Lavapipe4,
    /// The same with subgroups of 8
    Lavapipe8,
    /// The same with subgroups of 16
    Lavapipe16,
    /// Vulkan on SwiftShader
    Swiftshader,
    /// OpenGL on llvmpipe
    Gl,
    /// The page under examples/web, in headless Chromium
    Browser,
    /// DX12 under Wine, with FXC
    Dx12,
    /// DXC, compiling the HLSL of each specialisation
    Dxc,
    /// `cargo check` for Windows
    Windows,
    /// `cargo check` for macOS, and the MSL of each specialisation
    Macos,
}

/// One run of one rig.
struct Run<'a> {
    sh: &'a Shell,
    quick: bool,
    /// For its report, and whatever else it leaves.
    folder: PathBuf,
}

pub(crate) fn main(sh: &Shell, args: &Args) -> Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "the rigs are for Linux; here, run `cargo run --release -- check`"
    );
    crate::vulkan::ensure_lavapipe(sh)?;
    let rigs = if args.rigs.is_empty() { Rig::value_variants() } else { &args.rigs };
    let mut rows = Vec::new();
    for rig in rigs {
        let name = rig.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default();
        let folder = crate::work_dir(sh, "portability")?.join(&name);
        sh.remove_path(&folder)?;
        let (run, started) =
            (Run { sh, quick: args.quick, folder: sh.create_dir(folder)? }, Instant::now());
        eprintln!("\nOn the rig {name}");
        let verdict = match rig {
            Rig::Lavapipe4 => native::lavapipe(&run, 4),
            Rig::Lavapipe8 => native::lavapipe(&run, 8),
            Rig::Lavapipe16 => native::lavapipe(&run, 16),
            Rig::Swiftshader => native::swiftshader(&run),
            Rig::Gl => native::gl(&run),
            Rig::Browser => browser::chromium(&run),
            Rig::Dx12 => wine::dx12(&run),
            Rig::Dxc => wine::dxc(&run),
            Rig::Windows => compiled::windows(&run),
            Rig::Macos => compiled::macos(&run),
        };
        eprintln!("{name} took {} s", started.elapsed().as_secs());
        rows.push((name, verdict));
    }
    reports::conclude(rows)
}

impl Run<'_> {
    fn cases(&self) -> Result<Vec<Case>> {
        Ok(if self.quick { quick_cases()? } else { cases()? })
    }

    /// Adds `check` to a command that starts `lanefold`, and runs it.
    fn check(&self, lanefold: Cmd<'_>, device: &str) -> Result<Report> {
        let check = lanefold.args(["check", "--json", "--profile", "native", "--device", device]);
        let check = check.args(self.quick.then_some("--quick"));
        eprintln!("$ {check}");
        // A failure may be an expected one, so the report decides and not the status.
        let printed = check.ignore_status().read()?;
        // Vulkan's validation layer adds a line of its own.
        self.sh.write_file(self.report_file(), printed.trim_end_matches(|it| it != '}'))?;
        Report::read(&self.report_file())
    }

    fn report_file(&self) -> PathBuf {
        self.folder.join("report.json")
    }
}
