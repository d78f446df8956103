//! `lanefold generate`.
