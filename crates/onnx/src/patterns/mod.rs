//! Exporters spell norms, activations and attention in small nodes. This puts one fused node in place of each such
//! pattern's last, which leaves the others unread.

mod activation;
mod attention;
mod norm;

use crate::ops::lower;
use crate::{Attribute, EdgeId, Graph, Node};

pub(crate) fn rewrite(graph: &mut Graph) {
    let mut producers = vec![None; graph.edges.len()];
    for index in 0..graph.nodes.len() {
        graph.nodes[index].writes().for_each(|edge| producers[edge] = Some(index));
        let (matcher, last) = (Matcher { graph, producers: &producers }, &graph.nodes[index]);
        let [Some(output)] = last.outputs[..] else { continue };
        let found =
            [Matcher::norm, Matcher::affine, Matcher::gelu, Matcher::softmax, Matcher::attention]
                .into_iter()
                .find_map(|pattern| pattern(&matcher, output));
        let fused =
            found.map(|it| Node { name: last.name.clone(), outputs: last.outputs.clone(), ..it });
        if let Some(fused) = fused.filter(|fused| lower(graph, fused).is_ok()) {
            graph.nodes[index] = fused;
        }
    }
}

/// Each pattern takes the value that it would give.
struct Matcher<'a> {
    graph: &'a Graph,
    producers: &'a [Option<usize>],
}

fn node(op: &str, version: i32, inputs: &[Option<EdgeId>], attributes: &[(&str, f64)]) -> Node {
    let attributes =
        attributes.iter().map(|&(name, value)| (name.into(), Attribute::Float(value as f32)));
    Node {
        op: op.into(),
        version,
        inputs: inputs.into(),
        attributes: attributes.collect(),
        ..Node::default()
    }
}

impl Matcher<'_> {
    fn producer(&self, edge: EdgeId, op: &str) -> Option<&Node> {
        let node = &self.graph.nodes[self.producers[edge]?];
        (node.op == op && node.domain.is_empty()).then_some(node)
    }

    fn operands<const N: usize>(&self, edge: EdgeId, op: &str) -> Option<[EdgeId; N]> {
        let inputs: Option<Vec<_>> = self.producer(edge, op)?.inputs.iter().copied().collect();
        inputs?.try_into().ok()
    }

    /// The first that `accept` makes of the operands of a commutative op, in either order.
    fn either<T>(
        &self,
        edge: EdgeId,
        op: &str,
        accept: impl Fn(EdgeId, EdgeId) -> Option<T>,
    ) -> Option<T> {
        let [a, b] = self.operands(edge, op)?;
        accept(a, b).or_else(|| accept(b, a))
    }

    /// A constant that broadcasting cannot add axes by.
    fn number(&self, edge: EdgeId) -> Option<f64> {
        let edge = &self.graph.edges[edge];
        edge.scalar().filter(|_| edge.rank == Some(0)).map(|it| it.to_f64())
    }

    /// Whether it is the number, as near as its dtype has it.
    fn is(&self, edge: EdgeId, wanted: f64) -> bool {
        let stored =
            self.graph.edges[edge].dtype.map(|dtype| lanefold::Scalar::Float(wanted).cast(dtype));
        self.number(edge)
            .zip(stored)
            .is_some_and(|(it, stored)| (it / stored.to_f64() - 1.0).abs() < 1e-6)
    }

    fn is_last_axis(&self, axis: i64, of: EdgeId) -> bool {
        axis == -1 || self.graph.edges[of].rank.is_some_and(|rank| rank as i64 - 1 == axis)
    }

    /// What it reduces, if that is along one axis which it keeps, and that axis.
    fn reduction(&self, edge: EdgeId, op: &str) -> Option<(EdgeId, i64)> {
        let node = self.producer(edge, op)?;
        let axis = match (node.attributes.get("axes"), node.input(1)) {
            (Some(Attribute::Ints(axes)), _) if axes.len() == 1 => axes[0],
            (_, Some(axes)) => self.graph.edges[axes].scalar()?.to_i64(),
            _ => return None,
        };
        let keeps = node.attributes.get("keepdims") != Some(&Attribute::Int(0));
        node.input(0).filter(|_| keeps).map(|input| (input, axis))
    }
}
