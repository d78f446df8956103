//! Ops as plain data, each with its name, operands, attributes and shape rule.
//!
//! Back ends, the command line and the conformance suite all read this one description.

mod attrs;
mod engram;
mod rule;

pub use engram::EngramGate;

use crate::{BackendId, Desc, Error, Result, View};
use attrs::Attrs;
use rule::{Operand, Rule};

/// One operation with its attributes. Operands are passed beside it, in the order of its names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// See [`EngramGate`].
    EngramGate(EngramGate),
}

type Parser = fn(&mut Attrs<'_>) -> Result<Op>;

const PARSERS: &[(&str, Parser)] = &[(EngramGate::NAME, EngramGate::parse)];

impl Op {
    fn rule(&self) -> &dyn Rule {
        match self {
            Self::EngramGate(op) => op,
        }
    }

    /// Every name that [`Op::parse`] accepts.
    pub fn names() -> impl Iterator<Item = &'static str> {
        PARSERS.iter().map(|&(name, _)| name)
    }

    /// Builds the op called `name` from attributes given as text. Those left out take their defaults.
    pub fn parse(name: &str, attrs: &[(&str, &str)]) -> Result<Self> {
        let Some(&(name, parse)) = PARSERS.iter().find(|&&(known, _)| known == name) else {
            return Err(Error::unknown("op", name, Self::names()));
        };
        let mut attrs = Attrs::new(name, attrs);
        let op = parse(&mut attrs)?;
        attrs.finish().map(|()| op)
    }

    /// The op's name, such as `engram_gate`.
    pub fn name(&self) -> &'static str {
        self.rule().name()
    }

    /// The names of the inputs, in order.
    pub fn inputs(&self) -> &[&'static str] {
        self.rule().inputs()
    }

    /// The names of the outputs, in order.
    pub fn outputs(&self) -> &[&'static str] {
        self.rule().outputs()
    }

    /// Checks `inputs` against the op's rule, and gives the contiguous outputs that they make.
    pub fn infer(&self, inputs: &[Desc]) -> Result<Vec<Desc>> {
        self.rule().infer(&self.operands("inputs", self.inputs(), inputs)?)
    }

    /// Checks a whole call. Outputs may have any layout that does not overlap itself.
    pub fn check(&self, inputs: &[Desc], outputs: &[Desc]) -> Result<()> {
        let inferred = self.infer(inputs)?;
        let outputs = self.operands("outputs", self.outputs(), outputs)?;
        for (output, inferred) in outputs.iter().zip(&inferred) {
            output.expect_dtype(&[inferred.dtype()])?;
            output.expect_shape(inferred.shape(), None)?;
            if output.layout().may_overlap_itself() {
                return Err(output.error(format!("overlaps itself: {:?}", output.layout())));
            }
        }
        Ok(())
    }

    /// [`Op::check`] for views, which must also lie in `owner`'s buffers.
    pub fn check_views(&self, owner: BackendId, inputs: &[View], outputs: &[View]) -> Result<()> {
        let descs = |views: &[View]| views.iter().map(|view| *view.desc()).collect::<Vec<_>>();
        self.check(&descs(inputs), &descs(outputs))?;
        let names = self.inputs().iter().chain(self.outputs());
        let mut operands = names.zip(inputs.iter().chain(outputs));
        match operands.find(|(_, view)| view.buffer().owner() != owner) {
            Some((name, _)) => Err(Error::argument(self.name(), name, "is on another device")),
            None => Ok(()),
        }
    }

    fn operands<'a>(
        &self,
        role: &str,
        names: &[&'static str],
        descs: &'a [Desc],
    ) -> Result<Vec<Operand<'a>>> {
        let op = self.name();
        if descs.len() != names.len() {
            let (got, expected) = (descs.len(), names.len());
            let problem = format!("takes {expected} {role} ({}), but got {got}", names.join(", "));
            return Err(Error::argument(op, "it", problem));
        }
        Ok(names.iter().zip(descs).map(|(&name, desc)| Operand { op, name, desc }).collect())
    }
}
