//! The table as other crates see it, an op at a time.

use lanefold_core::{DType, Desc, Error, Op, Result};

use crate::table::{FAMILIES, Ops};

/// What the suite knows of one op.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    name: &'static str,
    family: &'static str,
    ops: &'static Ops,
}

/// An entry for each of [`Op::names`], by family.
pub fn entries() -> impl Iterator<Item = Entry> {
    FAMILIES.iter().flat_map(|family| {
        family.ops.iter().flat_map(|ops| {
            ops.names.split(' ').map(|name| Entry { name, family: family.name, ops })
        })
    })
}

impl Entry {
    /// The entry of the op called `name`.
    pub fn named(name: &str) -> Result<Self> {
        let found = entries().find(|entry| entry.name == name);
        found.ok_or_else(|| Error::unknown("op", name, Op::names()))
    }

    /// The op's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The name of the op's family.
    pub fn family(&self) -> &'static str {
        self.family
    }

    /// The dtypes of the data that it takes, or of its output if it takes none or quantised data.
    pub fn dtypes(&self) -> &'static [DType] {
        self.ops.dtypes
    }

    /// Its attributes, each with its default if it has one.
    pub fn attributes(&self) -> impl Iterator<Item = (&'static str, Option<&'static str>)> + use<> {
        self.ops.attributes.split_whitespace().map(split_option)
    }

    /// The names of its optional inputs.
    pub fn optional_inputs(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.ops.optional_inputs.split_whitespace()
    }

    /// The op, for an [`example`](crate::example) of this shape and dtype.
    ///
    /// Each option is an attribute, `axis=0`, or the name of an optional input. A required attribute that
    /// is left out gets a value that suits the shape.
    pub fn op(&self, options: &[&str], shape: &[usize], dtype: DType) -> Result<Op> {
        let plainest = (self.ops.plainest)(&Desc::contiguous(dtype, shape)?);
        let mut options: Vec<_> = options.iter().copied().map(split_option).collect();
        for needed in plainest.split_whitespace().map(split_option) {
            if options.iter().all(|given| given.0 != needed.0) {
                options.push(needed);
            }
        }
        let attrs: Vec<_> =
            options.iter().filter_map(|&(name, value)| Some((name, value?))).collect();
        let op = Op::parse(self.name, &attrs, |input| options.contains(&(input, None)))?;
        match options.iter().find(|(name, value)| value.is_none() && !op.inputs().contains(name)) {
            Some((name, _)) => Err(Error::argument(self.name, name, "is not one of its inputs")),
            None => Ok(op),
        }
    }
}

fn split_option(option: &str) -> (&str, Option<&str>) {
    option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)))
}
