//! Kinds of fault that GPU tensor libraries are prone to, each with a small input that exposes it.

mod layout;
mod limits;
mod maths;
mod portability;
mod precision;
mod products;
mod runtime;
