use std::hash::{Hash, Hasher};

use super::{Names, Operand, Parser, Rule};
use crate::{Desc, Error, Result, Scalar};

/// Text never becomes a template.
pub(super) const PARSERS: &[(&str, Parser)] = &[];

/// Gives the dtype and shape of each output of a [`Custom`] op, or refuses its inputs.
pub type ShapeRule = fn(&[Desc]) -> Result<Vec<Desc>>;

/// A kernel of your own: a Jinja template of WGSL that works along rows. `docs/integrating.md` lists what
/// the template can use.
///
/// The rows are the last axis of the first input. Every other operand has as many elements in a row, or
/// just one. Inputs broadcast over the other axes, and outputs have the first input's.
///
/// The template and all names are `'static`, as they become shader source: data must not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Custom {
    name: &'static str,
    template: &'static str,
    inputs: &'static [&'static str],
    outputs: &'static [&'static str],
    rule: Comparable,
    params: Vec<(&'static str, Scalar)>,
    constants: Vec<(&'static str, i64)>,
}

/// A function may have several addresses, which at worst plans a call twice.
#[derive(Clone, Copy, Debug)]
struct Comparable(ShapeRule);

impl PartialEq for Comparable {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::fn_addr_eq(self.0, other.0)
    }
}

impl Eq for Comparable {}

impl Hash for Comparable {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Custom {
    /// An op called `name`, from one `input` to one `output` of its dtype and shape.
    pub fn new(name: &'static str, template: &'static str) -> Self {
        let like_first = |inputs: &[Desc]| {
            inputs.iter().take(1).map(|it| Desc::contiguous(it.dtype(), it.shape())).collect()
        };
        let (params, constants) = (Vec::new(), Vec::new());
        let rule = Comparable(like_first);
        Self { name, template, inputs: &["input"], outputs: &["output"], rule, params, constants }
    }

    /// Names the inputs.
    pub fn with_inputs(self, inputs: &'static [&'static str]) -> Self {
        Self { inputs, ..self }
    }

    /// Names the outputs, and says what they are.
    pub fn with_outputs(self, outputs: &'static [&'static str], rule: ShapeRule) -> Self {
        Self { outputs, rule: Comparable(rule), ..self }
    }

    /// Sets `params.<name>`, which is an f32 for a float and otherwise an i32. A new value compiles nothing.
    pub fn with_param(mut self, name: &'static str, value: impl Into<Scalar>) -> Self {
        self.params.retain(|param| param.0 != name);
        self.params.push((name, value.into()));
        self
    }

    /// Sets the template's `constants.<name>`. Each value is a kernel of its own.
    pub fn with_constant(mut self, name: &'static str, value: i64) -> Self {
        self.constants.retain(|constant| constant.0 != name);
        self.constants.push((name, value));
        self
    }

    /// The template.
    pub fn template(&self) -> &'static str {
        self.template
    }

    /// See [`Custom::with_param`].
    pub fn params(&self) -> &[(&'static str, Scalar)] {
        &self.params
    }

    /// See [`Custom::with_constant`].
    pub fn constants(&self) -> &[(&'static str, i64)] {
        &self.constants
    }

    fn check_names(&self) -> Result<()> {
        let operands = [self.inputs, self.outputs].concat();
        let params = self.params.iter().map(|param| param.0);
        for (index, name) in operands.iter().copied().chain(params).enumerate() {
            let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let problem = if !name.starts_with(|c: char| c.is_ascii_alphabetic())
                || !name.chars().all(is_part)
            {
                "is not a letter followed by letters, digits and underscores"
            } else if index < operands.len() && operands[..index].contains(&name) {
                "names two operands"
            } else {
                continue;
            };
            return Err(Error::argument(self.name, format!("`{name}`"), problem));
        }
        let fits =
            |value: &Scalar| !matches!(*value, Scalar::Int(it) if i32::try_from(it).is_err());
        match self.params.iter().find(|param| !fits(&param.1)) {
            Some((name, value)) => {
                Err(Error::argument(self.name, name, format!("is {value}, which is no i32")))
            }
            None => Ok(()),
        }
    }
}

impl Rule for Custom {
    fn name(&self) -> &'static str {
        self.name
    }

    fn inputs(&self) -> Names {
        self.inputs.into()
    }

    fn outputs(&self) -> Names {
        self.outputs.into()
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        self.check_names()?;
        let invalid = |problem: &str| Error::argument(self.name, "it", problem);
        let first = inputs.first().ok_or_else(|| invalid("has no input to take its rows from"))?;
        let Some((&width, rows)) = first.shape().split_last().filter(|it| *it.0 > 0) else {
            return Err(first.error(format!(
                "has shape {:?}, expected rows that are not empty",
                first.shape()
            )));
        };
        inputs.iter().try_for_each(|input| input.expect_broadcast_to(first.shape()))?;

        let outputs = (self.rule.0)(&Vec::from_iter(inputs.iter().map(|input| *input.desc)))?;
        if outputs.is_empty() || outputs.len() != self.outputs.len() {
            let (names, given) = (self.outputs.len(), outputs.len());
            return Err(invalid(&format!("names {names} outputs, and its rule gives {given}")));
        }
        let checked = self.outputs.iter().zip(outputs).map(|(name, output)| {
            let shape = output.shape();
            if !shape.split_last().is_some_and(|it| it.1 == rows && [1, width].contains(it.0)) {
                let problem =
                    format!("has shape {shape:?}, expected {rows:?} and then {width} or 1");
                return Err(Error::argument(self.name, name, problem));
            }
            self.output(output.dtype(), shape)
        });
        checked.collect()
    }
}
