//! Tests that depend on the subgroup size. `cargo xtask test` repeats them on lavapipe at each size, and
//! says which in `LANEFOLD_TEST_LAVAPIPE_SUBGROUPS`.

use std::collections::BTreeSet;

use anyhow::Result;
use lanefold::{Device, GpuOptions};
use lanefold_conformance::{Entry, Outcome, cases};
use lanefold_kernels::{Call, Plan, Route, SubgroupSizes};

use crate::support::{assert_passes, gpu, private};

fn requested_subgroups() -> Option<String> {
    std::env::var("LANEFOLD_TEST_LAVAPIPE_SUBGROUPS").ok()
}

fn open(options: GpuOptions) -> Device {
    private(if requested_subgroups().is_some() { options.adapter("llvmpipe") } else { options })
}

fn uses_subgroups(plan: &Plan) -> Result<bool> {
    let sources = plan.launches().iter().map(|launch| launch.kernel().wgsl());
    Ok(sources.collect::<Result<String, _>>()?.contains("subgroup"))
}

#[test]
fn the_self_check_keeps_only_subgroups_that_work() {
    let device = open(GpuOptions::new());
    let (advertised, kept) =
        (gpu(&device).adapter().caps().subgroups, gpu(&device).caps().subgroups);
    match requested_subgroups().as_deref() {
        None => assert_eq!(kept, advertised),
        Some("broken") => assert_eq!((advertised.is_some(), kept), (true, None)),
        Some(size) => {
            assert_eq!(kept, SubgroupSizes::new(size.parse().unwrap(), size.parse().unwrap()))
        }
    }
}

#[test]
fn the_self_check_finds_fast_math_only_on_swiftshader() {
    let device = open(GpuOptions::new());
    let is_swiftshader = device.to_string().contains("SwiftShader");
    let expected = gpu(&device).adapter().caps().fast_math || is_swiftshader;
    assert_eq!(gpu(&device).caps().fast_math, expected, "on {device}");
}

#[test]
fn every_variant_is_right_and_every_route_is_reached() -> Result<()> {
    let device = open(GpuOptions::new());
    let gpu = gpu(&device);
    let mut reached = BTreeSet::new();
    for case in cases()?.iter().filter(|case| case.name().contains("/routes-")) {
        let (trial, (inputs, outputs)) = (case.prepare()?, case.views(gpu)?);
        let call = Call::on_views(case.op(), &inputs, &outputs);
        let variants = call.variants(gpu.caps())?;
        let valid = variants.iter().filter(|it| it.rejection.is_none()).map(|it| &it.name);
        for (rank, name) in valid.enumerate() {
            // The first run takes every variant, and a repeat only those that its size can change.
            let plan = call.plan_variant(gpu.caps(), name)?;
            if requested_subgroups().is_none() || rank == 0 || uses_subgroups(&plan)? {
                let forced = trial.run_with(gpu, |op, inputs, outputs| {
                    gpu.run_variant(name, op, inputs, outputs)
                });
                let outcome = pollster::block_on(forced);
                assert!(
                    matches!(outcome, Outcome::Passed(_)),
                    "{} as {name} {outcome}",
                    case.name()
                );
            }
            // A fused formula has no entry of its own.
            let family = Entry::named(case.op().name()).map_or("map", |it| it.family());
            let dtype = inputs[0].desc().dtype();
            for dtype in [dtype.name(), "any"] {
                reached.extend(name.split('/').map(|part| format!("{family} {dtype} {part}")));
            }
        }
    }

    let sizes = gpu.caps().subgroups;
    let routes = Route::ALL.iter().filter(|route| match route {
        Route::Subgroup => sizes.is_some_and(|sizes| sizes.min() == sizes.max()),
        Route::Butterfly | Route::SubgroupWorkgroup => sizes.is_some(),
        _ => true,
    });
    let assert_reached = |family: &str, dtype: &str, part: &str| {
        assert!(
            reached.contains(&format!("{family} {dtype} {part}")),
            "no {dtype} {family} variant has {part}"
        );
    };
    for route in routes {
        ["norm", "softmax", "reduce"]
            .iter()
            .for_each(|family| assert_reached(family, "any", route.name()));
        ["f32", "f16", "bf16"]
            .iter()
            .for_each(|dtype| assert_reached("engram", dtype, route.name()));
    }
    for part in ["held", "rewalked", "word1", "word2", "word4"] {
        ["f32", "f16", "bf16"].iter().for_each(|dtype| assert_reached("engram", dtype, part));
    }
    ["f16", "bf16"].iter().for_each(|dtype| assert_reached("engram", dtype, "word8"));
    ["parts2", "parts4", "squares8"].iter().for_each(|part| assert_reached("map", "f16", part));
    Ok(())
}

/// Metal, AMD and Intel report a range of sizes, which takes other code than a known size does.
#[test]
fn kernels_planned_for_an_unknown_subgroup_size_are_right() -> Result<()> {
    let (trusting, device) =
        (open(GpuOptions::new()), open(GpuOptions::new().distrust_subgroup_size()));
    let widened = gpu(&trusting).caps().subgroups.and(SubgroupSizes::new(4, 128));
    assert_eq!(gpu(&device).caps().subgroups, widened);
    for case in cases()?.iter().filter(|case| case.name().ends_with("/f16")) {
        let (inputs, outputs) = case.views(device.backend())?;
        let plan = Call::on_views(case.op(), &inputs, &outputs).plan(gpu(&device).caps())?;
        if ["subgroup", "butterfly"].iter().any(|route| plan.variant().contains(route)) {
            assert_passes(case, device.backend());
        }
    }
    Ok(())
}
