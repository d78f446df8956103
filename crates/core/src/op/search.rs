use super::{Names, Operand, Parser, Rule, present};
use crate::{DType, Desc, Result};

pub(super) const PARSERS: &[(&str, Parser)] =
    &[(NAME, |attrs| Ok(PolarScan { radii: attrs.has_input("radii") }.into()))];

const NAME: &str = "polar_scan";

/// Scores compressed vectors, which keep a radius and a bin of angles for each pair of coordinates.
///
/// ```text
/// output[query, vector] = sum over pairs of radius[vector, pair] · table[query, pair, codes[vector, pair] % 16]
/// ```
///
/// | operand | shape | dtype |
/// | --- | --- | --- |
/// | `table` | `[queries, pairs, 16]` | f32 |
/// | `codes` | `[.., groups, width]`, which make the pairs; the width is 4, 8 or 16 | u8 |
/// | `radii` | as `codes`; without it, a radius is `codes / 16 + 0.5`, from the high nibble | f32 |
/// | `output` | `[queries, ..]` | f32 |
///
/// A GPU reads fastest where a group is 16 bytes, and the same group of 32 vectors or more lies together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PolarScan {
    /// Whether `radii` is an input.
    pub radii: bool,
}

impl PolarScan {
    /// The bins that a turn is cut into, and the levels of a radius that shares their byte.
    pub const BINS: usize = 16;
}

impl Rule for PolarScan {
    fn name(&self) -> &'static str {
        NAME
    }

    fn inputs(&self) -> Names {
        present([("table", true), ("codes", true), ("radii", self.radii)])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (table, codes) = (&inputs[0], &inputs[1]);
        let [queries, ..] = table.axes(["queries", "pairs", "bins"])?;
        table.expect_dtype(&[DType::F32])?;
        codes.expect_dtype(&[DType::U8])?;
        let Some((vectors, &[groups, width @ (4 | 8 | 16)])) = codes.shape().split_last_chunk()
        else {
            return Err(codes.error(format!(
                "has shape {:?}, expected [.., groups, width] with a width of 4, 8 or 16",
                codes.shape()
            )));
        };
        table.expect_shape(&[queries, groups.saturating_mul(width), Self::BINS], Some(codes))?;
        if let Some(radii) = inputs.get(2) {
            radii.expect_dtype(&[DType::F32])?;
            radii.expect_shape(codes.shape(), Some(codes))?;
        }
        Ok(vec![self.output(DType::F32, &[&[queries], vectors].concat())?])
    }
}
