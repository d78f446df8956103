use serde::Serialize;

use crate::Caps;

/// What nearly every GPU with cooperative matrices runs them at.
const USUAL_SUBGROUP: u32 = 32;

/// A workgroup of subgroups that multiply fragments, for `lib/matrices`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Matrices {
    /// Of a fragment.
    pub side: u32,
    /// Subgroups, if they have the size that is planned for.
    pub parts: u32,
    pub workgroup: u32,
    /// They cannot have any other.
    known: bool,
    /// Fragments are loaded from arrays of vectors, which is faster. Metal's 8 x 8 ones cannot be.
    vectors: bool,
}

impl Matrices {
    /// `None` if the device has none. `parts` is a multiple of 4, which makes whole subgroups of any size.
    pub(crate) fn new(caps: &Caps, parts: u32) -> Option<Self> {
        let (side, sizes) =
            caps.matrix_tile.zip(caps.subgroups).filter(|_| caps.f16 && !caps.browser)?;
        let workgroup = parts * USUAL_SUBGROUP.clamp(sizes.min(), sizes.max());
        Some(Self { side, parts, workgroup, known: sizes.min() == sizes.max(), vectors: side > 8 })
    }
}
