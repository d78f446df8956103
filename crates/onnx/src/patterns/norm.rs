use super::{Matcher, node};
use crate::{EdgeId, Node};

impl Matcher<'_> {
    /// What it is the mean of, over the last axis.
    fn mean_of(&self, edge: EdgeId) -> Option<EdgeId> {
        let (input, axis) = self.reduction(edge, "ReduceMean")?;
        self.is_last_axis(axis, input).then_some(input)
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

    pub(super) fn norm(&self, edge: EdgeId) -> Option<Node> {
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
    pub(super) fn affine(&self, edge: EdgeId) -> Option<Node> {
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
}
