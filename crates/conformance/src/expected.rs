use lanefold_core::{Array, DType, Op, Result};

use crate::engram;

/// What the CPU reference computes for some inputs, and how near a back end must come.
///
/// Each row is held to a relative L2 error of 1e-5 in f32, 1e-3 in f16 and 8e-3 in bf16: for the 16-bit
/// types, one unit in the last place. NaNs and infinities must match, and so must every bit of an integer.
#[derive(Debug)]
pub struct Expected {
    op: Op,
    outputs: Vec<Array>,
    /// More error allowed in each row of the first output, where the op itself is discontinuous.
    slack: Vec<f64>,
}

/// The first place where outputs are wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(String);

impl Expected {
    /// Runs the reference.
    pub fn new(op: &Op, inputs: &[Array]) -> Result<Self> {
        let outputs = lanefold_cpu::evaluate(op, inputs)?;
        let slack = match op {
            Op::EngramGate(_) => engram::gate_slack(&inputs[2], &outputs[0]),
            _ => Vec::new(),
        };
        Ok(Self { op: op.clone(), outputs, slack })
    }

    /// The largest relative error of any row, if all are close enough.
    pub fn compare(&self, outputs: &[Array]) -> Result<f64, Mismatch> {
        if outputs.len() != self.outputs.len() {
            return Err(Mismatch(format!(
                "{} outputs, expected {}",
                outputs.len(),
                self.outputs.len()
            )));
        }
        let (mut worst, mut slack) = (0.0, &self.slack[..]);
        for ((name, got), want) in self.op.outputs().iter().zip(outputs).zip(&self.outputs) {
            let error = compare(got, want, std::mem::take(&mut slack));
            worst = error.map_err(|problem| Mismatch(format!("{name} {problem}")))?.max(worst);
        }
        Ok(worst)
    }
}

fn compare(got: &Array, want: &Array, slack: &[f64]) -> Result<f64, String> {
    if got.desc() != want.desc() {
        return Err(format!("is {:?}, expected {:?}", got.desc(), want.desc()));
    }
    let tolerance = match want.dtype() {
        DType::F32 => 1e-5,
        DType::F16 => 1e-3,
        DType::BF16 => 8e-3,
        _ if got == want => return Ok(0.0),
        _ => return Err("differs from the reference".into()),
    };
    let width = want.shape().last().map_or(1, |&width| width.max(1));
    let mut worst = 0.0;
    for (row, (got, want)) in
        got.to_f64().chunks(width).zip(want.to_f64().chunks(width)).enumerate()
    {
        let (mut difference, mut size) = (0.0, 0.0);
        for (column, (&got, &want)) in got.iter().zip(want).enumerate() {
            if got.is_finite() && want.is_finite() {
                difference += (got - want).powi(2);
                size += want.powi(2);
            } else if got != want && !(got.is_nan() && want.is_nan()) {
                return Err(format!("has {got} in row {row}, column {column}, expected {want}"));
            }
        }
        let error = if difference == 0.0 { 0.0 } else { f64::sqrt(difference / size) };
        let allowed = tolerance + slack.get(row).unwrap_or(&0.0);
        if error > allowed {
            return Err(format!(
                "has a relative error of {error:.2e} in row {row}, above {allowed:.0e}"
            ));
        }
        worst = error.max(worst);
    }
    Ok(worst)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(got: [f64; 2], want: [f64; 2]) -> Result<f64, String> {
        let array = |values| Array::from_values(DType::F32, &[1, 2], values).unwrap();
        compare(&array(got), &array(want), &[])
    }

    #[test]
    fn special_values_must_match_both_ways() {
        let (nan, infinity) = (f64::NAN, f64::INFINITY);
        assert_eq!(verdict([nan, infinity], [nan, infinity]), Ok(0.0));
        assert!(verdict([nan, 1.0], [1.0, 1.0]).is_err());
        assert!(verdict([1.0, 1.0], [nan, 1.0]).is_err());
        assert!(verdict([infinity, 1.0], [-infinity, 1.0]).is_err());
        assert!(verdict([nan, 2.0], [nan, 1.0]).is_err());
    }

    #[test]
    fn error_is_relative_to_the_row() {
        assert!(verdict([1000.0, 0.001], [1000.0, 0.0]).is_ok());
        assert!(verdict([1e-20, 0.0], [1.1e-20, 0.0]).is_err());
        assert!(verdict([1e-20, 0.0], [0.0, 0.0]).is_err());
    }
}
