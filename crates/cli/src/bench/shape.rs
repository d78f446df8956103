//! A benchmark's name as a description of it, so that users can ask for sizes of their own.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use lanefold::{DType, Quant};

use super::workload::Workload;
use super::{attention, engram, matmul, models, serving, workloads};

/// Far above any axis of a model, and low enough that no sum of sizes overflows.
const MAX_SIZE: usize = 1 << 24;

/// `what/sizes/dtype`, and then any options, each `name` or `name=value`.
#[derive(Clone)]
pub(crate) struct Shape {
    pub what: String,
    pub sizes: Vec<usize>,
    pub dtype: DType,
    pub options: Vec<(String, String)>,
}

impl Shape {
    pub(crate) fn workload(&self) -> Result<Workload> {
        let workload = match self.what.as_str() {
            "matmul" => matmul::workload(self),
            "attention" => attention::workload(self),
            what if serving::OPS.contains(&what) => serving::workload(self),
            what if engram::OPS.contains(&what) => engram::workload(self),
            _ => workloads::over_rows(self),
        };
        let workload = workload.with_context(|| format!("cannot make `{self}`"))?;
        Ok(Workload { name: self.to_string(), ..workload })
    }

    /// With each long axis cut by the root of `factor`, as the work is a product of several.
    pub(crate) fn shrunk(mut self, factor: usize) -> Result<Self> {
        let cut = |size: usize| (size / factor.isqrt()).max(1);
        match self.what.as_str() {
            "matmul" => matmul::shrink(&mut self, cut)?,
            "attention" => attention::shrink(&mut self, cut)?,
            what if serving::OPS.contains(&what) => serving::shrink(&mut self, cut),
            what if models::TASKS.contains(&what) => models::shrink(&mut self, cut),
            _ => {}
        }
        Ok(self)
    }

    pub(super) fn sizes<const N: usize>(&self, names: [&str; N]) -> Result<[usize; N]> {
        let sizes = self.sizes[..].try_into().ok();
        sizes.with_context(|| format!("expected {N} sizes: {}", names.join(" x ")))
    }

    /// Refuses any other option. Those that take a value end in `=`.
    pub(super) fn allow(&self, known: &[&str]) -> Result<()> {
        for (name, value) in &self.options {
            let form = if value.is_empty() { name.clone() } else { format!("{name}=") };
            let known_list = if known.is_empty() { "none".into() } else { known.join(", ") };
            ensure!(known.contains(&&*form), "unknown option `{form}`; it has: {known_list}");
        }
        Ok(())
    }

    pub(super) fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// The weight's quantised format, if it has one.
    pub(super) fn format(&self) -> Option<Quant> {
        self.option("weight")?.parse().ok()
    }

    pub(super) fn count(&self, name: &str) -> Result<Option<usize>> {
        self.option(name).map(size).transpose().with_context(|| format!("bad `{name}`"))
    }

    /// Those of these options that are given, as an op's attributes.
    pub(super) fn attrs<'a>(&'a self, names: &[&'a str]) -> Vec<(&'a str, &'a str)> {
        names.iter().filter_map(|&name| Some((name, self.option(name)?))).collect()
    }
}

fn size(text: &str) -> Result<usize> {
    let size = text.parse().ok().filter(|size| (1..=MAX_SIZE).contains(size));
    size.with_context(|| format!("`{text}` is no size from 1 to {MAX_SIZE}"))
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let [what, sizes, dtype, given @ ..] = &name.split('/').collect::<Vec<_>>()[..] else {
            bail!("expected what/sizes/dtype, such as matmul/512x2048x8192/f16");
        };
        let sizes = sizes.split('x').map(size).collect::<Result<_>>()?;
        let mut shape =
            Self { what: (*what).into(), sizes, dtype: dtype.parse()?, options: vec![] };
        for option in given {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            ensure!(shape.option(name).is_none(), "`{name}` is given twice");
            shape.options.push((name.into(), value.into()));
        }
        Ok(shape)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self.sizes.iter().map(usize::to_string).collect();
        write!(f, "{}/{}/{}", self.what, sizes.join("x"), self.dtype)?;
        self.options.iter().try_for_each(|(name, value)| match value.as_str() {
            "" => write!(f, "/{name}"),
            _ => write!(f, "/{name}={value}"),
        })
    }
}
