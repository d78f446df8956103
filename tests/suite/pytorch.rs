//! The CPU back end against values from PyTorch, so that it and the kernels cannot share a mistake.
//!
//! PyTorch's outputs are judged as a back end's would be. `tests/data/make_pytorch_cases.py` makes them.

use std::fs;

use anyhow::{Context, Result, bail};
use lanefold::safetensors::Reader;
use lanefold::{Device, Op, Tensor};
use lanefold_conformance::{Expected, entries};
use safetensors::SafeTensors;

use crate::support::read;
use crate::tensor::check::{assert_near, on_every_device};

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

/// A case's op, and its inputs and outputs on `device`.
fn load(case: &str, stored: &Reader, device: &Device) -> Result<(Op, [Vec<Tensor>; 2])> {
    let [title, attrs, operands] = case.split('|').collect::<Vec<_>>()[..] else {
        bail!("the line does not have three parts");
    };
    let (name, operands) = (title.split(' ').next().unwrap_or_default(), pairs(operands));
    let tensor_of = |name: &str| operands.iter().find(|it| it.0 == name).map(|it| it.1);
    let op = Op::parse(name, &pairs(attrs), |input| tensor_of(input).is_some())?;
    let load = |names: &[&str]| -> Result<Vec<Tensor>> {
        let load_one = |name: &&str| {
            let tensor = tensor_of(name).with_context(|| format!("{name} is missing"))?;
            Ok(stored.load(tensor, device)?)
        };
        names.iter().map(load_one).collect()
    };
    let operands = [load(&op.inputs())?, load(&op.outputs())?];
    Ok((op, operands))
}

fn check(case: &str, stored: &Reader) -> Result<()> {
    let (op, operands) = load(case, stored, &Device::cpu())?;
    let [inputs, outputs] = operands.map(|side| side.iter().map(read).collect::<Result<Vec<_>>>());
    Expected::new(&op, &inputs?)?.compare(&outputs?).context("PyTorch differs")?;
    Ok(())
}

#[test]
fn the_gates_gradients_are_autograds_on_every_device() -> Result<()> {
    let (stored, listing) = (Reader::open(FILE)?, listing()?);
    let cases =
        Vec::from_iter(listing.lines().filter(|it| it.starts_with("engram_gate_backward f32")));
    assert_eq!(cases.len(), 2, "one has the residual, and one has none");
    on_every_device(|device| {
        for case in &cases {
            let (op, [inputs, expected]) = load(case, &stored, device)?;
            for (got, expected) in
                Tensor::apply(&op, &Vec::from_iter(&inputs))?.iter().zip(&expected)
            {
                assert_near(1e-4, got, expected)?;
            }
        }
        Ok(())
    })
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
