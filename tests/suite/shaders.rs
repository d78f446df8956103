//! Snapshots, so that a change to a shared macro shows in review as a change to real WGSL.
//! After an intended change, run the tests with `INSTA_UPDATE=always`.

use lanefold::DType;
use lanefold_kernels::Caps;

use crate::support::{call_of, gate_case};

fn gate_wgsl(preset: &str, shape: [usize; 4], dtype: DType) -> String {
    let plan = call_of(&gate_case(shape, dtype)).plan(&Caps::preset(preset).unwrap()).unwrap();
    plan.launches()[0].kernel().wgsl().unwrap()
}

#[test]
fn gate_on_nvidia() {
    insta::assert_snapshot!(gate_wgsl("nvidia", [1, 4096, 4, 5120], DType::BF16));
}

#[test]
fn odd_gate_on_baseline() {
    insta::assert_snapshot!(gate_wgsl("baseline", [1, 4096, 4, 7], DType::F16));
}

#[test]
fn only_a_browser_gets_the_subgroups_directive() {
    for (preset, _) in Caps::presets() {
        let enabled = gate_wgsl(preset, [1, 64, 4, 256], DType::F32).contains("enable subgroups;");
        assert_eq!(enabled, preset == "browser", "{preset}");
    }
}
