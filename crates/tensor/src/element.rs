use half::{bf16, f16};

use crate::DType;

/// A Rust type that is one of the [`DType`]s.
pub trait Element: sealed::Bytes + Copy + Send + 'static {
    /// Which one.
    const DTYPE: DType;
}

pub(crate) mod sealed {
    pub trait Bytes: Sized {
        fn to_bytes(elements: &[Self]) -> &[u8];
        fn from_bytes(bytes: &[u8]) -> Vec<Self>;
    }
}

macro_rules! numbers {
    ($($type:ty: $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Bytes for $type {
            fn to_bytes(elements: &[Self]) -> &[u8] {
                bytemuck::cast_slice(elements)
            }

            fn from_bytes(bytes: &[u8]) -> Vec<Self> {
                bytes.chunks_exact(size_of::<Self>()).map(bytemuck::pod_read_unaligned).collect()
            }
        }
    )*};
}

numbers!(f32: F32, f16: F16, bf16: BF16, i32: I32, u32: U32, i64: I64, u8: U8);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Bytes for bool {
    fn to_bytes(elements: &[Self]) -> &[u8] {
        bytemuck::cast_slice(elements)
    }

    fn from_bytes(bytes: &[u8]) -> Vec<Self> {
        bytes.iter().map(|&byte| byte != 0).collect()
    }
}
