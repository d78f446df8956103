use lanefold_core::{Desc, Error, Op, Result, View};

use crate::planner::{Operand, Pick, Planner};
use crate::{Caps, Plan, Source, engram};

/// An op with the layouts of its operands, and which of them share a buffer.
///
/// On one device a plan depends on nothing else, so a call is the key to cache it by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    op: Op,
    input_count: usize,
    /// Inputs, then outputs, each with the index of the first operand in its buffer.
    operands: Vec<(Desc, usize)>,
}

/// One way to run a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variant {
    /// What [`Call::plan_variant`] takes.
    pub name: String,
    /// Why it cannot run this call on this device, if it cannot.
    pub rejection: Option<&'static str>,
}

impl Call {
    /// A call whose operands each have a buffer of their own.
    pub fn new(op: &Op, inputs: &[Desc], outputs: &[Desc]) -> Self {
        let operands = inputs.iter().chain(outputs).copied().zip(0..).collect();
        Self { op: op.clone(), input_count: inputs.len(), operands }
    }

    /// A call on these views. It keeps no hold on their buffers.
    pub fn on_views(op: &Op, inputs: &[View], outputs: &[View]) -> Self {
        let views = || inputs.iter().chain(outputs);
        let first_in_buffer =
            |view: &View| views().take_while(|other| !other.buffer().is(view.buffer())).count();
        let operands = views().map(|view| (*view.desc(), first_in_buffer(view))).collect();
        Self { op: op.clone(), input_count: inputs.len(), operands }
    }

    /// Plans the first valid variant.
    pub fn plan(&self, caps: &Caps) -> Result<Plan> {
        self.plan_with(caps, Pick::First)
    }

    /// Plans the variant called `name`, or says why it cannot run.
    pub fn plan_variant(&self, caps: &Caps, name: &str) -> Result<Plan> {
        self.plan_with(caps, Pick::Named(name))
    }

    /// Every variant that the planner considers, best first. An empty call has none.
    pub fn variants(&self, caps: &Caps) -> Result<Vec<Variant>> {
        let mut variants = Vec::new();
        match self.plan_with(caps, Pick::Survey(&mut variants)) {
            Err(error) if variants.is_empty() => Err(error),
            _ => Ok(variants),
        }
    }

    fn plan_with(&self, caps: &Caps, pick: Pick<'_>) -> Result<Plan> {
        let op = &self.op;
        let descs: Vec<_> = self.operands.iter().map(|&(desc, _)| desc).collect();
        let (inputs, outputs) = descs.split_at(self.input_count);
        op.check(inputs, outputs)?;

        let mut planner = Planner::new(op.name(), caps, pick)?;
        if outputs.iter().all(|output| output.layout().is_empty()) {
            return Ok(planner.finish());
        }
        let names = op.operand_names().into_iter();
        let operands =
            names.zip(&self.operands).enumerate().map(|(index, (name, &(desc, buffer)))| {
                let written = index >= self.input_count;
                Operand { name, desc, source: Source::Operand(buffer), written }
            });
        match op {
            Op::EngramGate(gate) => engram::plan_gate(&mut planner, gate, operands.collect())?,
            _ => return Err(Error::unsupported(op.name(), "there is no GPU kernel for it")),
        }
        Ok(planner.finish())
    }
}
