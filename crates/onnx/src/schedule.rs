//! A graph's nodes as steps: what runs each, which of them fuse, and when a value can be freed.

use lanefold::{Error, Result};

use crate::kernel::{Kernel, Kind};
use crate::ops::lower;
use crate::{EdgeId, Graph, Node};

/// Bounds a fused kernel's length, and the depth of the recursion that builds its formula.
const MAX_CHAIN: usize = 48;

pub(crate) struct Step {
    pub node: Node,
    pub kernel: Kernel,
    /// Its output is read only within one chain of pointwise steps, so the last of those computes it.
    pub is_deferred: bool,
    /// The values that no later step reads.
    pub frees: Vec<EdgeId>,
}

/// Who reads a value, among the steps after some point.
#[derive(Clone, Copy, PartialEq)]
enum Readers {
    None,
    /// Only the chain that ends at this step.
    Chain(usize),
    Others,
}

/// Leaves out the nodes that no output depends on.
pub(crate) fn schedule(graph: &Graph) -> Result<Vec<Step>> {
    let mut readers = vec![Readers::None; graph.edges.len()];
    graph.outputs.iter().for_each(|&edge| readers[edge] = Readers::Others);
    let (mut steps, mut chain_lens) = (Vec::new(), vec![0; graph.nodes.len()]);
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        if node.writes().all(|edge| readers[edge] == Readers::None) {
            continue;
        }
        let kernel = lower(graph, node)
            .map_err(|why| Error::Invalid(format!("{node} cannot run: {}", why.0)))?;
        let chain = match node.outputs[..] {
            [Some(edge)] => match readers[edge] {
                Readers::Chain(last) if chain_lens[last] < MAX_CHAIN => Some(last),
                _ => None,
            },
            _ => None,
        };
        let last = chain.unwrap_or(index);
        chain_lens[last] += 1;

        let own =
            if kernel.kind == Kind::Pointwise { Readers::Chain(last) } else { Readers::Others };
        let edges = node.reads().chain(node.writes());
        let frees = edges.filter(|&edge| readers[edge] == Readers::None).collect();
        for edge in node.reads() {
            let is_alone = readers[edge] == Readers::None || readers[edge] == own;
            readers[edge] = if is_alone { own } else { Readers::Others };
        }
        steps.push(Step { node: node.clone(), kernel, is_deferred: chain.is_some(), frees });
    }
    steps.reverse();
    Ok(steps)
}
