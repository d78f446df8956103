//! Exporters spell norms, GELU and attention in small nodes. This puts one fused node in place of each such
//! pattern's last, which leaves the others unread.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use crate::ops::{FUSED_DOMAIN, lower};
use crate::{Attribute, EdgeId, Graph, Node};

pub(crate) fn rewrite(graph: &mut Graph) {
    let mut producers = vec![None; graph.edges.len()];
    for index in 0..graph.nodes.len() {
        graph.nodes[index].writes().for_each(|edge| producers[edge] = Some(index));
        let (matcher, last) = (Matcher { graph, producers: &producers }, &graph.nodes[index]);
        let [Some(output)] = last.outputs[..] else { continue };
        let found = [Matcher::norm, Matcher::affine, Matcher::gelu, Matcher::attention]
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

    /// What it is the mean of, over the last axis.
    fn mean_of(&self, edge: EdgeId) -> Option<EdgeId> {
        let mean = self.producer(edge, "ReduceMean")?;
        let axis = match (mean.attributes.get("axes"), mean.input(1)) {
            (Some(Attribute::Ints(axes)), _) if axes.len() == 1 => axes[0],
            (_, Some(axes)) => self.graph.edges[axes].scalar()?.to_i64(),
            _ => return None,
        };
        let keeps = mean.attributes.get("keepdims") != Some(&Attribute::Int(0));
        mean.input(0).filter(|&input| keeps && self.is_last_axis(axis, input))
    }

    /// x and epsilon, if it is `sqrt(mean(x²) + epsilon)`.
    fn root_mean_square(&self, edge: EdgeId) -> Option<(EdgeId, f64)> {
        let [sum] = self.operands(edge, "Sqrt")?;
        let (squares, epsilon) =
            self.either(sum, "Add", |mean, it| self.mean_of(mean).zip(self.number(it)))?;
        let power = self.operands(squares, "Pow").filter(|&[_, two]| self.is(two, 2.0));
        let [x, _] = power.or_else(|| self.operands(squares, "Mul").filter(|[a, b]| a == b))?;
        Some((x, epsilon))
    }

    fn norm(&self, edge: EdgeId) -> Option<Node> {
        let divisor = |inverse| {
            let of_one = self.operands(inverse, "Div").filter(|&[one, _]| self.is(one, 1.0));
            of_one.map(|[_, it]| it).or_else(|| self.operands(inverse, "Reciprocal").map(|[it]| it))
        };
        let [x, root] = (self.operands(edge, "Div"))
            .or_else(|| self.either(edge, "Mul", |x, inverse| Some([x, divisor(inverse)?])))?;
        let (_, epsilon) = self.root_mean_square(root).filter(|it| it.0 == x)?;
        let centred =
            self.operands(x, "Sub").filter(|&[raw, mean]| self.mean_of(mean) == Some(raw));
        Some(match centred {
            Some([raw, _]) => node("LayerNormalization", 17, &[Some(raw)], &[("epsilon", epsilon)]),
            None => node("RMSNormalization", 23, &[Some(x)], &[("epsilon", epsilon)]),
        })
    }

    /// A norm, times a constant scale or plus a constant bias that it did not have.
    fn affine(&self, edge: EdgeId) -> Option<Node> {
        let forms = [
            ("Mul", "LayerNormalization", 1),
            ("Mul", "RMSNormalization", 1),
            ("Add", "LayerNormalization", 2),
        ];
        forms.into_iter().find_map(|(op, norm, place)| {
            self.either(edge, op, |normed, constant| {
                let mut norm =
                    self.producer(normed, norm).filter(|it| it.outputs.len() == 1)?.clone();
                (self.graph.edges[constant].is_constant() && norm.inputs.len() <= place)
                    .then_some(())?;
                norm.inputs.resize(place, None);
                norm.inputs.push(Some(constant));
                Some(norm)
            })
        })
    }

    /// `x · 0.5 · (1 + erf(x / √2))`, with the factors in any order.
    fn gelu(&self, edge: EdgeId) -> Option<Node> {
        let argument = |factor| {
            let [scaled] = self.either(factor, "Add", |erf, one| {
                self.operands(erf, "Erf").filter(|_| self.is(one, 1.0))
            })?;
            let divided = self.operands(scaled, "Div").filter(|&[_, by]| self.is(by, SQRT_2));
            divided.map(|[x, _]| x).or_else(|| {
                self.either(scaled, "Mul", |x, by| self.is(by, FRAC_1_SQRT_2).then_some(x))
            })
        };
        let x = self.either(edge, "Mul", |pair, third| {
            let [first, second] = self.operands(pair, "Mul")?;
            let factors = [first, second, third];
            let x = factors.into_iter().find_map(argument)?;
            (factors.contains(&x) && factors.iter().any(|&it| self.is(it, 0.5))).then_some(x)
        })?;
        Some(node("Gelu", 20, &[Some(x)], &[]))
    }

    /// `softmax(query · keys · scale + mask) · value`, where the scale and the mask are optional.
    fn attention(&self, edge: EdgeId) -> Option<Node> {
        let [weights, value] = self.operands(edge, "MatMul")?;
        // PyTorch makes zeros of a row that sees nothing, as the fused op does.
        let zeroed = self.operands(weights, "Where").filter(|&[test, zero, kept]| {
            self.operands(test, "IsNaN") == Some([kept])
                && self.graph.edges[zero].scalar().is_some_and(|it| it.to_f64() == 0.0)
        });
        let softmax = self.producer(zeroed.map_or(weights, |it| it[2]), "Softmax")?;
        let axis = match softmax.attributes.get("axis") {
            Some(&Attribute::Int(axis)) => axis,
            _ if softmax.version >= 13 => -1,
            _ => 1,
        };
        let logits = softmax.input(0).filter(|&logits| self.is_last_axis(axis, logits))?;

        let scaled = |scores| {
            let divided = self
                .operands(scores, "Div")
                .and_then(|[it, by]| Some((it, 1.0 / self.number(by)?)));
            let multiplied = || self.either(scores, "Mul", |it, by| Some((it, self.number(by)?)));
            let (product, scale) = divided.or_else(multiplied).unwrap_or((scores, 1.0));
            Some((self.operands::<2>(product, "MatMul")?, scale))
        };
        let masked =
            || self.either(logits, "Add", |scores, mask| Some((scaled(scores)?, Some(mask))));
        let (([query, keys], scale), mask) = scaled(logits).map(|it| (it, None)).or_else(masked)?;
        let inputs = [Some(query), Some(keys), Some(value), mask];
        let mut fused = node("Attention", 1, &inputs, &[("scale", scale)]);
        fused.attributes.insert("zeroes_nan".into(), Attribute::Int(zeroed.is_some().into()));
        Some(Node { domain: FUSED_DOMAIN.into(), ..fused })
    }
}
