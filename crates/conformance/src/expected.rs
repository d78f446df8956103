use lanefold_core::{Array, DType, Op, Result, Scalar};

use crate::allowance::{Allowance, F32_TOLERANCE, floor, tolerance, ulp};
use crate::table::allowances;

/// What the CPU reference computes for some inputs, and how near a back end must come.
///
/// Integers, and floats that are only moved or chosen, must be exact. Norms, softmax, rope and the gate are
/// judged by the row, and other floats by the element, to a relative error of 1e-5 in f32 and one unit in
/// the last place in 16 bits. More is allowed only where the op is ill-conditioned, as in a sum that
/// cancels, or where its precision lets it narrow its operands. NaNs and infinities must match.
#[derive(Debug)]
pub struct Expected {
    op: Op,
    outputs: Vec<(Array, Allowance)>,
}

/// The first place where outputs are wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(String);

impl Expected {
    /// Runs the reference.
    pub fn new(op: &Op, inputs: &[Array]) -> Result<Self> {
        let outputs = lanefold_cpu::evaluate(op, inputs)?;
        let allowances = allowances(op, inputs, &outputs)?;
        Ok(Self { op: op.clone(), outputs: outputs.into_iter().zip(allowances).collect() })
    }

    /// Expects only the first `count` outputs.
    #[must_use]
    #[doc(hidden)]
    pub fn first_outputs(mut self, count: usize) -> Self {
        self.outputs.truncate(count);
        self
    }

    /// The largest relative error of any row or element, if all are close enough.
    pub fn compare(&self, outputs: &[Array]) -> Result<f64, Mismatch> {
        let (got, expected) = (outputs.len(), self.outputs.len());
        if got != expected {
            return Err(Mismatch(format!("{got} outputs, expected {expected}")));
        }
        let mut worst = 0.0;
        for ((name, got), (want, allowance)) in
            self.op.outputs().iter().zip(outputs).zip(&self.outputs)
        {
            let error = compare(got, want, allowance);
            worst = error.map_err(|problem| Mismatch(format!("{name} {problem}")))?.max(worst);
        }
        Ok(worst)
    }
}

fn compare(got: &Array, want: &Array, allowance: &Allowance) -> Result<f64, String> {
    if got.desc() != want.desc() {
        return Err(format!("is {:?}, expected {:?}", got.desc(), want.desc()));
    }
    if got == want {
        return Ok(0.0);
    }
    let pair = Pair { got, want, dtype: want.dtype(), width: *want.shape().last().unwrap_or(&1) };
    match allowance {
        Allowance::Identical => pair.exactly(true),
        Allowance::Equal => pair.exactly(false),
        Allowance::Elements(slack) => pair.by_element(slack),
        Allowance::Rows(slack) => pair.by_row(slack),
    }
}

/// An output beside the reference's. Neither is empty.
struct Pair<'a> {
    got: &'a Array,
    want: &'a Array,
    dtype: DType,
    width: usize,
}

impl Pair<'_> {
    fn exactly(&self, zeros_have_signs: bool) -> Result<f64, String> {
        let same = |(got, want): (Scalar, Scalar)| match (got, want) {
            (Scalar::Float(a), Scalar::Float(b)) => {
                alike(a, b) && (a != 0.0 || !zeros_have_signs || got == want)
            }
            _ => got == want,
        };
        self.all(self.got.values().zip(self.want.values()).map(same))?;
        // Any byte but 0 reads as true, so a bool that was never stored shows only in its byte.
        match self.got.bytes().iter().position(|&byte| byte > 1) {
            Some(at) if self.dtype == DType::Bool => {
                Err(format!("has the byte {} {}, expected 1", self.got.bytes()[at], self.place(at)))
            }
            _ => Ok(0.0),
        }
    }

    fn by_element(&self, slack: &[f64]) -> Result<f64, String> {
        let (mut worst, unit) = (0.0_f64, tolerance(self.dtype));
        self.all(self.floats(slack).map(|(got, want, slack)| {
            let in_f32 = slack.max(F32_TOLERANCE * want.abs());
            if !got.is_finite() || !want.is_finite() {
                // An error that is allowed may carry the largest floats over the edge.
                let furthest = Scalar::Float(want + in_f32.copysign(want)).cast(self.dtype);
                return alike(got, want) || got.is_infinite() && got == furthest.to_f64();
            }
            let error = (got - want).abs();
            // Near zero, the error is reported against the size that the slack or the floor stands for.
            worst = worst.max(error / (in_f32 / F32_TOLERANCE).max(floor(self.dtype) / unit));
            error
                <= in_f32
                    + if self.dtype == DType::F32 {
                        floor(self.dtype)
                    } else {
                        ulp(want, self.dtype)
                    }
        }))?;
        Ok(worst)
    }

    fn by_row(&self, slack: &[f64]) -> Result<f64, String> {
        let finite = |got: f64, want: f64| got.is_finite() && want.is_finite();
        self.all(self.floats(slack).map(|(got, want, _)| finite(got, want) || alike(got, want)))?;

        let allowed = tolerance(self.dtype);
        let (mut floats, mut worst, floor) = (self.floats(slack), 0.0_f64, floor(self.dtype));
        for row in 0..self.want.desc().layout().len() / self.width {
            let (mut excess, mut size) = (0.0, 0.0);
            for (got, want, slack) in floats.by_ref().take(self.width) {
                if finite(got, want) {
                    excess += ((got - want).abs() - slack - floor).max(0.0).powi(2);
                    size += want.powi(2);
                }
            }
            let error = if excess == 0.0 { 0.0 } else { f64::sqrt(excess / size) };
            if error > allowed {
                return Err(format!(
                    "has a relative error of {error:.2e} in row {row}, above {allowed:.0e}"
                ));
            }
            worst = worst.max(error);
        }
        Ok(worst)
    }

    /// Each element, with the reference's and its slack.
    fn floats(&self, slack: &[f64]) -> impl Iterator<Item = (f64, f64, f64)> {
        let slack = slack.iter().copied().chain(std::iter::repeat(0.0));
        let pairs = self.got.values().zip(self.want.values());
        pairs.zip(slack).map(|((got, want), slack)| (got.to_f64(), want.to_f64(), slack))
    }

    /// Describes the first element whose verdict is false, if any is.
    fn all(&self, verdicts: impl Iterator<Item = bool>) -> Result<(), String> {
        let mut wrong = verdicts.enumerate().filter(|&(_, right)| !right);
        let Some((at, _)) = wrong.next() else { return Ok(()) };
        let [got, want] = [self.got, self.want].map(|array| match array.get(at) {
            Some(Scalar::Float(value)) => format!("{:?}", value as f32),
            value => value.map(|value| value.to_string()).unwrap_or_default(),
        });
        let (place, count, len) = (self.place(at), 1 + wrong.count(), self.want.values().len());
        Err(format!("has {got} {place}, expected {want} ({count} of {len} wrong)"))
    }

    fn place(&self, at: usize) -> String {
        format!("in row {}, column {}", at / self.width, at % self.width)
    }
}

fn alike(a: f64, b: f64) -> bool {
    a == b || a.is_nan() && b.is_nan()
}

#[cfg(test)]
mod tests {
    use super::Allowance::{Elements, Equal, Identical, Rows};
    use super::*;

    fn passes(allowance: &Allowance, dtype: DType, got: [f64; 2], want: [f64; 2]) -> bool {
        let array = |values| Array::from_values(dtype, &[1, 2], values).unwrap();
        compare(&array(got), &array(want), allowance).is_ok()
    }

    #[test]
    fn special_values_must_match_both_ways() {
        let (nan, infinity) = (f64::NAN, f64::INFINITY);
        for allowance in [Identical, Equal, Elements(vec![1.0; 2]), Rows(vec![0.1; 2])] {
            let passes = |got, want| passes(&allowance, DType::F32, got, want);
            assert!(passes([-nan, infinity], [nan, infinity]));
            assert!(!passes([nan, 1.0], [1.0, 1.0]));
            assert!(!passes([1.0, 1.0], [nan, 1.0]));
            assert!(!passes([infinity, 1.0], [-infinity, 1.0]));
            assert!(!passes([infinity, 1.0], [3e38, 1.0]));
            assert!(!passes([f32::MAX.into(), 1.0], [infinity, 1.0]));
            assert!(!passes([nan, 3.0], [nan, 1.0]));
        }
    }

    #[test]
    fn error_is_relative_to_the_row_or_to_the_element() {
        let (rows, elements) = (Rows(Vec::new()), Elements(Vec::new()));
        assert!(passes(&rows, DType::F32, [1000.0, 0.001], [1000.0, 0.0]));
        assert!(!passes(&elements, DType::F32, [1000.0, 0.001], [1000.0, 0.0]));
        for allowance in [rows, elements] {
            assert!(!passes(&allowance, DType::F32, [1e-20, 0.0], [1.1e-20, 0.0]));
            assert!(!passes(&allowance, DType::F32, [1e-20, 0.0], [0.0, 0.0]));
            assert!(passes(&allowance, DType::F32, [0.0, 0.0], [1e-39, 0.0]));
        }
    }

    #[test]
    fn sixteen_bits_may_be_one_unit_out() {
        for (dtype, value) in [(DType::F16, 1024.0), (DType::BF16, 128.0)] {
            assert!(passes(&Elements(Vec::new()), dtype, [value + 1.0, 0.0], [value, 0.0]));
            assert!(!passes(&Elements(Vec::new()), dtype, [value + 2.0, 0.0], [value, 0.0]));
            assert!(!passes(&Equal, dtype, [value + 1.0, 0.0], [value, 0.0]));
        }
    }

    #[test]
    fn only_a_move_must_keep_the_sign_of_zero() {
        assert!(passes(&Equal, DType::F32, [0.0, 1.0], [-0.0, 1.0]));
        assert!(!passes(&Identical, DType::F32, [0.0, 1.0], [-0.0, 1.0]));
    }

    #[test]
    fn integers_and_bools_are_compared_to_the_last_bit() {
        let long = |value: i64| Array::from_values(DType::I64, &[], [value]).unwrap();
        assert!(compare(&long(i64::MAX - 1), &long(i64::MAX), &Identical).is_err());
        let flag = |byte| Array::new(DType::Bool, &[], vec![byte]).unwrap();
        assert!(compare(&flag(0xff), &flag(1), &Identical).is_err());
    }
}
