use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use lanefold::safetensors::{self, Reader};
use lanefold::{Op, Tensor};
use serde::Serialize;

use crate::report::Format;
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
    device: String,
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
        device: device.to_string(),
        file: args.output.display().to_string(),
        outputs: named().map(describe).collect(),
    })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} ran on {}, and wrote {}", self.op, self.device, self.file)?;
        self.outputs.iter().try_for_each(|Output { name, dtype, shape }| {
            writeln!(f, "  {name}: {dtype} {shape:?}")
        })
    }
}
