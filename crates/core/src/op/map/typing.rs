//! Gives each node of a formula a dtype.

use super::{Binary, Map, Node, Unary};
use crate::op::rule::expected_dtypes;
use crate::{DType, Error, Result, Scalar};

/// A node with the dtype of its value. A constant has already been converted to it, or to f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// What to compute.
    pub node: Node,
    /// The dtype of the result.
    pub dtype: DType,
}

/// A constant gets its dtype, and so its step, only where it is used.
#[derive(Clone, Copy)]
enum Value {
    Step(usize),
    Constant(Scalar),
}

struct Typing<'a> {
    map: &'a Map,
    steps: Vec<Step>,
}

pub(super) fn steps(map: &Map, inputs: &[DType]) -> Result<Vec<Step>> {
    let mut typing = Typing { map, steps: Vec::with_capacity(map.expr.nodes.len()) };
    let mut values: Vec<Value> = Vec::with_capacity(map.expr.nodes.len());
    for &node in &map.expr.nodes {
        let step = match node {
            Node::Constant(value) => {
                values.push(Value::Constant(value));
                continue;
            }
            Node::Input(index) => {
                let missing =
                    || Error::argument(map.name, "its formula", format!("has no input {index}"));
                Step { node, dtype: *inputs.get(index).ok_or_else(missing)? }
            }
            Node::Position => Step { node, dtype: DType::U32 },
            Node::Unary(op, x) => {
                let ([x], dtype) = typing.unify([values[x]], op.dtypes())?;
                let tests = matches!(op, Unary::IsNan | Unary::IsInf);
                Step { node: Node::Unary(op, x), dtype: if tests { DType::Bool } else { dtype } }
            }
            Node::Binary(op, a, b) => {
                let ([a, b], dtype) = typing.unify([values[a], values[b]], op.dtypes())?;
                let tests = matches!(op, Binary::Eq | Binary::Ne | Binary::Lt | Binary::Le);
                if tests {
                    typing.round_like(a, b);
                    typing.round_like(b, a);
                }
                Step {
                    node: Node::Binary(op, a, b),
                    dtype: if tests { DType::Bool } else { dtype },
                }
            }
            Node::Select(test, a, b) => {
                let ([test], _) = typing.unify([values[test]], &[DType::Bool])?;
                let ([a, b], dtype) = typing.unify([values[a], values[b]], DType::ALL)?;
                Step { node: Node::Select(test, a, b), dtype }
            }
            Node::Cast(dtype, x) => {
                Step { node: Node::Cast(dtype, typing.place(values[x], dtype)?), dtype }
            }
        };
        values.push(Value::Step(typing.steps.len()));
        typing.steps.push(step);
    }
    typing.unify([values[values.len() - 1]], DType::ALL)?;
    Ok(typing.steps)
}

impl Typing<'_> {
    /// The steps of `values`, and the one dtype among `allowed` that they share.
    fn unify<const N: usize>(
        &mut self,
        values: [Value; N],
        allowed: &[DType],
    ) -> Result<([usize; N], DType)> {
        let first = values.iter().find_map(|value| match value {
            Value::Step(index) => Some(*index),
            Value::Constant(_) => None,
        });
        let dtype = match first {
            Some(index) if allowed.contains(&self.steps[index].dtype) => self.steps[index].dtype,
            Some(index) => return Err(self.wrong_dtype(index, expected_dtypes(allowed))),
            None if values
                .iter()
                .any(|value| matches!(value, Value::Constant(Scalar::Float(_)))) =>
            {
                allowed[0]
            }
            None => {
                allowed.iter().copied().find(|&dtype| dtype == DType::I64).unwrap_or(allowed[0])
            }
        };
        let mut places = [0; N];
        for (place, value) in places.iter_mut().zip(values) {
            *place = self.place(value, dtype)?;
            if let Some(first) = first.filter(|_| self.steps[*place].dtype != dtype) {
                return Err(
                    self.wrong_dtype(*place, format!("{dtype} to match {}", self.describe(first)))
                );
            }
        }
        Ok((places, dtype))
    }

    /// Rounds a constant that is compared with a stored value, so that an f16 0.1 equals the number 0.1.
    fn round_like(&mut self, constant: usize, other: usize) {
        if let (Node::Constant(value), Node::Input(_) | Node::Cast(..)) =
            (self.steps[constant].node, self.steps[other].node)
        {
            self.steps[constant].node = Node::Constant(value.cast(self.steps[other].dtype));
        }
    }

    /// The step of `value`, which is made in `dtype` if it is a constant.
    fn place(&mut self, value: Value, dtype: DType) -> Result<usize> {
        match value {
            Value::Step(index) => Ok(index),
            Value::Constant(value) => {
                let misfit =
                    || Error::argument(self.map.name, value, format!("is not a value of {dtype}"));
                self.steps.push(Step {
                    node: Node::Constant(value.as_constant(dtype).ok_or_else(misfit)?),
                    dtype,
                });
                Ok(self.steps.len() - 1)
            }
        }
    }

    fn wrong_dtype(&self, index: usize, expected: String) -> Error {
        let problem = format!("has dtype {}, expected {expected}", self.steps[index].dtype);
        Error::argument(self.map.name, self.describe(index), problem)
    }

    fn describe(&self, index: usize) -> String {
        match self.steps[index].node {
            Node::Input(input) => self.map.inputs.get(input).unwrap_or(&"an input").to_string(),
            Node::Unary(op, _) => format!("the result of {}", op.name()),
            Node::Binary(op, ..) => format!("the result of {}", op.name()),
            _ => "an intermediate value".into(),
        }
    }
}
