//! One pass of a map.

use std::fmt;

use lanefold_core::op::{Node, Step};
use lanefold_core::{DType, Result, Scalar};
use serde::Serialize;

use super::formula::Formula;
use crate::kernel::Spec;
use crate::planner::{LaunchBuilder, Operand, Planner, Verdict, follow_memory, register, require};
use crate::rows::{Lanes, Word, Words, launch_lanes, widest_word};

/// Inputs are known to the kernel by number, so maps that differ only in names share it.
pub(super) const PORTS: [&str; 15] =
    ["x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14"];

/// Neighbouring lanes that take squares one below another, best first. With 32 lanes together, 8 reads
/// runs of 128 bytes and writes runs of 64.
const DEPTHS: [usize; 4] = [8, 4, 16, 2];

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

struct Variant {
    word: Word,
    /// Lanes take squares, this many deep.
    depth: Option<usize>,
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.word.fmt(f)?;
        self.depth.map_or(Ok(()), |depth| write!(f, "/squares{depth}"))
    }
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
    let in_lines = |launch: &mut LaunchBuilder, lanes| describe(launch, lanes, 1, &[]);

    let words = Words::new(follow_memory(operands));
    let down = crosswise_axis(&words.operands);
    let Variant { word, depth } = planner.choose(variants(&words, down))?;
    let Some((down, depth)) = down.zip(depth) else { return words.launch(planner, word, in_lines) };

    let (last, side) = (words.operands[0].axes.len() - 1, word.0 as usize);
    let crosswise = words.operands.iter().filter(|operand| lies_crosswise(operand, down));
    let crosswise: Vec<_> = crosswise.map(|operand| operand.name).collect();
    let [upper, bottom] = words.cut(down, side * depth);
    let [squares, edge] = upper.map_or([None, None], |upper| upper.cut(last, side));
    if let Some(mut squares) = squares {
        let cut = |operand| into_squares(operand, down, side, depth, &crosswise);
        squares.operands = squares.operands.into_iter().map(cut).collect();
        launch_lanes(planner, squares.visiting(side), |launch, lanes| {
            describe(launch, lanes, word.0, &crosswise)
        })?;
    }
    [bottom, edge].into_iter().flatten().try_for_each(|rest| rest.launch(planner, word, in_lines))
}

fn lies_crosswise(operand: &Operand, down: usize) -> bool {
    operand.source.is_some()
        && operand.axes[down].stride == 1
        && operand.inner().stride.unsigned_abs() > 1
}

/// An outer axis along which some input has its neighbours, where reading along the rows would not coalesce.
fn crosswise_axis(operands: &[Operand]) -> Option<usize> {
    let mut outer = 0..operands[0].axes.len() - 1;
    outer.rfind(|&axis| operands[1..].iter().any(|input| lies_crosswise(input, axis)))
}

fn variants(words: &Words, down: Option<usize>) -> Vec<(Variant, Verdict)> {
    let output = &words.operands[0];
    let streams = words
        .operands
        .iter()
        .filter(|operand| operand.source.is_some() && operand.inner().stride != 0);
    let one_load = streams.map(widest_word).min().unwrap_or(1);
    // A narrower store would be atomic.
    let plain = words.variants(one_load.max(4 / output.dtype.size() as u32), &[]);

    let mut variants = Vec::new();
    if let Some(down) = down {
        for &(word, verdict) in plain.iter().filter(|(word, _)| word.0 <= widest_word(output)) {
            variants.extend(DEPTHS.map(|depth| {
                let tall = require(
                    output.axes[down].len >= word.0 as usize * depth,
                    "there are too few rows",
                );
                (Variant { word, depth: Some(depth) }, verdict.and(tall))
            }));
        }
    }
    variants
        .extend(plain.into_iter().map(|(word, verdict)| (Variant { word, depth: None }, verdict)));
    variants
}

/// From `[.., down, .., along]` to `[.., bands, squares along, squares deep, word]`, with the lines across.
fn into_squares(
    operand: Operand,
    down: usize,
    side: usize,
    depth: usize,
    crosswise: &[&str],
) -> Operand {
    let last = operand.axes.len() - 1;
    let banded = operand
        .move_axis(down, last - 1)
        .split(last, side)
        .split(last - 1, side)
        .index_along(last, &[]);
    let mut squares = banded.split(last - 1, depth).move_axis(last, last + 1);
    if crosswise.contains(&squares.name) {
        std::mem::swap(&mut squares.across, &mut squares.axes[last + 2]);
    }
    squares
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
