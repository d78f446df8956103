use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use super::{Matcher, node};
use crate::{Attribute, EdgeId, Node};

impl Matcher<'_> {
    /// `x · 0.5 · (1 + erf(x / √2))`, with the factors in any order.
    pub(super) fn gelu(&self, edge: EdgeId) -> Option<Node> {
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

    /// `exp(z) / sum(exp(z))` or `z - log(sum(exp(z)))`, where z is `x - max(x)`.
    pub(super) fn softmax(&self, edge: EdgeId) -> Option<Node> {
        let plain = self
            .operands(edge, "Div")
            .and_then(|[terms, sum]| Some(("Softmax", self.operands::<1>(terms, "Exp")?[0], sum)));
        let log = || {
            self.operands(edge, "Sub")
                .and_then(|[z, log]| Some(("LogSoftmax", z, self.operands::<1>(log, "Log")?[0])))
        };
        let (op, z, sum) = plain.or_else(log)?;
        let ((terms, axis), [x, peak]) =
            (self.reduction(sum, "ReduceSum")?, self.operands(z, "Sub")?);
        let agrees = self.operands(terms, "Exp") == Some([z])
            && self.reduction(peak, "ReduceMax") == Some((x, axis));
        let mut fused = node(op, 13, &[Some(x)], &[]);
        fused.attributes.insert("axis".into(), Attribute::Int(axis));
        agrees.then_some(fused)
    }
}
