use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// The type of a tensor's elements. All are stored little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// IEEE 754 single precision.
    F32,
    /// IEEE 754 half precision.
    F16,
    /// The upper half of an `F32`.
    BF16,
    /// A signed 32-bit integer.
    I32,
    /// An unsigned 32-bit integer.
    U32,
    /// A signed 64-bit integer.
    I64,
    /// An unsigned byte.
    U8,
    /// A byte that is 0 or 1.
    Bool,
}

impl DType {
    /// Every dtype.
    pub const ALL: &[Self] =
        &[Self::F32, Self::F16, Self::BF16, Self::I32, Self::U32, Self::I64, Self::U8, Self::Bool];

    /// The floating-point dtypes.
    pub const FLOATS: &[Self] = &[Self::F32, Self::F16, Self::BF16];

    /// The dtypes that an index may have.
    pub const INDICES: &[Self] = &[Self::I32, Self::U32, Self::I64, Self::U8];

    /// Significant bits in a value.
    pub const fn precision(self) -> u32 {
        match self {
            Self::F32 => 24,
            Self::F16 => 11,
            Self::BF16 => 8,
            Self::Bool => 1,
            _ => 8 * self.size() as u32,
        }
    }

    /// Bytes in one element.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::I64 => 8,
        }
    }

    /// Whether this is one of [`DType::FLOATS`].
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16)
    }

    /// The lower-case name, which [`FromStr`] reads back.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::Bool => "bool",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|dtype| dtype.name() == name);
        found.copied().ok_or_else(|| Error::unknown("dtype", name, Self::ALL))
    }
}
