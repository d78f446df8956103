use super::{Matcher, node};
use crate::ops::FUSED_DOMAIN;
use crate::{Attribute, EdgeId, Node};

impl Matcher<'_> {
    /// `softmax(query · keys · scale + mask) · value`, where the scale and the mask are optional.
    pub(super) fn attention(&self, edge: EdgeId) -> Option<Node> {
        let [weights, value] = self.operands(edge, "MatMul")?;
        // PyTorch makes zeros of a row that sees nothing, as the fused op does.
        let zeroed = self.operands(weights, "Where").filter(|&[test, zero, kept]| {
            self.operands(test, "IsNaN") == Some([kept])
                && self.graph.edges[zero].scalar().is_some_and(|it| it.to_f64() == 0.0)
                && matches!(self.graph.edges[zero].rank, Some(0 | 1))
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
