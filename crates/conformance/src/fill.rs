//! The data that inputs hold.

use std::f64::consts::{PI, TAU};

use fastrand::Rng;
use lanefold_core::{DType, Quant, Scalar};

/// How an input gets its values. Floats are never subnormal in f32, as a device may flush those.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fill {
    /// Standard normal floats, or integers of every magnitude.
    Random,
    /// A function of the row-major index and a standard normal value.
    Formula(fn(usize, f64) -> f64),
    /// An exact function of the row-major index.
    Integers(fn(i64) -> i64),
    /// These values, over and over.
    Cycle(&'static [f64]),
    /// Whole numbers from -3 to 3: full of ties, and exact in any sum.
    Small,
    /// `Small`, with a NaN, an infinity, a -0 or an extreme integer here and there.
    Spiked,
    /// Values whose product neither vanishes nor overflows: floats near ±1, or odd integers.
    Factors,
    /// The edge values in turn, once for each edge value, and then values of every magnitude.
    Edges,
    /// The same, but staying on each edge value, so that it meets every one of `Edges`.
    SlowEdges,
    /// Indices below this.
    Below(usize),
    /// The cumulative lengths of sequences of at most `tokens`, some of them empty and some full.
    Offsets { total: usize, tokens: usize },
    /// Quantised blocks of random codes, whose values are about 1 in size, or now and then far smaller.
    Blocks(Quant),
    /// Caches of `capacity` slots of `width` values: standard normal up to each of `lengths`, and then NaN.
    Stale { lengths: &'static [f64], capacity: usize, width: usize },
}

/// The number of edge values: each magnitude below, with both signs.
const EDGES: usize = 64;

/// Room for every pair of edge values and 1,907 more, ending in part of a word.
pub(crate) const EDGE_SHAPE: &[usize] = &[EDGES * EDGES + 1907];

#[rustfmt::skip]
const FLOAT_EDGES: [f64; EDGES / 2] = [
    0.0, f32::MAX as f64, f64::INFINITY, f64::NAN,
    // Tiny, and subnormal in f16.
    f32::MIN_POSITIVE as f64, 1e-30, 6e-8, 1e-4,
    // Ties in rounding, whole and broken exponents, and zeros of log and sin.
    0.5, 1.0, 1.00075, 1.5, 2.0, 2.5, 3.0, PI,
    // Where a careless GELU, tanh or sigmoid overflows inside.
    13.24, 20.625, 44.5, 88.5, 100.0, 1000.0,
    // The ends of the other dtypes, and the last binade with odd numbers.
    255.5, 65504.0, 65520.0, 8_388_609.0, (1_u64 << 31) as f64, (1_u64 << 32) as f64, (1_u64 << 63) as f64,
    1e6, 1e30, 3e38,
];

#[rustfmt::skip]
const INTEGER_EDGES: [i64; EDGES / 2] = [
    0, 1, 2, 3, i64::MAX, i64::MIN, 0x0123_4567_89ab_cdef,
    // Shift counts about each width.
    7, 8, 31, 32, 33, 63, 64, 65,
    // The ends of the narrower dtypes, and carries into the high word.
    127, 128, 255, 256, 65535, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 32, (1 << 32) + 1,
    // Ties in rounding to a float, and near ties that only the lowest bit settles.
    257, 259, 2049, (1 << 24) + 1, (1 << 24) + 3, (1 << 40) + (1 << 16) + 1, (1 << 53) + 1,
];

/// An endless stream of standard normal values, the same for the same `seed`.
pub fn normal(seed: u64) -> impl Iterator<Item = f64> {
    let mut rng = Rng::with_seed(seed);
    std::iter::repeat_with(move || gaussian(&mut rng))
}

/// Box and Muller's transform.
fn gaussian(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}

impl Fill {
    /// `len` values, which are yet to be cast to `dtype`.
    pub(crate) fn values(
        self,
        dtype: DType,
        len: usize,
        seed: u64,
    ) -> impl Iterator<Item = Scalar> {
        let (mut rng, mut offset, float) = (Rng::with_seed(seed), 0, dtype.is_float());
        (0..len).map(move |index| match self {
            Self::Formula(formula) => formula(index, gaussian(&mut rng)).into(),
            Self::Integers(formula) => formula(index as i64).into(),
            Self::Cycle(values) => values[index % values.len()].into(),
            Self::Edges if index < EDGES * EDGES => edge(dtype, index % EDGES),
            Self::SlowEdges if index < EDGES * EDGES => edge(dtype, index / EDGES),
            Self::Below(end) if dtype == DType::U8 => rng.i64(0..end.clamp(1, 256) as i64).into(),
            Self::Below(end) => rng.i64(0..end.max(1) as i64).into(),
            Self::Offsets { total, tokens } => {
                if index > 0 {
                    offset += sequence_len(&mut rng, total - offset, tokens, len - 1 - index);
                }
                Scalar::Int(offset as i64)
            }
            Self::Blocks(format) => {
                block_byte(&mut rng, format, index % format.block_bytes()).into()
            }
            Self::Stale { lengths, capacity, width } => {
                let (slot, cache) = (index / width % capacity, index / width / capacity);
                let is_live = (slot as f64) < lengths[cache % lengths.len()];
                if is_live { gaussian(&mut rng) } else { f64::NAN }.into()
            }
            _ if dtype == DType::Bool => rng.bool().into(),
            Self::Random if float => gaussian(&mut rng).into(),
            Self::Random | Self::Edges | Self::SlowEdges => any_magnitude(&mut rng, dtype),
            Self::Spiked if float && rng.u8(..12) == 0 => {
                [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0][rng.usize(..5)].into()
            }
            Self::Spiked if !float && rng.bool() => edge(dtype, rng.usize(..EDGES)),
            Self::Small | Self::Spiked => rng.i64(-3..=3).into(),
            Self::Factors if float => {
                (gaussian(&mut rng) / 64.0).exp().copysign(rng.f64() - 0.5).into()
            }
            Self::Factors => (rng.i64(..) | 1).into(),
        })
    }
}

fn edge(dtype: DType, number: usize) -> Scalar {
    let sign = if number.is_multiple_of(2) { 1 } else { -1 };
    if dtype.is_float() {
        FLOAT_EDGES[number / 2].copysign(sign as f64).into()
    } else {
        INTEGER_EDGES[number / 2].wrapping_mul(sign).into()
    }
}

/// Half of the floats stay near 1, where functions do most of their bending.
fn any_magnitude(rng: &mut Rng, dtype: DType) -> Scalar {
    if !dtype.is_float() {
        return (rng.i64(..) >> (63 - rng.u32(..dtype.precision()))).into();
    }
    let reach = if dtype == DType::F16 { 13 } else { 100 };
    let exponent = if rng.bool() { rng.i32(-3..5) } else { rng.i32(-reach..reach) };
    ((1.0 + rng.f64()) * 2_f64.powi(exponent)).copysign(rng.f64() - 0.5).into()
}

/// Any byte will do, except for the exponents of the f16 scales, and the NaNs of FP8.
fn block_byte(rng: &mut Rng, format: Quant, at: usize) -> u8 {
    let code_bits = match (format, at) {
        (Quant::Q8_0, 1) => 7,
        (Quant::Q4_0, 1) => 3,
        (Quant::Q5_0, 1) => 4,
        (Quant::Q4_K, 1) => 9,
        (Quant::Q4_K, 3) => 6,
        (Quant::Q6_K, 209) => 11,
        (Quant::Mxfp8, _) => return rng.u8(..0x7f) | rng.u8(..) & 0x80,
        _ => return rng.u8(..),
    };
    // Real files have many scales that are subnormal in f16.
    let exponent = if rng.u8(..16) == 0 { 0 } else { 15 - code_bits - rng.u8(..2) };
    rng.u8(..) & 0x83 | exponent << 2
}

/// A share of the `left` tokens, such that the rest fit in the `later` sequences.
fn sequence_len(rng: &mut Rng, left: usize, tokens: usize, later: usize) -> usize {
    let most = left.min(tokens);
    let least = left.saturating_sub(later * tokens).min(most);
    match rng.u8(..4) {
        0 => least,
        1 => most,
        _ => rng.usize(least..=most),
    }
}
