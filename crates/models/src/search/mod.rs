//! Search over compressed vectors.
