use super::attrs::Attr;
use crate::DType;

/// What a matmul, convolution or attention may do to its operands. Sums are in f32 either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// May round them to f16, where a magnitude above 65,504 overflows.
    Fast,
    /// Narrows nothing.
    Exact,
}

impl Precision {
    /// Exact wherever an operand could overflow f16 with nothing to hint at it.
    pub(super) fn usual_for(dtypes: &[DType]) -> Self {
        let all_f32 = dtypes.iter().all(|&dtype| dtype == DType::F32);
        if all_f32 || dtypes.contains(&DType::BF16) { Self::Exact } else { Self::Fast }
    }
}

impl Attr for Precision {
    const EXPECTED: &str = "fast or exact";
    fn read(text: &str) -> Option<Self> {
        match text {
            "fast" => Some(Self::Fast),
            "exact" => Some(Self::Exact),
            _ => None,
        }
    }
}
