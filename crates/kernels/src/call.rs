use lanefold_core::{Desc, Op, Result, View};

use crate::planner::{Operand, Pick, Planner};
use crate::*;

/// An op with the layouts of its operands, and which of them share a buffer.
///
/// On one device a plan depends on nothing else, so a call is the key to cache it by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub(crate) op: Op,
    pub(crate) input_count: usize,
    /// Inputs, then outputs, each with the index of the first operand in its buffer.
    pub(crate) operands: Vec<(Desc, usize)>,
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

    /// What is called.
    pub fn op(&self) -> &Op {
        &self.op
    }

    /// The dtypes and layouts of the inputs.
    pub fn inputs(&self) -> impl Iterator<Item = &Desc> {
        self.operands[..self.input_count].iter().map(|(desc, _)| desc)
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
        let fault = Fault::of(op);
        planner.fault_code = fault.code;
        let operands = op.operand_names().into_iter().zip(&self.operands).enumerate();
        let operands = operands.map(|(index, (name, (desc, buffer)))| Operand {
            written: index >= self.input_count,
            ..Operand::new(name, desc, Source::Operand(*buffer))
        });
        plan_op(&mut planner, op, operands.collect())?;
        planner.check_picked()?;

        let mut plan = planner.finish();
        let mut windows = plan.launches.iter().flat_map(|launch| launch.windows());
        plan.fault = windows.any(|window| window.source == Source::Fault).then_some(fault);
        Ok(plan)
    }
}

/// `operands` are the inputs and then the outputs, which are not empty.
fn plan_op(planner: &mut Planner<'_>, op: &Op, operands: Vec<Operand>) -> Result<()> {
    match op {
        Op::Map(op) => map::plan(planner, op, operands),
        Op::Reduce(op) => reduce::plan(planner, op, operands),
        Op::Cumsum(op) => reduce::plan_cumsum(planner, op, operands),
        Op::Gather(op) => index::plan_gather(planner, op, operands),
        Op::Scatter(op) => index::plan_scatter(planner, op, operands),
        Op::Concat(op) => join::plan_concat(planner, op, operands),
        Op::Pad(op) => join::plan_pad(planner, op, operands),
        Op::Sort(op) => sort::plan(planner, op, operands),
        Op::Random(op) => random::plan(planner, op, operands),
        Op::Sample(op) => sample::plan(planner, op, operands),
        Op::Norm(op) => norm::plan(planner, op, operands),
        Op::Softmax(op) => softmax::plan(planner, op, operands),
        Op::Rope(op) => rope::plan(planner, op, operands),
        Op::RopeAppend(op) => rope::plan_append(planner, op, operands),
        Op::SequencePool(op) => sequence::plan_pool(planner, op, operands),
        Op::Ragged(op) => sequence::plan_ragged(planner, op, operands),
        Op::Matmul(op) => matmul::plan(planner, op, operands),
        Op::Dequantize(op) => quant::plan_dequantize(planner, op, operands),
        Op::Attention(op) => attention::plan(planner, op, operands),
        Op::ExpertMatmul(op) => matmul::plan_experts(planner, op, operands),
        Op::Accumulate(_) => experts::plan_accumulate(planner, operands),
        Op::PolarScan(op) => search::plan_scan(planner, op, operands),
        Op::EngramGate(op) => engram::plan_gate(planner, op, operands),
        Op::EngramGateBackward(op) => engram::plan_backward(planner, op, operands),
        Op::NgramHash(op) => hash::plan(planner, op, operands),
        Op::CausalConv(op) => causal::plan(planner, op, operands),
        Op::Conv(op) => conv::plan(planner, op, operands),
        Op::Pooling(op) => conv::plan_pooling(planner, op, operands),
        Op::Resize(op) => conv::plan_resize(planner, op, operands),
        Op::Custom(op) => custom::plan(planner, op, operands),
        _ => Err(planner.unsupported("there is no GPU kernel for it")),
    }
}
