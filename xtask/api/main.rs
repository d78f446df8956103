//! Compares the public API of the published crates with the listings under `api/`.
//!
//! Main never breaks a program, so a line of a listing may be added and never removed.

mod items;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

const CRATES: &[&str] = &[
    "lanefold",
    "lanefold-conformance",
    "lanefold-core",
    "lanefold-cpu",
    "lanefold-kernels",
    "lanefold-models",
    "lanefold-wgpu",
];

/// Set while Cargo runs this program in place of rustdoc.
const AS_RUSTDOC: &str = "LANEFOLD_AS_RUSTDOC";

fn main() -> Result<ExitCode> {
    let args = Vec::from_iter(env::args_os().skip(1));
    if env::var_os(AS_RUSTDOC).is_some() {
        // JSON is unstable. Only rustdoc gets the variable that allows it, or Cargo would rebuild everything.
        let status = Command::new("rustdoc").args(args).env("RUSTC_BOOTSTRAP", "1").status()?;
        return Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let (docs, add) = match &args[..] {
        [docs] => (PathBuf::from(docs), false),
        [docs, flag] if flag == "--add" => (docs.into(), true),
        _ => bail!("usage: xtask-api TARGET/doc [--add]"),
    };
    describe_crates()?;
    let mut faults = Vec::new();
    for name in CRATES {
        let mut current = items::of(&docs, &name.replace('-', "_"))?;
        current.extend(features(name)?);
        faults.extend(compare(&Path::new("api").join(name).with_extension("txt"), &current, add)?);
    }
    ensure!(faults.is_empty(), "the public API has changed\n{}", faults.join("\n"));
    Ok(ExitCode::SUCCESS)
}

/// This runs rustdoc's lints too.
fn describe_crates() -> Result<()> {
    let status = cargo()
        .args(["doc", "--workspace", "--lib", "--no-deps"])
        .env("RUSTDOC", env::current_exe()?)
        .env("RUSTDOCFLAGS", "--deny warnings -Z unstable-options --output-format json")
        .env(AS_RUSTDOC, "1")
        .status()?;
    ensure!(status.success(), "rustdoc failed");
    Ok(())
}

fn features(package: &str) -> Result<Vec<String>> {
    let printed = cargo().args(["metadata", "--no-deps", "--format-version=1"]).output()?;
    let metadata: serde_json::Value = serde_json::from_slice(&printed.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let features =
        packages.find(|it| it["name"] == package).and_then(|it| it["features"].as_object());
    Ok(features
        .context("Cargo lists no features")?
        .keys()
        .map(|it| format!("feature {it}"))
        .collect())
}

fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
}

/// What is wrong with `listing`. With `add`, it takes in what is new.
fn compare(listing: &Path, current: &BTreeSet<String>, add: bool) -> Result<Vec<String>> {
    let text = fs::read_to_string(listing).with_context(|| listing.display().to_string())?;
    let listed: BTreeSet<_> = text.lines().map(String::from).collect();
    let removed =
        listed.difference(current).map(|line| format!("removed, which breaks programs: {line}"));
    let mut faults = Vec::from_iter(removed);
    if add {
        fs::write(
            listing,
            String::from_iter(listed.union(current).map(|line| format!("{line}\n"))),
        )?;
    } else {
        let new = current.difference(&listed);
        faults.extend(new.map(|line| format!("new, for `cargo xtask api --add` to list: {line}")));
    }
    Ok(faults)
}
