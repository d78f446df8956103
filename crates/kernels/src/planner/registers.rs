//! How a kernel holds each dtype while it computes.

use lanefold_core::DType;

/// The WGSL type that holds a value of `dtype`.
pub(crate) fn register(dtype: DType) -> &'static str {
    match dtype {
        DType::I64 => "int64",
        dtype => widened(dtype).name(),
    }
}

/// The dtype that stores a register with no rounding.
pub(crate) fn widened(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        DType::U8 | DType::Bool => DType::U32,
        dtype => dtype,
    }
}

/// The dtype of the keys that `order_*` makes of `dtype`.
pub(crate) fn key_dtype(dtype: DType) -> DType {
    if dtype == DType::I64 { DType::I64 } else { DType::I32 }
}
