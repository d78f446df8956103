//! Finding and reading weights.
