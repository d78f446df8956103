use anyhow::{Result, bail};

use crate::report::Format;
use crate::target::Target;

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn main(_: &Args, _: &Target, _: Format) -> Result<()> {
    bail!("text generation is not written yet")
}
