//! The table against core's description of the ops.

use std::collections::{BTreeSet, HashSet};

use lanefold_conformance::{Entry, Outcome, cases, entries, example, quick_cases};
use lanefold_core::{DType, Op, Result};

/// A shape that the op takes, and that is short enough for an `arange` of bools.
fn shape_for(entry: &Entry) -> &'static [usize] {
    let dtype = entry.dtypes()[0];
    let takes = |shape: &&[usize]| {
        entry.op(&[], shape, dtype).and_then(|op| example(&op, shape, dtype)).is_ok()
    };
    [&[1, 2][..], &[1, 1, 2], &[1, 1, 1, 2], &[1, 1, 3, 2]]
        .into_iter()
        .find(takes)
        .unwrap_or_else(|| panic!("{}", entry.name()))
}

#[test]
fn lists_every_op_once() {
    let sorted = |mut names: Vec<_>| {
        names.sort_unstable();
        names
    };
    assert_eq!(
        sorted(entries().map(|entry| entry.name()).collect()),
        sorted(Op::names().collect())
    );
}

#[test]
fn an_op_takes_the_dtypes_listed_and_no_others() -> Result<()> {
    for entry in entries() {
        for &dtype in DType::ALL {
            let shape = shape_for(&entry);
            let case = example(&entry.op(&[], shape, dtype)?, shape, dtype);
            assert_eq!(case.is_ok(), entry.dtypes().contains(&dtype), "{} {dtype}", entry.name());
        }
    }
    Ok(())
}

#[test]
fn an_op_has_the_attributes_and_defaults_listed() -> Result<()> {
    for entry in entries() {
        let parse = |options: &[&str]| entry.op(options, shape_for(&entry), DType::F32);
        let refusal = parse(&["unheard_of=1"]).unwrap_err().to_string();
        let (_, known) = refusal.split_once("the op has: ").unwrap();
        assert_eq!(
            entry.attributes().map(|(name, _)| name).collect::<BTreeSet<_>>(),
            known.split(", ").filter(|&name| name != "none").collect(),
        );
        for (name, default) in entry.attributes() {
            if let Some(default) = default {
                assert_eq!(parse(&[&format!("{name}={default}")])?, parse(&[])?);
            }
        }
    }
    Ok(())
}

#[test]
fn an_example_takes_each_optional_input_and_no_other() -> Result<()> {
    for entry in entries() {
        let dtype = entry.dtypes()[0];
        let (shape, optional) = (shape_for(&entry), entry.optional_inputs().collect::<Vec<_>>());
        let inputs = |options: &[&str]| {
            let case = example(&entry.op(options, shape, dtype)?, shape, dtype)?;
            Result::<_>::Ok(case.inputs().len())
        };
        // A ragged batch takes no mask and no lengths.
        let (ragged, padded): (Vec<_>, _) = optional.iter().partition(|it| it.ends_with("offsets"));
        for options in [ragged, padded] {
            assert_eq!(inputs(&options)?, inputs(&[])? + options.len(), "{}", entry.name());
        }
        assert!(inputs(&["unheard_of"]).is_err());
    }
    Ok(())
}

#[test]
fn names_are_unique_and_every_op_has_a_case_in_every_dtype() -> Result<()> {
    let (cases, mut names) = (cases()?, HashSet::new());
    for case in &cases {
        assert!(names.insert(case.name()), "two cases are called {}", case.name());
    }
    for entry in entries() {
        for dtype in entry.dtypes() {
            let (start, end) = (format!("{}/", entry.name()), format!("/{dtype}"));
            let covers = |name: &&str| name.starts_with(&start) && name.ends_with(&end);
            assert!(names.iter().any(covers), "no case of {} in {dtype}", entry.name());
        }
    }
    Ok(())
}

#[test]
fn the_cpu_passes_every_case() -> Result<()> {
    let cpu = lanefold_cpu::Cpu::new();
    for case in cases()? {
        let trial = case.prepare().unwrap_or_else(|error| panic!("{}: {error}", case.name()));
        assert_eq!(pollster::block_on(trial.run(&cpu)), Outcome::Passed(0.0), "{}", case.name());
    }
    Ok(())
}

#[test]
fn the_quick_cases_have_every_family_and_every_op_that_is_not_pointwise() -> Result<()> {
    let quick: HashSet<_> = quick_cases()?.iter().map(|case| case.op().name()).collect();
    for entry in entries() {
        let stands_for = |other: Entry| {
            other.name() == entry.name() || [other.family(), entry.family()] == ["map"; 2]
        };
        let mut taken = entries().filter(|other| quick.contains(other.name()));
        assert!(taken.any(stands_for), "{}", entry.name());
    }
    Ok(())
}
