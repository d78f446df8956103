use std::sync::Arc;

use lanefold::op::Matmul;
use lanefold::{Expr, Tensor};

use super::{Entry, invalid};
use crate::kernel::{Kernel, lazy};
use crate::site::{Claim, Site};
use crate::value::{Multiply, Value};

pub(super) const OPS: &[Entry] = &[("MatMul", 1, matmul), ("Gemm", 7, gemm)];

/// A weight is kept as a linear layer has it, which the kernel for a few rows needs.
const BY_COLUMN: [isize; 2] = [1, 0];

fn matmul(site: &Site<'_>) -> Claim<Kernel> {
    site.float_dtype()?;
    let kernel = lazy(|inputs| {
        let factors = [inputs.get(0)?, inputs.get(1)?];
        if factors.iter().any(|factor| factor.rank() < 2) {
            return factors[0].matmul(&factors[1]).map(Value::from);
        }
        Value::product(Multiply::Matmul(Matmul::new()), factors)
    });
    Ok(kernel.with_weight_order(Some(BY_COLUMN.into())))
}

fn gemm(site: &Site<'_>) -> Claim<Kernel> {
    let (dtype, turns) =
        (site.float_dtype()?, ["transA", "transB"].map(|name| site.flag(name, false)));
    let [alpha, beta] = ["alpha", "beta"].map(|name| site.float(name).unwrap_or(1.0));
    let kernel = lazy(move |inputs| {
        let factor = |side: usize| {
            let matrix: Tensor = inputs.get(side)?;
            matrix.dims::<2>().and_then(|_| if turns[side] { matrix.t() } else { Ok(matrix) })
        };
        let mut arguments =
            vec![Value::product(Multiply::Matmul(Matmul::new()), [factor(0)?, factor(1)?])?];
        arguments.extend(inputs.value(2).ok().filter(|_| beta != 0.0));
        let shape = arguments[0].shape().to_vec();
        let formula = move |terms: &[Expr]| {
            terms[1..].iter().fold(&terms[0] * alpha, |sum, c| sum + c * beta)
        };
        let sum = Value::formula(Arc::new(formula), arguments, dtype)?;
        if sum.shape() == shape {
            Ok(sum)
        } else {
            invalid(format!("C does not broadcast to {shape:?}"))
        }
    });
    Ok(kernel.with_weight_order((!turns[1]).then(|| BY_COLUMN.into())))
}
