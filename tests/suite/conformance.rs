use std::collections::HashSet;

use lanefold::{Backend, Device, Profile};
use lanefold_conformance::cases;

use crate::support::{assert_passes, shared};

fn suite_passes(backend: &dyn Backend) {
    cases().unwrap().iter().for_each(|case| assert_passes(case, backend));
}

#[test]
fn on_the_cpu() {
    suite_passes(Device::cpu().backend());
}

#[test]
fn under_native() {
    suite_passes(shared(Profile::Native).backend());
}

#[test]
fn under_baseline() {
    suite_passes(shared(Profile::Baseline).backend());
}

#[test]
fn under_no_subgroups() {
    suite_passes(shared(Profile::NoSubgroups).backend());
}

#[test]
fn under_no_matrix() {
    suite_passes(shared(Profile::NoMatrix).backend());
}

#[test]
fn under_tiny() {
    suite_passes(shared(Profile::Tiny).backend());
}

#[test]
fn names_are_unique_and_every_op_has_cases() {
    let cases = cases().unwrap();
    assert_eq!(cases.iter().map(|case| case.name()).collect::<HashSet<_>>().len(), cases.len());
    for op in lanefold::Op::names() {
        assert!(cases.iter().any(|case| case.name().starts_with(&format!("{op}/"))), "{op}");
    }
}
