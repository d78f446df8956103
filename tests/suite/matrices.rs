//! The kernels that use cooperative matrices. `cargo xtask test` repeats these on a lavapipe that has
//! them, and says their side in `LANEFOLD_TEST_LAVAPIPE_MATRICES`.

use std::collections::BTreeSet;

use anyhow::Result;
use lanefold::GpuOptions;
use lanefold_conformance::{Outcome, cases};
use lanefold_kernels::Call;

use crate::support::{gpu, private};

/// Forces the first matrix variant of each case that `wanted` accepts, or all of them for a `routes` case.
fn matrix_variants_are_right(options: GpuOptions, wanted: fn(&str) -> bool) -> Result<()> {
    let device = private(options);
    let gpu = gpu(&device);
    if let Ok(side) = std::env::var("LANEFOLD_TEST_LAVAPIPE_MATRICES") {
        assert_eq!(gpu.caps().matrix_tile, Some(side.parse()?));
    }
    let (mut reached, mut failures) = (BTreeSet::new(), Vec::new());
    for case in cases()?.iter().filter(|case| wanted(case.name())) {
        let (inputs, outputs) = case.views(gpu)?;
        let mut variants = Call::on_views(case.op(), &inputs, &outputs).variants(gpu.caps())?;
        variants.retain(|it| it.rejection.is_none() && it.name.starts_with("matrix/"));
        variants.truncate(if case.name().contains("/routes-") { usize::MAX } else { 1 });
        for name in variants.iter().map(|variant| &variant.name) {
            let trial = case.prepare()?;
            let forced = trial
                .run_with(gpu, |op, inputs, outputs| gpu.run_variant(name, op, inputs, outputs));
            match pollster::block_on(forced) {
                Outcome::Passed(_) => _ = reached.insert(case.op().name()),
                outcome => failures.push(format!("{} as {name} {outcome}", case.name())),
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let expected: &[_] =
        if gpu.caps().matrix_tile.is_some() { &["attention", "matmul"] } else { &[] };
    assert_eq!(Vec::from_iter(reached), expected);
    Ok(())
}

#[test]
fn every_case_that_may_use_them_is_right() -> Result<()> {
    matrix_variants_are_right(GpuOptions::new(), |_| true)
}

/// Metal and AMD report a range of sizes, so a kernel may get other subgroups than it was planned for.
#[test]
fn they_are_right_whatever_the_subgroup_size() -> Result<()> {
    matrix_variants_are_right(GpuOptions::new().distrust_subgroup_size(), |name| {
        name.contains("/routes-")
    })
}
