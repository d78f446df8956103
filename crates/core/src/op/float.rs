use std::fmt;

/// An f32 that is compared by its bits, so that an op can be a cache key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Float(u32);

impl Float {
    pub(super) const fn new(value: f32) -> Self {
        Self(value.to_bits())
    }

    pub(super) fn get(self) -> f32 {
        f32::from_bits(self.0)
    }
}

impl fmt::Debug for Float {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
