//! The one table of ops and their cases, of which each family's file holds a part.

use lanefold_core::{Array, DType, Desc, Error, Op, Result};

use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::*;

pub(crate) const FAMILIES: &[Family] = &[
    map::FAMILY,
    reduce::FAMILY,
    index::FAMILY,
    join::FAMILY,
    sort::FAMILY,
    random::FAMILY,
    sample::FAMILY,
    norm::FAMILY,
    softmax::FAMILY,
    rope::FAMILY,
    sequence::FAMILY,
    matmul::FAMILY,
    quant::FAMILY,
    attention::FAMILY,
    experts::FAMILY,
    search::FAMILY,
    engram::FAMILY,
    hash::FAMILY,
    causal::FAMILY,
    conv::FAMILY,
];

pub(crate) struct Family {
    pub name: &'static str,
    pub ops: &'static [Ops],
    /// The plainest input of this name, given the first.
    pub input: fn(&Op, &str, &Desc) -> Result<Operand>,
    /// How near a float output that is not empty must come, given the inputs and the reference's output.
    pub allowance: fn(&Op, &[Array], &Array) -> Result<Allowance>,
    pub cases: &'static [Row],
}

/// A case for each of some ops in each of some dtypes: the ops, what is tested, the dtypes, the shape of
/// the first input, the options, and what to change in the plainest such call.
///
/// Lists are separated by spaces. An option is an attribute, `axis=0`, or an optional input, `mask`.
pub(crate) type Row = (Text, Text, Text, &'static [usize], Text, fn(Draft) -> Result<Draft>);

type Text = &'static str;

/// Ops that take the same dtypes and options.
#[derive(Debug)]
pub(crate) struct Ops {
    pub names: Text,
    pub dtypes: &'static [DType],
    pub attributes: Text,
    pub optional_inputs: Text,
    pub plainest: fn(&Desc) -> String,
    allowances: Option<Allowances>,
}

/// How near each output must come, given the inputs and the reference's outputs.
type Allowances = fn(&Op, &[Array], &[Array]) -> Result<Vec<Allowance>>;

pub(crate) const fn ops(names: Text, dtypes: &'static [DType]) -> Ops {
    Ops {
        names,
        dtypes,
        attributes: "",
        optional_inputs: "",
        plainest: |_| String::new(),
        allowances: None,
    }
}

impl Ops {
    /// Each is `name=default`, or a bare name if it has no default.
    pub(crate) const fn attributes(self, attributes: Text) -> Self {
        Self { attributes, ..self }
    }

    pub(crate) const fn optional_inputs(self, optional_inputs: Text) -> Self {
        Self { optional_inputs, ..self }
    }

    /// The options that a call needs, given its first input, unless it has them already.
    pub(crate) const fn plainest(self, plainest: fn(&Desc) -> String) -> Self {
        Self { plainest, ..self }
    }

    /// For ops whose outputs each need an allowance of their own, in place of their family's.
    pub(crate) const fn allowances(self, allowances: Allowances) -> Self {
        Self { allowances: Some(allowances), ..self }
    }
}

impl Family {
    pub(crate) fn of(op: &Op) -> Result<&'static Self> {
        // A fused map may have any name.
        let name = if matches!(op, Op::Map(_)) { "map" } else { Entry::named(op.name())?.family() };
        let found = FAMILIES.iter().find(|family| family.name == name);
        found.ok_or_else(|| Error::unsupported(op.name(), "the suite does not know it"))
    }
}

/// How near each of the reference's `outputs` a back end must come.
pub(crate) fn allowances(op: &Op, inputs: &[Array], outputs: &[Array]) -> Result<Vec<Allowance>> {
    let family = Family::of(op)?;
    let own = family.ops.iter().find(|ops| ops.names.split(' ').any(|name| name == op.name()));
    if let Some(own) = own.and_then(|ops| ops.allowances).filter(|_| !outputs[0].bytes().is_empty())
    {
        return own(op, inputs, outputs);
    }
    let allowance = |(index, output): (usize, &Array)| {
        if !output.dtype().is_float() || output.bytes().is_empty() {
            Ok(Allowance::Identical)
        } else if index == 0 {
            (family.allowance)(op, inputs, output)
        } else {
            Ok(Allowance::Elements(Vec::new()))
        }
    };
    outputs.iter().enumerate().map(allowance).collect()
}

/// The whole suite. Names have the form `op/what/dtype`.
pub fn cases() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for &(names, what, dtypes, shape, options, change) in FAMILIES.iter().flat_map(|it| it.cases) {
        let options: Vec<_> = options.split_whitespace().collect();
        for name in names.split(' ') {
            let entry = Entry::named(name)?;
            let dtypes = match dtypes {
                ALL => entry.dtypes().to_vec(),
                _ => dtypes.split(' ').map(str::parse).collect::<Result<_>>()?,
            };
            for dtype in dtypes {
                let op = entry.op(&options, shape, dtype)?;
                cases.push(change(Draft::new(op, Desc::contiguous(dtype, shape)?)?)?.finish(what)?);
            }
        }
    }
    Ok(cases)
}

/// The plainest call of `op` whose first input has this shape and dtype: contiguous, on random data.
///
/// For `where`, the dtype is that of the two inputs that it picks from. For `dequantize`, shape and dtype
/// are those of the expanded values. A matmul's `other` is square, but has at most 4,096 columns.
/// For `polar_scan`, the shape is [queries, .., pairs].
pub fn example(op: &Op, shape: &[usize], dtype: DType) -> Result<Case> {
    Draft::new(op.clone(), Desc::contiguous(dtype, shape)?)?.finish(&spell(shape))
}

/// Lengths as a case's name or an attribute has them.
pub(crate) fn spell(lens: &[usize]) -> String {
    lens.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

/// The length of an axis, or 1 if there is no such axis, which leaves the op's own rule to object.
pub(crate) fn len(desc: &Desc, axis: isize) -> usize {
    desc.layout().axis(axis).map_or(1, |axis| desc.shape()[axis])
}

/// The allowance of a family whose ops give integers, or have allowances of their own.
pub(crate) fn identical(_: &Op, _: &[Array], _: &Array) -> Result<Allowance> {
    Ok(Allowance::Identical)
}

/// The plainest input of a family whose inputs are all alike.
pub(crate) fn like_the_first(_: &Op, _: &str, first: &Desc) -> Result<Operand> {
    Ok(Operand::new(*first))
}
