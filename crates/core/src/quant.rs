use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// How quantised weights are stored: each row is a run of blocks, held as u8.
///
/// All but [`Quant::Mxfp4`] and [`Quant::Mxfp8`] are GGUF's formats of the same name, byte for byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(non_camel_case_types)]
pub enum Quant {
    /// 32 values in 34 bytes.
    Q8_0,
    /// 32 values in 18 bytes.
    Q4_0,
    /// 32 values in 22 bytes.
    Q5_0,
    /// 256 values in 144 bytes.
    Q4_K,
    /// 256 values in 210 bytes.
    Q6_K,
    /// 32 values in 16 bytes, with a byte of scale in a tensor of its own, as gpt-oss's safetensors have them.
    Mxfp4,
    /// 32 values of FP8 E4M3 in 32 bytes, with an E8M0 byte of scale in a tensor of its own.
    Mxfp8,
}

impl Quant {
    /// Every format.
    pub const ALL: &[Self] =
        &[Self::Q8_0, Self::Q4_0, Self::Q5_0, Self::Q4_K, Self::Q6_K, Self::Mxfp4, Self::Mxfp8];

    const fn describe(self) -> (&'static str, usize, usize, &'static [usize]) {
        match self {
            Self::Q8_0 => ("q8_0", 32, 34, &[0]),
            Self::Q4_0 => ("q4_0", 32, 18, &[0]),
            Self::Q5_0 => ("q5_0", 32, 22, &[0]),
            Self::Q4_K => ("q4_k", 256, 144, &[0, 2]),
            Self::Q6_K => ("q6_k", 256, 210, &[208]),
            Self::Mxfp4 => ("mxfp4", 32, 16, &[]),
            Self::Mxfp8 => ("mxfp8", 32, 32, &[]),
        }
    }

    /// The name that [`FromStr`] reads back, in either case.
    pub const fn name(self) -> &'static str {
        self.describe().0
    }

    /// The values in a block.
    pub const fn block_len(self) -> usize {
        self.describe().1
    }

    /// The bytes in a block.
    pub const fn block_bytes(self) -> usize {
        self.describe().2
    }

    /// Where a block has its f16 scales. All its other bytes may hold anything.
    #[doc(hidden)]
    pub const fn scale_offsets(self) -> &'static [usize] {
        self.describe().3
    }

    /// Whether a second tensor holds a byte of scale for each block.
    pub const fn has_scales(self) -> bool {
        self.scale_offsets().is_empty()
    }
}

impl fmt::Display for Quant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Quant {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|format| format.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| Error::unknown("format", name, Self::ALL))
    }
}
