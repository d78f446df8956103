//! What runs one node.

use std::sync::Arc;

use lanefold::op::Map;
use lanefold::{DType, Expr, Result, Tensor};

use crate::inputs::Inputs;
use crate::site::{Claim, Site, require};
use crate::value::{Formula, Value};

type Body = Box<dyn Fn(&Inputs<'_>) -> Result<Vec<Option<Value>>> + Send + Sync>;

pub(crate) struct Kernel {
    pub body: Body,
    pub kind: Kind,
    /// The most that it gives.
    pub outputs: usize,
    /// The order in memory that suits its second input, if that is a weight.
    pub weight_order: Option<Vec<isize>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// It takes its inputs while they are yet to be computed, and so fuses with them.
    Pointwise,
    /// Given only small values of the host's, as in shape arithmetic, it runs there.
    Light,
    Heavy,
}

impl Kernel {
    pub(crate) fn on_host_too(self) -> Self {
        Self { kind: Kind::Light, ..self }
    }

    pub(crate) fn with_weight_order(self, order: Option<Vec<isize>>) -> Self {
        Self { weight_order: order, ..self }
    }
}

/// A kernel whose one output may be left to a later formula to compute.
pub(crate) fn lazy(body: impl Fn(&Inputs<'_>) -> Result<Value> + Send + Sync + 'static) -> Kernel {
    let body = Box::new(move |inputs: &Inputs<'_>| Ok(vec![Some(body(inputs)?)]));
    Kernel { body, kind: Kind::Heavy, outputs: 1, weight_order: None }
}

pub(crate) fn one(body: impl Fn(&Inputs<'_>) -> Result<Tensor> + Send + Sync + 'static) -> Kernel {
    lazy(move |inputs| body(inputs).map(Value::from))
}

pub(crate) fn many<T: Into<Option<Tensor>>>(
    outputs: usize,
    body: impl Fn(&Inputs<'_>) -> Result<Vec<T>> + Send + Sync + 'static,
) -> Kernel {
    let body = Box::new(move |inputs: &Inputs<'_>| {
        Ok(body(inputs)?.into_iter().map(|output| output.into().map(Value::from)).collect())
    });
    Kernel { body, kind: Kind::Heavy, outputs, weight_order: None }
}

/// `formula` of the first `count` inputs, leaving out those that are absent. It declines dtypes that it cannot take.
pub(crate) fn pointwise(
    site: &Site<'_>,
    count: usize,
    formula: impl Fn(&[Expr]) -> Expr + Send + Sync + 'static,
) -> Claim<Kernel> {
    let present = Vec::from_iter((0..count).filter(|&index| site.input(index).is_some()));
    let dtypes = present.iter().map(|&index| site.dtype(index)).collect::<Claim<Vec<DType>>>()?;
    let terms = Vec::from_iter((0..present.len()).map(Expr::input));
    let (steps, dtype) =
        (Map::new(formula(&terms), terms.len())?.steps(&dtypes)?, site.output_dtype()?);
    require(steps.last().is_some_and(|step| step.dtype == dtype), "its output has another dtype")?;

    let formula: Formula = Arc::new(formula);
    let kernel = lazy(move |inputs| {
        let arguments = present.iter().map(|&index| inputs.value(index)).collect::<Result<_>>()?;
        Value::formula(Arc::clone(&formula), arguments, dtype)
    });
    Ok(Kernel { kind: Kind::Pointwise, ..kernel })
}
