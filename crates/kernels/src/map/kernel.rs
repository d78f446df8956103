//! One pass of a map.

use lanefold_core::op::{Node, Step};
use lanefold_core::{DType, Result, Scalar};
use serde::Serialize;

use super::formula::Formula;
use super::share::{self, Effort};
use crate::kernel::Spec;
use crate::planner::{LaunchBuilder, Operand, Planner, register};
use crate::rows::Lanes;

/// Inputs are known to the kernel by number, so maps that differ only in names share it.
pub(super) const PORTS: [&str; 15] =
    ["x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14"];

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Pointwise {
    inputs: Vec<Input>,
    steps: Vec<Instruction>,
    register: &'static str,
    /// Words of the output that a lane stores, one below another.
    lines: u32,
    lanes: Lanes,
}

impl Spec for Pointwise {
    const TEMPLATE: &str = "map/map";
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Input {
    name: &'static str,
    register: &'static str,
    /// Its words run down the lines.
    crosswise: bool,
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

pub(super) fn launch(planner: &mut Planner<'_>, formula: Formula, output: &Operand) -> Result<()> {
    let Formula { steps, inputs, .. } = formula;
    let is_copy =
        steps.len() == 1 && inputs.first().is_some_and(|input| input.dtype == output.dtype);
    if is_copy && inputs[0].is(output) {
        return Ok(());
    }
    let inputs = inputs.iter().zip(PORTS).map(|(input, name)| input.read_as(name));
    let operands = [output.written_as("output")].into_iter().chain(inputs);
    let mut operands: Vec<_> =
        operands.map(|operand| Operand { raw: is_copy, ..operand }).collect();
    planner.untangle(&mut operands, |_| true)?;

    let instructions = (0..steps.len()).map(|index| instruction(&steps, index, output.dtype));
    let instructions = instructions.collect::<Option<Vec<_>>>();
    let instructions = instructions
        .ok_or_else(|| planner.unsupported("there is no GPU kernel for one of its functions"))?;
    let registers: Vec<_> = operands.iter().map(Operand::register).collect();
    let describe = |launch: &mut LaunchBuilder, lanes, lines, crosswise: &[&str]| {
        pass_constants(launch, &steps);
        let input =
            |(name, &register)| Input { name, register, crosswise: crosswise.contains(&name) };
        let inputs = PORTS.into_iter().zip(&registers[1..]).map(input).collect();
        Pointwise { inputs, steps: instructions.clone(), register: registers[0], lines, lanes }
    };

    let effort = steps.iter().map(Effort::of).fold(Effort::None, Effort::max);
    share::launch(planner, operands, effort, describe)
}

fn instruction(steps: &[Step], index: usize, stored: DType) -> Option<Instruction> {
    let Step { node, dtype } = steps[index];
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
        Node::Input(input) => Instruction::Input { name: PORTS[input] },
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

fn pass_constants(launch: &mut LaunchBuilder, steps: &[Step]) {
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
