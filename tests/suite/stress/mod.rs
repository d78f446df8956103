//! The quick side of what `cargo xtask soak` does at length.

mod large;
mod memory;
mod parsers;
mod programs;

use std::collections::BTreeSet;

use anyhow::Result;
use lanefold::{GpuOptions, Profile};
use lanefold_conformance::{Entry, entries};

use crate::support::private;

#[test]
fn every_family_is_right_above_the_binding_limit() -> Result<()> {
    // These calls have the most scratch.
    let device = &private(GpuOptions::new().profile(Profile::Tiny).poison_memory());
    let mut families = BTreeSet::from(["random"]);
    large::random_is_right(device, 3 << 19)?;
    for call in large::CALLS {
        large::is_right(device, call, 3 << 19)?;
        families.insert(Entry::named(call.0)?.family());
    }
    large::whole_axes_are_right(device, 3 << 19)?;
    large::weights_are_right(device, 3 << 19)?;
    assert_eq!(families, entries().map(|entry| entry.family()).collect());
    Ok(())
}
