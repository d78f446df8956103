use super::attrs::Attr;
use super::{Attrs, Expr, Map, Operand, Rule, Step, present};
use crate::{DType, Error, Result};

/// The formula that a matmul or a convolution stores in place of its sums, if there is one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Epilogue(pub Option<Map>);

impl Epilogue {
    pub(super) fn new(op: &'static str, formula: Expr, names: &[&'static str]) -> Self {
        Self(Some(Map::named(op, [&["the product"], names].concat(), formula)))
    }

    /// `activation(product + bias) + residual`.
    pub(super) fn parse(attrs: &mut Attrs<'_>) -> Result<Self> {
        let (bias, residual) = (attrs.has_input("bias"), attrs.has_input("residual"));
        let mut formula = Expr::input(0);
        if bias {
            formula = formula + Expr::input(1);
        }
        if let Some(Activation(activation)) = attrs.get("activation")? {
            formula = activation(formula);
        }
        if residual {
            formula = formula + Expr::input(1 + usize::from(bias));
        }
        if formula == Expr::input(0) {
            return Ok(Self(None));
        }
        Ok(Self::new(attrs.op, formula, &present([("bias", bias), ("residual", residual)])))
    }

    /// The names of its inputs after the product.
    pub(super) fn extras(&self) -> Vec<&'static str> {
        self.0.as_ref().map_or_else(Vec::new, |map| map.inputs()[1..].to_vec())
    }

    pub(super) fn steps(&self, extras: impl IntoIterator<Item = DType>) -> Result<Vec<Step>> {
        let seen = |dtype: DType| if dtype.is_float() { DType::F32 } else { dtype };
        let dtypes: Vec<_> = [DType::F32].into_iter().chain(extras).map(seen).collect();
        match &self.0 {
            Some(map) => map.steps(&dtypes),
            None => Map::named("product", &[], Expr::input(0)).steps(&dtypes),
        }
    }

    pub(super) fn check(&self, extras: &[Operand<'_>], shape: &[usize]) -> Result<()> {
        extras.iter().try_for_each(|extra| extra.expect_broadcast_to(shape))?;
        let steps = self.steps(extras.iter().map(|extra| extra.dtype()))?;
        match (&self.0, steps[steps.len() - 1].dtype) {
            (Some(map), result) if !result.is_float() => {
                let problem = format!("gives {result}, expected a float");
                Err(Error::argument(map.name(), "the epilogue", problem))
            }
            _ => Ok(()),
        }
    }
}

struct Activation(fn(Expr) -> Expr);

impl Attr for Activation {
    const EXPECTED: &str = "none, relu, gelu, gelu_tanh or silu";
    fn read(text: &str) -> Option<Self> {
        Some(Self(match text {
            "none" => |x| x,
            "relu" => Expr::relu,
            "gelu" => Expr::gelu,
            "gelu_tanh" => Expr::gelu_tanh,
            "silu" => Expr::silu,
            _ => return None,
        }))
    }
}
