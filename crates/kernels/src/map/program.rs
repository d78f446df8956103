//! A formula as `lib/formula` writes it.

use lanefold_core::op::{Node, Step};
use lanefold_core::{DType, Result, Scalar};
use serde::Serialize;

use super::Formula;
use crate::planner::{LaunchBuilder, Planner, register};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Program {
    inputs: Vec<Input>,
    steps: Vec<Instruction>,
    register: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
struct Input {
    name: &'static str,
    register: &'static str,
}

/// A step as the template writes it. `register` is the type of its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Instruction {
    Input {
        name: &'static str,
    },
    Constant {
        register: &'static str,
    },
    Select {
        test: usize,
        then: usize,
        otherwise: usize,
    },
    Cast {
        to: &'static str,
        register: &'static str,
        argument: usize,
    },
    /// A `mask` other than 0 wraps the result to a narrow dtype.
    Call {
        function: &'static str,
        register: &'static str,
        arguments: Vec<usize>,
        mask: u32,
    },
}

impl Program {
    /// The kernel knows the inputs by the names that they have in `formula`, and stores the result as `stored`.
    pub(crate) fn new(planner: &Planner<'_>, formula: &Formula, stored: DType) -> Result<Self> {
        let Formula { steps, inputs, .. } = formula;
        let instructions = (0..steps.len()).map(|index| instruction(formula, index, stored));
        let unknown = || planner.unsupported("there is no GPU kernel for one of its functions");
        let inputs: Vec<_> = inputs
            .iter()
            .map(|input| Input { name: input.name, register: input.register() })
            .collect();
        let register = match steps[formula.result()] {
            Step { node: Node::Input(input), .. } => inputs[input].register,
            step => register(step.dtype),
        };
        Ok(Self {
            inputs,
            steps: instructions.collect::<Option<_>>().ok_or_else(unknown)?,
            register,
        })
    }
}

fn instruction(formula: &Formula, index: usize, stored: DType) -> Option<Instruction> {
    let steps = &formula.steps;
    let Step { node, dtype, .. } = steps[index];
    let call = |function| {
        let arguments = node.arguments();
        let mask = if dtype.size() == 1 { (1 << dtype.precision()) - 1 } else { 0 };
        Instruction::Call {
            function,
            register: register(steps[arguments[0]].dtype),
            arguments,
            mask,
        }
    };
    Some(match node {
        Node::Input(input) => Instruction::Input { name: formula.inputs[input].name },
        Node::Constant(_) => Instruction::Constant { register: register(dtype) },
        Node::Unary(op, _) => call(op.name()),
        Node::Binary(op, ..) => call(op.name()),
        Node::Select(test, then, otherwise) => Instruction::Select { test, then, otherwise },
        Node::Cast(_, argument) => {
            let store_rounds = dtype.is_float() && dtype == stored && index == steps.len() - 1;
            let to = if dtype.size() < 4 && !store_rounds { dtype.name() } else { register(dtype) };
            Instruction::Cast { to, register: register(steps[argument].dtype), argument }
        }
        _ => return None,
    })
}

pub(crate) fn pass_constants(launch: &mut LaunchBuilder, steps: &[Step]) {
    for (index, step) in steps.iter().enumerate() {
        let bits = match step.node {
            Node::Constant(Scalar::Float(value)) => (value as f32).to_bits().into(),
            Node::Constant(Scalar::Int(value)) => value as u64,
            _ => continue,
        };
        launch.param(format!("constant_{index}"), bits as u32);
        if step.dtype == DType::I64 {
            launch.param(format!("constant_{index}_high"), (bits >> 32) as u32);
        }
    }
}
