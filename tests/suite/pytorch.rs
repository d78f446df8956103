//! The CPU back end against values from PyTorch, so that it and the kernels cannot share a mistake.
//!
//! PyTorch's outputs are judged as a back end's would be. `tests/data/make_pytorch_cases.py` makes them.

use std::fs;

use anyhow::{Context, Result, bail};
use lanefold::safetensors::Reader;
use lanefold::{Array, Device, Op};
use lanefold_conformance::{Expected, entries};
use safetensors::SafeTensors;

use crate::support::read;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/pytorch.safetensors");

/// A line for each case: `op dtype | attributes | operands`, where each operand names a stored tensor.
fn listing() -> Result<String> {
    let (_, header) = SafeTensors::read_metadata(&fs::read(FILE)?)?;
    let cases = header.metadata().as_ref().and_then(|metadata| metadata.get("cases"));
    cases.cloned().context("the file does not list its cases")
}

fn pairs(text: &str) -> Vec<(&str, &str)> {
    text.split_whitespace().filter_map(|pair| pair.split_once('=')).collect()
}

fn check(case: &str, stored: &Reader) -> Result<()> {
    let [title, attrs, operands] = case.split('|').collect::<Vec<_>>()[..] else {
        bail!("the line does not have three parts");
    };
    let (name, operands) = (title.split(' ').next().unwrap_or_default(), pairs(operands));
    let tensor_of = |name: &str| operands.iter().find(|it| it.0 == name).map(|it| it.1);
    let op = Op::parse(name, &pairs(attrs), |input| tensor_of(input).is_some())?;
    let load = |names: &[&str]| -> Result<Vec<Array>> {
        let load_one = |name: &&str| {
            let tensor = tensor_of(name).with_context(|| format!("{name} is missing"))?;
            read(&stored.load(tensor, &Device::cpu())?)
        };
        names.iter().map(load_one).collect()
    };
    let expected = Expected::new(&op, &load(&op.inputs())?)?;
    expected.compare(&load(&op.outputs())?).context("PyTorch differs")?;
    Ok(())
}

#[test]
fn the_cpu_agrees_with_pytorch() -> Result<()> {
    let stored = Reader::open(FILE)?;
    let failure = |case| check(case, &stored).err().map(|error| format!("{case}\n    {error:#}"));
    let failures: Vec<_> = listing()?.lines().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

#[test]
fn every_op_has_stored_values_in_every_dtype() -> Result<()> {
    let listing = listing()?;
    for entry in entries() {
        for dtype in entry.dtypes() {
            let title = format!("{} {dtype} ", entry.name());
            assert!(listing.lines().any(|case| case.starts_with(&title)), "{title}has none");
        }
    }
    Ok(())
}
