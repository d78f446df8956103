//! What carries a layer from one call to the next.

use std::sync::atomic::{AtomicU64, Ordering};

use lanefold::Tensor;

use super::table::Rows;

/// Names a layer, or a point in the history of a [`State`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mark(u64);

impl Mark {
    pub(super) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// What one [`Engram`](super::Engram) remembers of a batch of sequences between calls.
///
/// A clone is a branch of them. A lookup that was pending must be added to each branch.
#[derive(Clone, Debug)]
pub struct State {
    pub(super) layer: Mark,
    pub(super) sequences: usize,
    /// The hash has come this far, and `ids` are its history.
    pub(super) looked_up: Mark,
    pub(super) ids: Option<Tensor>,
    /// The same for the conv, which may lag behind.
    pub(super) added: Mark,
    pub(super) conv: Option<Tensor>,
}

/// The rows for some tokens, which may still be on their way to the device.
#[derive(Debug)]
#[must_use = "the state has moved on past its tokens, so pass it to `Engram::add_to`"]
pub struct Lookup {
    pub(super) start: Mark,
    pub(super) end: Mark,
    /// Sequences and tokens.
    pub(super) shape: [usize; 2],
    pub(super) rows: Rows,
}
