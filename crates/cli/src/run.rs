use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use lanefold::safetensors::{self, Reader};
use lanefold::{Op, Tensor};
use serde::Serialize;

use crate::output::{check_replaceable, is_same_file};
use crate::report::{Format, Origin};
use crate::target::Target;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(help = format!("The op: {}", Op::names().collect::<Vec<_>>().join(", ")))]
    op: String,
    /// A safetensors file that holds each input under its operand's name
    input: PathBuf,
    /// The safetensors file to write
    #[arg(short, long)]
    output: PathBuf,
    /// Set an attribute of the op; may be repeated
    #[arg(long = "attr", value_name = "NAME=VALUE", value_parser = name_and_value)]
    attrs: Vec<(String, String)>,
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim().into(), value.into()))
}

#[derive(Serialize)]
struct Report {
    op: &'static str,
    #[serde(flatten)]
    origin: Origin,
    file: String,
    outputs: Vec<Output>,
}

#[derive(Serialize)]
struct Output {
    name: &'static str,
    dtype: &'static str,
    shape: Vec<usize>,
}

pub(crate) fn main(args: &Args, target: &Target, format: Format) -> Result<()> {
    let attrs: Vec<_> =
        args.attrs.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let file = Reader::open(&args.input)?;
    let names = file.names();
    let op = Op::parse(&args.op, &attrs, |input| names.iter().any(|name| name == input))?;
    if !is_same_file(&args.input, &args.output) {
        let known = output_names()?;
        check_replaceable(&args.output, |name| {
            known.contains(&name) || op.outputs().contains(&name)
        })?;
    }
    let device = target.open()?;

    let inputs: Result<Vec<_>, _> =
        op.inputs().iter().map(|name| file.load(name, &device)).collect();
    let inputs = inputs.context(op.name())?;
    // The output may replace the input, which Windows refuses while it is mapped.
    drop(file);
    let outputs = Tensor::apply_on(&device, &op, &inputs.iter().collect::<Vec<_>>())?;
    let named = || op.outputs().into_owned().into_iter().zip(&outputs);
    safetensors::save(&args.output, named())?;

    let describe = |(name, tensor): (_, &Tensor)| Output {
        name,
        dtype: tensor.dtype().name(),
        shape: tensor.shape().into(),
    };
    format.print(&Report {
        op: op.name(),
        origin: Origin::new(&device, target.profile),
        file: args.output.display().to_string(),
        outputs: named().map(describe).collect(),
    })
}

/// Those of every op, as one file may take the results of several in turn.
fn output_names() -> Result<Vec<&'static str>> {
    let mut names = Vec::new();
    for entry in lanefold_conformance::entries() {
        let fullest =
            entry.op(&Vec::from_iter(entry.optional_inputs()), &[1], entry.dtypes()[0])?;
        names.extend(fullest.outputs().iter());
    }
    Ok(names)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} ran on {}, and wrote {}", self.op, self.origin, self.file)?;
        self.outputs.iter().try_for_each(|Output { name, dtype, shape }| {
            writeln!(f, "  {name}: {dtype} {shape:?}")
        })
    }
}
