use std::collections::HashSet;

use anyhow::{Context, Result};
use lanefold_conformance::Case;
use lanefold_core::op::Custom;
use lanefold_core::{DType, Desc};
use lanefold_cpu::Cpu;
use lanefold_kernels::runtime::{Probe, plan_copy, plan_patch};
use lanefold_kernels::{Call, Caps, Kernel, Plan, Profile};
use rayon::prelude::*;

const CUSTOM: &str = r#"
{{ sum("count", "f32") }}
fn run(seat: Seat) {
    let row = locate(seat.row);
    let lanes = count(1.0, seat);
    {% call each_word() %}
        store_output(row, word, {% call(e) word_of() %}load_input(row, word)[{{ e }}] * lanes{% endcall %});
    {% endcall %}
}
"#;

/// Visits each kernel that any of the named devices reaches once, on every core, and counts them.
pub(crate) fn each_distinct(
    cases: &[Case],
    devices: &[(&str, Caps)],
    visit: impl Fn(&str, &Kernel, &Caps) -> Result<()> + Sync,
) -> Result<usize> {
    let by_device: Vec<_> =
        devices.par_iter().map(|(_, caps)| reached(cases, caps)).collect::<Result<_>>()?;
    let (mut seen, mut distinct) = (HashSet::new(), Vec::new());
    for ((device, caps), kernels) in devices.iter().zip(&by_device) {
        let new = kernels.iter().filter(|(_, kernel)| seen.insert(kernel));
        distinct.extend(new.map(|(name, kernel)| (format!("{device}.{name}"), kernel, caps)));
    }
    (distinct.par_iter())
        .try_for_each(|(name, kernel, caps)| visit(name, kernel, caps).context(name.clone()))?;
    Ok(distinct.len())
}

/// Each distinct kernel that `cases` reach on a device, with a name fit for a file.
///
/// That is every case under every profile that keeps the device's features, every variant of the `routes`
/// cases, a custom kernel, and the runtime's own.
pub(crate) fn reached(cases: &[Case], caps: &Caps) -> Result<Vec<(String, Kernel)>> {
    let (mut seen, mut found) = (HashSet::new(), Vec::new());
    let mut add = |origin: &str, plan: &Plan| {
        let kernels = plan.launches().iter().map(|launch| launch.kernel());
        for kernel in kernels.filter(|&kernel| seen.insert(kernel.clone())) {
            let name = format!("{:04}/{origin}/{}", found.len(), plan.variant());
            found.push((name.trim_end_matches('/').replace('/', "."), kernel.clone()));
        }
    };

    let cpu = Cpu::new();
    for case in cases {
        let (inputs, outputs) = case.views(&cpu)?;
        let call = Call::on_views(case.op(), &inputs, &outputs);
        for profile in [Profile::Native, Profile::Tiny] {
            add(case.name(), &call.plan(&profile.lower(caps.clone()))?);
        }
        if case.name().contains("/routes-") {
            for variant in call.variants(caps)?.iter().filter(|variant| variant.rejection.is_none())
            {
                add(case.name(), &call.plan_variant(caps, &variant.name)?);
            }
        }
    }
    let row = [Desc::contiguous(DType::F16, &[3, 1000])?];
    add("custom", &Call::new(&Custom::new("custom", CUSTOM).into(), &row, &row).plan(caps)?);
    add("copy", &plan_copy(caps, 16)?);
    add("patch", &plan_patch(caps, 1, &[0])?);
    let floats =
        [Probe::pack(caps, DType::F16)?, Probe::pack(caps, DType::BF16)?, Probe::non_finite(caps)?];
    for probe in Probe::subgroups(caps)?.into_iter().chain(floats).chain(Probe::matrices(caps)?) {
        add("self-check", &probe.plan);
    }
    Ok(found)
}

/// The same device as naga sees it. naga rejects the directive that a browser needs.
pub(crate) fn native_form(mut caps: Caps) -> Caps {
    caps.browser = false;
    caps
}

/// The same device behind a browser, where wgpu offers no immediates.
pub(crate) fn browser_form(mut caps: Caps) -> Caps {
    (caps.browser, caps.fast_math) = (true, true);
    caps.immediate_bytes = 0;
    caps
}
