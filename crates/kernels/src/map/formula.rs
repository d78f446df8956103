//! A map's steps with the operands that they read, and how to cut one that is too much for a kernel.

use std::collections::BTreeSet;

use lanefold_core::op::{Node, Step};

use crate::planner::Operand;
use crate::{Caps, MAX_PARAM_BYTES};

/// Inputs are known to a kernel by number, so formulas that differ only in names share it.
pub(crate) const PORTS: [&str; 15] =
    ["x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14"];

/// Every step and input bears on the result, which is the last step. A position is an input like any other.
#[derive(Clone)]
pub(crate) struct Formula {
    pub steps: Vec<Step>,
    pub inputs: Vec<Operand>,
    /// What earlier passes made, among the inputs.
    made: Vec<Operand>,
}

/// What one kernel has room for. Parameters are counted in `u32`s.
pub(super) struct Budget {
    inputs: usize,
    params: usize,
    per_input: usize,
}

impl Budget {
    /// For a kernel that also has `others` operands, all with `rank` outer axes.
    pub(super) fn beside(caps: &Caps, others: usize, rank: usize) -> Self {
        // An operand also has an offset, a step and a stride across. The axes' lengths take as much again.
        let per_input = rank + 3;
        let inputs = PORTS.len().min((caps.bindings as usize).saturating_sub(others));
        let reserved = (others + 1) * per_input + usize::from(caps.fast_math);
        Self { inputs, params: MAX_PARAM_BYTES / 4 - reserved, per_input }
    }
}

impl Formula {
    pub(crate) fn new(mut steps: Vec<Step>, inputs: Vec<Operand>, shape: &[usize]) -> Self {
        for step in steps.iter_mut().filter(|step| step.node == Node::Position) {
            step.node = Node::Input(inputs.len());
        }
        let inputs = inputs.into_iter().map(|input| input.broadcast(shape));
        let inputs = inputs.chain([Operand::counter("position", shape, |_| true)]).collect();
        let whole = Self { steps, inputs, made: Vec::new() };
        whole.up_to(whole.result())
    }

    /// The same, over another view of each input.
    pub(crate) fn with_inputs(&self, view: impl Fn(&Operand) -> Operand) -> Self {
        Self { inputs: self.inputs.iter().map(view).collect(), ..self.clone() }
    }

    /// Whether it fits one kernel, by [`Budget::beside`].
    pub(crate) fn fits_beside(&self, caps: &Caps, others: usize, rank: usize) -> bool {
        self.last_step_within(&Budget::beside(caps, others, rank)) == Some(self.result())
    }

    pub(super) fn result(&self) -> usize {
        self.steps.len() - 1
    }

    /// The formula for one step alone.
    pub(super) fn up_to(&self, result: usize) -> Self {
        let mut needed = vec![false; result + 1];
        needed[result] = true;
        for index in (0..=result).rev() {
            for argument in self.steps[index].node.arguments() {
                needed[argument] |= needed[index];
            }
        }
        let mut part = Self { steps: Vec::new(), inputs: Vec::new(), made: Vec::new() };
        let mut places = vec![0; result + 1];
        for index in (0..=result).filter(|&index| needed[index]) {
            let mut step = self.steps[index];
            step.node = match step.node {
                Node::Input(input) => {
                    part.inputs.push(self.inputs[input].clone());
                    Node::Input(part.inputs.len() - 1)
                }
                node => node.map_arguments(|argument| places[argument]),
            };
            places[index] = part.steps.len();
            part.steps.push(step);
        }
        part
    }

    /// The last step that one kernel can compute, if that would be progress.
    pub(super) fn last_step_within(&self, budget: &Budget) -> Option<usize> {
        let is_input = |leaf: &&usize| matches!(self.steps[**leaf].node, Node::Input(_));
        let fits = |leaves: &BTreeSet<usize>| {
            let inputs = leaves.iter().filter(is_input).count();
            let constants = leaves.len() - inputs;
            inputs <= budget.inputs && inputs * budget.per_input + 2 * constants <= budget.params
        };
        // The inputs and constants that each step depends on, while they fit.
        let (mut leaves, mut last): (Vec<Option<BTreeSet<_>>>, _) = (Vec::new(), None);
        for (index, step) in self.steps.iter().enumerate() {
            let arguments = step.node.arguments();
            let own = BTreeSet::from_iter(arguments.is_empty().then_some(index));
            let all = arguments
                .iter()
                .try_fold(own, |all, &argument| Some(&all | leaves[argument].as_ref()?));
            leaves.push(all.filter(fits));
            if leaves[index].is_some() && (!arguments.is_empty() || index == self.result()) {
                last = Some(index);
            }
        }
        last
    }

    /// Reads `step` from `scratch` from now on. Gives back the earlier scratch that is then not needed.
    pub(super) fn replace(&mut self, step: usize, scratch: Operand) -> Vec<Operand> {
        self.steps[step].node = Node::Input(self.inputs.len());
        self.inputs.push(scratch.clone());
        self.made.push(scratch);
        let rest = self.up_to(self.result());
        let is_read = |scratch: &Operand| rest.inputs.iter().any(|input| input.is(scratch));
        let (made, spare) = std::mem::take(&mut self.made).into_iter().partition(is_read);
        *self = Self { made, ..rest };
        spare
    }
}
