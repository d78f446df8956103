//! The ops, by family. Each has one function, which declines a node or gives its kernel.

mod activation;
mod attention;
mod conv;
mod create;
mod einsum;
mod engram;
mod index;
mod join;
mod matmul;
mod norm;
mod pointwise;
mod recurrent;
mod reduce;
mod resize;
mod rotary;
mod views;

use std::fmt::Display;

use lanefold::{Error, Result, Tensor};

use crate::kernel::Kernel;
use crate::site::{Claim, Site, decline, require};
use crate::{Graph, Node};

/// An op that a later opset changed may mean something else.
const LATEST_OPSET: i32 = 28;

const MAX_RANK: usize = 8;

/// That of the nodes which only a pattern makes.
pub(crate) const FUSED_DOMAIN: &str = "lanefold";

/// A name, with `domain.` before it unless the op is standard, the first version that is supported, and the lowering.
type Entry = (&'static str, i32, fn(&Site<'_>) -> Claim<Kernel>);

const FAMILIES: &[&[Entry]] = &[
    pointwise::OPS,
    activation::OPS,
    views::OPS,
    join::OPS,
    create::OPS,
    index::OPS,
    reduce::OPS,
    norm::OPS,
    matmul::OPS,
    einsum::OPS,
    recurrent::OPS,
    conv::OPS,
    resize::OPS,
    attention::OPS,
    rotary::OPS,
    engram::OPS,
];

pub(crate) fn entries() -> impl Iterator<Item = &'static Entry> {
    FAMILIES.iter().copied().flatten()
}

pub(crate) fn lower(graph: &Graph, node: &Node) -> Claim<Kernel> {
    require(!node.is_taken, "another provider has it")?;
    let (name, latest) = match node.domain.as_str() {
        "" | "ai.onnx" => (node.op.clone(), LATEST_OPSET),
        domain => (format!("{domain}.{}", node.op), 1),
    };
    let Some(&(_, first, lowering)) = entries().find(|entry| entry.0 == name) else {
        return decline("the op is not supported");
    };
    if !(first..=latest).contains(&node.version) {
        return decline(format!("version {} of the op is not supported", node.version));
    }
    for edge in node.reads().chain(node.writes()).map(|id| &graph.edges[id]) {
        require(edge.dtype.is_some(), "an operand's type is not supported")?;
        require(edge.rank.is_none_or(|rank| rank <= MAX_RANK), "an operand has too many axes")?;
    }
    let site = Site::new(graph, node);
    let kernel = lowering(&site)?;
    site.check_attributes()?;
    let extra = (kernel.outputs..node.outputs.len()).find(|&index| site.has_output(index));
    extra.map_or(Ok(kernel), |index| decline(format!("its output {index} is not supported")))
}

fn invalid<T>(problem: impl Display) -> Result<T> {
    Err(Error::Invalid(problem.to_string()))
}

/// Resolves an axis that may count back from the end.
fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    match usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }) {
        Ok(resolved) if resolved < rank => Ok(resolved),
        _ => invalid(format!("axis {axis} is out of range for {rank} axes")),
    }
}

fn signed(axes: &[i64]) -> Vec<isize> {
    axes.iter().map(|&axis| axis as isize).collect()
}

fn lengths(values: &[i64]) -> Result<Vec<usize>> {
    let lengths = values.iter().map(|&value| usize::try_from(value));
    lengths
        .collect::<Result<_, _>>()
        .or_else(|_| invalid(format!("{values:?} holds a negative length")))
}

/// An absurd product stays absurd, for the tensor of that shape to refuse.
fn product(lens: &[usize]) -> usize {
    lens.iter().fold(1, |all, &len| all.saturating_mul(len))
}

/// A vector as a tensor of `rank` axes, in which it lies along `axis`.
fn along(vector: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
    let shape = (0..rank).map(|own| if own == axis { vector.len() } else { 1 });
    vector.reshape(&Vec::from_iter(shape))
}

fn move_axis(tensor: &Tensor, from: usize, to: usize) -> Result<Tensor> {
    let mut order = Vec::from_iter(0..tensor.rank() as isize);
    if from.max(to) >= order.len() {
        return invalid(format!("a tensor of shape {:?} has too few axes", tensor.shape()));
    }
    let axis = order.remove(from);
    order.insert(to, axis);
    tensor.permute(&order)
}

pub(crate) fn channels_last(tensor: &Tensor) -> Result<Tensor> {
    move_axis(tensor, 1, tensor.rank().saturating_sub(1))
}

pub(crate) fn channels_first(tensor: &Tensor) -> Result<Tensor> {
    move_axis(tensor, tensor.rank().saturating_sub(1), 1)
}

/// Whether it is an image that a convolution has left with its channels last in memory.
pub(crate) fn is_channels_last(tensor: &Tensor) -> bool {
    let is_image = matches!(tensor.rank(), 3 | 4) && !tensor.is_contiguous();
    is_image && channels_last(tensor).is_ok_and(|turned| turned.is_contiguous())
}
