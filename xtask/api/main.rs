//! Compares the public API of the published crates with the listings under `api/`.
//!
//! Main never breaks a program, so a line of a listing may be added and never removed.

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

/// Markers that the compiler adds by itself, and that Lanefold does not promise.
const UNPROMISED: &[&str] =
    &["Freeze", "Unpin", "UnsafeUnpin", "UnwindSafe", "RefUnwindSafe", "StructuralPartialEq"];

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
        let current = items(&docs, &name.replace('-', "_"))?;
        faults.extend(compare(&Path::new("api").join(name).with_extension("txt"), &current, add)?);
    }
    ensure!(faults.is_empty(), "the public API has changed\n{}", faults.join("\n"));
    Ok(ExitCode::SUCCESS)
}

/// This runs rustdoc's lints too.
fn describe_crates() -> Result<()> {
    let status = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["doc", "--workspace", "--lib", "--no-deps"])
        .env("RUSTDOC", env::current_exe()?)
        .env("RUSTDOCFLAGS", "--deny warnings -Z unstable-options --output-format json")
        .env(AS_RUSTDOC, "1")
        .status()?;
    ensure!(status.success(), "rustdoc failed");
    Ok(())
}

fn items(docs: &Path, root: &str) -> Result<BTreeSet<String>> {
    let builder = public_api::Builder::from_rustdoc_json(docs.join(root).with_extension("json"));
    let api = builder.omit_blanket_impls(true).build();
    let api = api.context("the public-api crate cannot read what this version of rustdoc wrote")?;
    let is_trait_impl = |line: &str| line.starts_with("impl") && line.contains(" for ");
    let trait_impls: BTreeSet<_> =
        api.items().filter(|it| is_trait_impl(&it.to_string())).map(|it| it.id()).collect();
    let lines = api.items().filter_map(|item| {
        let line = shortened(&item.to_string(), root);
        let is_promise = if line.starts_with("impl") {
            let names = |marker: &&str| line.contains(&format!(" {marker} for "));
            is_trait_impl(&line) && !line.contains(" !") && !UNPROMISED.iter().any(names)
        } else {
            // The functions of an `impl Trait for Type` follow from that line.
            !line.contains(" fn ") || !item.parent_id().is_some_and(|it| trait_impls.contains(&it))
        };
        is_promise.then_some(line)
    });
    Ok(lines.collect())
}

/// Drops the crate's own name, and the private modules that rustdoc gives, so that those may move.
fn shortened(line: &str, root: &str) -> String {
    let in_a_path = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | ':');
    let shorten = |word: &str| {
        let Some((first, rest)) = word.split_once("::") else { return word.to_owned() };
        let last = rest.rsplit("::").next().unwrap_or(rest);
        match first {
            "core" | "alloc" | "std" => last.into(),
            _ if first == root && !word.contains("::sealed::") => rest.into(),
            _ if first.starts_with(char::is_lowercase) => format!("{first}::{last}"),
            _ => word.into(),
        }
    };
    line.split_inclusive(|letter| !in_a_path(letter)).map(shorten).collect()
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
