use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use half::{bf16, f16};

use crate::{DType, Error, Result};

/// One number of any dtype. A bool is the integer 0 or 1. Equality is of bits, so a NaN equals itself.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    /// A value of a float dtype.
    Float(f64),
    /// A value of any other.
    Int(i64),
}

impl Scalar {
    /// The value, which is exact for all but an integer beyond 2⁵³.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Float(value) => value,
            Self::Int(value) => value as f64,
        }
    }

    /// The value, truncated and saturated if it is a float.
    pub fn to_i64(self) -> i64 {
        match self {
            Self::Float(value) => value as i64,
            Self::Int(value) => value,
        }
    }

    /// Converts as a cast does.
    ///
    /// To a float, it goes by way of f32 and rounds to nearest even. A float becomes an integer by
    /// truncating and saturating, with NaN as 0. Integers wrap. Anything but zero is true.
    pub fn cast(self, dtype: DType) -> Self {
        let single = match self {
            Self::Float(value) => value as f32,
            Self::Int(value) => value as f32,
        };
        match (dtype, self) {
            (DType::F32, _) => single.into(),
            (DType::F16, _) => f16::from_f32(single).into(),
            (DType::BF16, _) => bf16::from_f32(single).into(),
            (DType::Bool, _) => (self.to_f64() != 0.0).into(),
            (DType::I64, _) => self.to_i64().into(),
            (DType::I32, Self::Float(value)) => (value as i32).into(),
            (DType::U32, Self::Float(value)) => (value as u32).into(),
            (DType::U8, Self::Float(value)) => (value as u8).into(),
            (DType::I32, Self::Int(value)) => (value as i32).into(),
            (DType::U32, Self::Int(value)) => (value as u32).into(),
            (DType::U8, Self::Int(value)) => (value as u8).into(),
        }
    }

    /// The value as arithmetic in `dtype` takes it, or `None` if an integer dtype cannot hold it.
    pub(crate) fn as_constant(self, dtype: DType) -> Option<Self> {
        if dtype.is_float() {
            return Some(self.cast(DType::F32));
        }
        let cast = self.cast(dtype);
        (cast.to_f64() == self.to_f64() && cast.to_i64() == self.to_i64()).then_some(cast)
    }

    fn key(self) -> (bool, u64) {
        match self {
            Self::Float(value) => (true, value.to_bits()),
            Self::Int(value) => (false, value as u64),
        }
    }
}

macro_rules! conversions {
    ($variant:ident: $($type:ty),*) => {$(
        impl From<$type> for Scalar {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions!(Float: f64, f32, f16, bf16);
conversions!(Int: i64, i32, u32, u8, bool);

impl From<usize> for Scalar {
    fn from(value: usize) -> Self {
        i64::try_from(value).map_or(Self::Float(value as f64), Self::Int)
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
        }
    }
}

impl FromStr for Scalar {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        (text.parse().map(Self::Int).ok())
            .or_else(|| text.parse().map(Self::Float).ok())
            .or_else(|| text.parse::<bool>().map(Self::from).ok())
            .ok_or_else(|| Error::Invalid(format!("`{text}` is not a number")))
    }
}
