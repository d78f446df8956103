use lanefold::Expr;

use super::Entry;
use super::pointwise::{binary, unary};
use crate::kernel::{Kernel, pointwise};
use crate::site::{Claim, Site};

pub(super) const OPS: &[Entry] = &[
    ("Relu", 6, |site| unary(site, Expr::relu)),
    ("Sigmoid", 6, |site| unary(site, Expr::sigmoid)),
    ("Softplus", 1, |site| unary(site, softplus)),
    ("Softsign", 1, |site| unary(site, |x| &x / (x.clone().abs() + 1))),
    ("Mish", 18, |site| unary(site, |x| softplus(x.clone()).tanh() * x)),
    ("HardSwish", 14, |site| unary(site, |x| x.clone().affine(1.0 / 6.0, 0.5).clamp(0, 1) * x)),
    ("PRelu", 7, |site| binary(site, |x, slope| x.clone().lt(0).select(&x * slope, x))),
    ("LeakyRelu", 6, |site| {
        with_alpha(site, 0.01, |x, alpha| x.clone().lt(0).select(&x * alpha, x))
    }),
    ("ThresholdedRelu", 10, |site| {
        with_alpha(site, 1.0, |x, alpha| x.clone().gt(alpha).select(x, 0))
    }),
    ("Elu", 6, |site| with_alpha(site, 1.0, Expr::elu)),
    ("Celu", 12, |site| {
        with_alpha(site, 1.0, |x, alpha| {
            x.clone().relu() + ((x / alpha).expm1() * alpha).minimum(0)
        })
    }),
    ("Swish", 24, |site| with_alpha(site, 1.0, swish)),
    ("SwiGLU", 28, |site| {
        let alpha = site.float("alpha").unwrap_or(1.0);
        binary(site, move |gate, value| swish(gate, alpha) * value)
    }),
    ("Selu", 6, |site| {
        let (alpha, gamma) =
            (site.float("alpha").unwrap_or(1.673_263_2), site.float("gamma").unwrap_or(1.050_701));
        unary(site, move |x| x.elu(alpha) * gamma)
    }),
    ("HardSigmoid", 6, |site| {
        let (alpha, beta) = (site.float("alpha").unwrap_or(0.2), site.float("beta").unwrap_or(0.5));
        unary(site, move |x| x.affine(alpha, beta).clamp(0, 1))
    }),
    ("Shrink", 9, |site| {
        let (bias, edge) = (site.float("bias").unwrap_or(0.0), site.float("lambd").unwrap_or(0.5));
        unary(site, move |x| {
            x.clone().lt(-edge).select(&x + bias, x.clone().gt(edge).select(x - bias, 0))
        })
    }),
    ("Gelu", 20, |site| {
        let forms = [("none", Expr::gelu as fn(Expr) -> Expr), ("tanh", Expr::gelu_tanh)];
        unary(site, site.choice("approximate", &forms)?)
    }),
    ("com.microsoft.Gelu", 1, |site| biased(site, 1, Expr::gelu)),
    ("com.microsoft.BiasGelu", 1, |site| biased(site, 2, Expr::gelu)),
    ("com.microsoft.FastGelu", 1, |site| biased(site, 2, Expr::gelu_tanh)),
    ("com.microsoft.QuickGelu", 1, |site| {
        site.at_most_inputs(1).and_then(|()| with_alpha(site, 1.702, swish))
    }),
];

fn with_alpha(site: &Site<'_>, default: f32, formula: fn(Expr, f32) -> Expr) -> Claim<Kernel> {
    let alpha = site.float("alpha").unwrap_or(default);
    unary(site, move |x| formula(x, alpha))
}

/// The activation of the sum of up to `count` inputs.
fn biased(site: &Site<'_>, count: usize, activation: fn(Expr) -> Expr) -> Claim<Kernel> {
    site.at_most_inputs(count).and_then(|()| site.dtype(0))?;
    pointwise(site, count, move |terms| {
        activation(terms[1..].iter().fold(terms[0].clone(), |x, bias| x + bias))
    })
}

fn softplus(x: Expr) -> Expr {
    x.clone().relu() + (-x.abs()).exp().log1p()
}

fn swish(x: Expr, alpha: f32) -> Expr {
    (&x * alpha).sigmoid() * x
}
