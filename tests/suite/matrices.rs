//! The kernels that use cooperative matrices. `cargo xtask test` repeats these on a lavapipe that has
//! them, and says their side in `LANEFOLD_TEST_LAVAPIPE_MATRICES`.

use std::collections::BTreeSet;

use anyhow::Result;
use lanefold::GpuOptions;
use lanefold_conformance::{Outcome, cases};
use lanefold_kernels::{Call, Variant};

use crate::support::{gpu, private};

/// Forces the matrix variants that `pick` leaves of each case, which it is given the name of.
fn matrix_variants_are_right(
    options: GpuOptions,
    ops: &[&str],
    pick: fn(&str, &mut Vec<Variant>),
) -> Result<()> {
    let device = private(options);
    let gpu = gpu(&device);
    if let Ok(side) = std::env::var("LANEFOLD_TEST_LAVAPIPE_MATRICES") {
        assert_eq!(gpu.caps().matrix_tile, Some(side.parse()?));
    }
    let (mut reached, mut failures) = (BTreeSet::new(), Vec::new());
    for case in cases()? {
        let (inputs, outputs) = case.views(gpu)?;
        let mut variants = Call::on_views(case.op(), &inputs, &outputs).variants(gpu.caps())?;
        variants.retain(|it| it.rejection.is_none() && it.name.starts_with("matrix/"));
        pick(case.name(), &mut variants);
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
    let expected = if gpu.caps().matrix_tile.is_some() { ops } else { &[] };
    assert_eq!(Vec::from_iter(reached), expected);
    Ok(())
}

/// Lavapipe takes many seconds to compile a large tile.
fn keep_the_smallest(variants: &mut Vec<Variant>) {
    let area = |variant: &Variant| {
        let tile = variant.name.split('/').nth(1).unwrap();
        tile.split('x').map(|side| side.parse::<u32>().unwrap()).product::<u32>()
    };
    variants.sort_by_key(area);
    variants.truncate(1);
}

/// A GPU meets every case with its matrices in `conformance`. Lavapipe has time only for a sample.
#[test]
fn a_sample_of_the_cases_is_right() -> Result<()> {
    let ops = ["attention", "conv", "conv_transpose", "expert_matmul", "matmul"];
    matrix_variants_are_right(GpuOptions::new(), &ops, |case, variants| {
        let drawn = case.bytes().map(usize::from).sum::<usize>().is_multiple_of(8);
        let drawn = drawn || case == "expert_matmul/prefill/f32";
        variants.retain(|_| drawn && !case.contains("/large"));
        keep_the_smallest(variants);
    })
}

#[test]
fn every_tile_is_right() -> Result<()> {
    matrix_variants_are_right(GpuOptions::new(), &["attention", "matmul"], |case, variants| {
        let routes = case.starts_with("matmul/routes-131") || case.starts_with("attention/routes-");
        variants.retain(|variant| routes && variant.name.ends_with("/split1"));
    })
}

/// Metal and AMD report a range of sizes, so a kernel may get other subgroups than it was planned for.
#[test]
fn they_are_right_whatever_the_subgroup_size() -> Result<()> {
    matrix_variants_are_right(
        GpuOptions::new().distrust_subgroup_size(),
        &["attention", "conv", "matmul"],
        |case, variants| {
            variants.retain(|_| case.contains("/routes-") && !case.starts_with("expert_"));
            keep_the_smallest(variants);
        },
    )
}
