//! How near an output must come to the reference's. `docs/ops.md` gives the reasons.

use lanefold_core::op::Precision;
use lanefold_core::{Array, DType, Op, Result, Scalar};

/// The relative error allowed in an f32 result.
pub(crate) const F32_TOLERANCE: f64 = 1e-5;

/// One unit in the last place of an f32, relative to the value, at most.
pub(crate) const ROUNDING: f64 = f32::EPSILON as f64;

/// What a short chain of arithmetic, or a sum in any sensible order, loses of the size of its terms.
pub(crate) const FEW_ROUNDINGS: f64 = 8.0 * ROUNDING;

/// Under every allowance, any NaN equals any other, and nothing else.
///
/// The vectors hold slack: more absolute error for each element, where the op itself is ill-conditioned.
/// An empty one gives none.
#[derive(Debug)]
pub(crate) enum Allowance {
    /// The same values, down to the sign of a zero.
    Identical,
    /// The same values, with -0 equal to 0.
    Equal,
    /// A relative error in each element.
    Elements(Vec<f64>),
    /// A relative L2 error in each row.
    Rows(Vec<f64>),
}

impl Allowance {
    /// For an op that adds up its float inputs. Terms may cancel, so the slack follows their magnitudes.
    pub(crate) fn for_sums(op: &Op, inputs: &[Array]) -> Result<Self> {
        Self::of_magnitudes(op, inputs, FEW_ROUNDINGS).map(Self::Elements)
    }

    /// The same, for an op whose terms are products of its inputs.
    pub(crate) fn for_sums_of_products(op: &Op, inputs: &[Array]) -> Result<Self> {
        let totals = Self::of_magnitudes(op, inputs, 1.0)?.into_iter();
        Ok(Self::Elements(totals.map(|total| total * FEW_ROUNDINGS).collect()))
    }

    /// The op's first output, with each float input replaced by its magnitude times `scale`, in f32.
    fn of_magnitudes(op: &Op, inputs: &[Array], scale: f64) -> Result<Vec<f64>> {
        let magnitudes = inputs.iter().map(|input| {
            if !input.dtype().is_float() {
                return Ok(input.clone());
            }
            let values = input.values().map(|value| value.to_f64().abs() * scale);
            Array::from_values(DType::F32, input.shape(), values)
        });
        let totals = lanefold_cpu::evaluate(op, &magnitudes.collect::<Result<Vec<_>>>()?)?;
        Ok(totals[0].to_f64())
    }
}

/// The least difference that counts in a float dtype: its subnormals' step, or all of them if they may flush.
pub(crate) fn floor(dtype: DType) -> f64 {
    if dtype == DType::F16 { 2_f64.powi(-24) } else { f32::MIN_POSITIVE.into() }
}

/// One unit in the last place of a finite `value` of a float dtype, and no less than the [`floor`].
pub(crate) fn ulp(value: f64, dtype: DType) -> f64 {
    let binade = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
    (binade / f64::from(1 << (dtype.precision() - 1))).max(floor(dtype))
}

/// How far an operand of a product may move on its way in. WGSL lets a conversion round either way.
pub(crate) fn narrowing(value: f64, precision: Precision) -> f64 {
    let stays =
        precision == Precision::Exact || Scalar::Float(value).cast(DType::F16).to_f64() == value;
    if stays { 0.0 } else { ulp(value, DType::F16) }
}

/// The relative error allowed in a row of a float dtype. In 16 bits, it is one unit in the last place.
pub(crate) fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => 1e-3,
        DType::BF16 => 8e-3,
        _ => F32_TOLERANCE,
    }
}
