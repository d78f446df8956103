//! GPU time by kernel.
