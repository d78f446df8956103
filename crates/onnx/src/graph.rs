//! A graph as plain data.

use std::collections::BTreeMap;
use std::fmt;

use lanefold::{Array, DType, Scalar, Tensor};

/// An index into [`Graph::edges`].
pub type EdgeId = usize;

/// Nodes, and the values between them.
#[derive(Debug, Default)]
pub struct Graph {
    /// Every value that a node takes or gives.
    pub edges: Vec<Edge>,
    /// Each comes after those that it depends on.
    pub nodes: Vec<Node>,
    /// What a run is given, in order.
    pub inputs: Vec<EdgeId>,
    /// What a run gives, in order.
    pub outputs: Vec<EdgeId>,
}

/// What is known of a value before a run.
#[derive(Debug, Default)]
pub struct Edge {
    /// `None` unless it is a tensor of a dtype that Lanefold has.
    pub dtype: Option<DType>,
    /// The number of axes, if that is known.
    pub rank: Option<usize>,
    /// A constant of up to [`MAX_HOST_ELEMENTS`](crate::MAX_HOST_ELEMENTS).
    pub small: Option<Array>,
    /// Any larger constant, on the model's device. Only a [`Model`](crate::Model) needs these.
    pub weight: Option<Tensor>,
}

/// One call of an op.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// For errors.
    pub name: String,
    /// Empty for the standard ops.
    pub domain: String,
    /// Such as `MatMul`.
    pub op: String,
    /// The opset that last changed the op.
    pub version: i32,
    /// `None` for an optional one that is left out.
    pub inputs: Vec<Option<EdgeId>>,
    /// Likewise.
    pub outputs: Vec<Option<EdgeId>>,
    /// What its subgraphs read from this graph.
    pub captures: Vec<EdgeId>,
    /// By name.
    pub attributes: BTreeMap<String, Attribute>,
    /// Another provider has it already.
    pub is_taken: bool,
}

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names are ONNX's")]
pub enum Attribute {
    Int(i64),
    Ints(Vec<i64>),
    Float(f32),
    Floats(Vec<f32>),
    String(String),
    Strings(Vec<String>),
    Tensor(Box<Array>),
    /// A kind that no op here reads, such as a graph.
    Other,
}

/// The dtype with this number in ONNX's `TensorProto.DataType`, if Lanefold has it.
pub fn dtype_of(code: i64) -> Option<DType> {
    Some(match code {
        1 => DType::F32,
        2 => DType::U8,
        6 => DType::I32,
        7 => DType::I64,
        9 => DType::Bool,
        10 => DType::F16,
        12 => DType::U32,
        16 => DType::BF16,
        _ => return None,
    })
}

impl Edge {
    /// Its value, if it is a constant of one element.
    pub(crate) fn scalar(&self) -> Option<Scalar> {
        self.small.as_ref().filter(|it| it.values().len() == 1)?.get(0)
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.small.is_some() || self.weight.is_some()
    }
}

impl Node {
    pub(crate) fn input(&self, index: usize) -> Option<EdgeId> {
        self.inputs.get(index).copied().flatten()
    }

    pub(crate) fn reads(&self) -> impl Iterator<Item = EdgeId> {
        self.inputs.iter().flatten().chain(&self.captures).copied()
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = EdgeId> {
        self.outputs.iter().flatten().copied()
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} node `{}`", self.op, self.name)
    }
}
