//! Writes the elements of a tensor in one notation, chosen by PyTorch's rules.

use crate::{Array, DType};

pub(super) fn texts(array: &Array, precision: usize) -> Vec<String> {
    match array.dtype() {
        DType::Bool => array.values().map(|value| (value.to_i64() != 0).to_string()).collect(),
        dtype if dtype.is_float() => floats(&array.to_f64(), precision),
        _ => array.values().map(|value| value.to_string()).collect(),
    }
}

fn floats(values: &[f64], precision: usize) -> Vec<String> {
    let sizes = || values.iter().map(|value| value.abs()).filter(|size| size.is_normal());
    let (least, most) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    let far_apart = most / least > 1e3 || most > 1e8 || least < 1e-4;
    let whole = sizes().all(|size| size.fract() == 0.0);
    let text = |value: &f64| match value {
        _ if !value.is_finite() => value.to_string().to_lowercase(),
        _ if far_apart => scientific(*value, precision),
        _ if whole => format!("{value:.0}."),
        _ => format!("{value:.precision$}"),
    };
    values.iter().map(text).collect()
}

/// With a sign and two digits in the exponent, so that columns line up.
fn scientific(value: f64, precision: usize) -> String {
    // Rust's formatter panics near the largest precision, and an f32 has no more digits than this.
    let text = format!("{value:.*e}", precision.min(112));
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}
