//! A line for each thing that a crate promises, from rustdoc's JSON.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

/// Markers that the compiler adds by itself, and that Lanefold does not promise.
const UNPROMISED: &[&str] =
    &["Freeze", "Unpin", "UnsafeUnpin", "UnwindSafe", "RefUnwindSafe", "StructuralPartialEq"];

/// Traits that only keep other crates from implementing a public one. Their names are no promise.
const SEALS: &str = "::sealed::";

/// A module whose traits appear in signatures, and cannot be named.
const PRIVATE_BOUNDS: &str = "::threads::";

pub(crate) fn of(docs: &Path, root: &str) -> Result<BTreeSet<String>> {
    let json = docs.join(root).with_extension("json");
    let builder = public_api::Builder::from_rustdoc_json(&json);
    let api = builder.omit_blanket_impls(true).build();
    let api = api.context("the public-api crate cannot read what this version of rustdoc wrote")?;
    let is_trait_impl = |line: &str| line.starts_with("impl") && line.contains(" for ");
    let trait_impls: BTreeSet<_> =
        api.items().filter(|it| is_trait_impl(&it.to_string())).map(|it| it.id()).collect();
    let lines = api.items().filter_map(|item| {
        let line = shortened(&item.to_string(), root);
        let is_promise = if line.starts_with("impl") {
            let names = |marker: &&str| line.contains(&format!(" {marker} for "));
            is_trait_impl(&line)
                && !line.contains(" !")
                && !names(&"Sealed")
                && !UNPROMISED.iter().any(names)
        } else {
            // The functions of an `impl Trait for Type` follow from that line.
            !line.contains(" fn ") || !item.parent_id().is_some_and(|it| trait_impls.contains(&it))
        };
        is_promise.then_some(line)
    });
    // Unlike rustdoc's index, this leaves out what is `pub` in a private module.
    let nameable = api.items().map(|it| it.id().0.to_string());
    let closed = closed_sets(&serde_json::from_slice(&fs::read(json)?)?, nameable);
    Ok(lines.chain(closed).collect())
}

/// What breaks programs by growing, each as one line, so that an addition shows as a removal.
fn closed_sets(docs: &Value, ids: impl Iterator<Item = String>) -> Vec<String> {
    let members = |ids: &Value| {
        let ids = ids.as_array().into_iter().flatten();
        Vec::from_iter(ids.map(|id| &docs["index"][id.to_string()]))
    };
    let name = |item: &Value| item["name"].as_str().unwrap_or_default().to_owned();
    let line = |item: &Value| {
        let is_open = item["attrs"].as_array()?.iter().any(|it| it == "non_exhaustive");
        let (claim, members) = match item["inner"].as_object()?.iter().next()? {
            (kind, inner) if kind == "enum" && !is_open => {
                ("has only", members(&inner["variants"]))
            }
            (kind, inner) if kind == "trait" => {
                let mut required = members(&inner["items"]);
                required.retain(|it| it["inner"]["function"]["has_body"] == false);
                ("requires only", required)
            }
            _ => return None,
        };
        let names = Vec::from_iter(BTreeSet::from_iter(members.into_iter().map(name)));
        (!names.is_empty()).then(|| format!("{} {claim} {}", name(item), names.join(", ")))
    };
    ids.filter_map(|id| line(&docs["index"][id])).collect()
}

/// Drops the crate's own name, and the private modules that rustdoc gives, so that those may move.
fn shortened(line: &str, root: &str) -> String {
    let in_a_path = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | ':');
    let shorten = |word: &str| {
        let Some((first, rest)) = word.split_once("::") else { return word.to_owned() };
        let last = rest.rsplit("::").next().unwrap_or(rest);
        match first {
            "core" | "alloc" | "std" => last.into(),
            _ if word.contains(SEALS) => format!("Sealed{}", word.trim_start_matches(in_a_path)),
            _ if first == root && !word.contains(PRIVATE_BOUNDS) => rest.into(),
            _ if first.starts_with(char::is_lowercase) => format!("{first}::{last}"),
            _ => word.into(),
        }
    };
    line.split_inclusive(|letter| !in_a_path(letter)).map(shorten).collect()
}
