//! The manual's pages, whose examples are doctests.
#![cfg(doctest)]

#[doc = include_str!("../docs/engram.md")]
struct Engram;

#[doc = include_str!("../docs/generation.md")]
struct Generation;

#[doc = include_str!("../docs/integrating.md")]
struct Integrating;

#[doc = include_str!("../docs/models.md")]
struct Models;

#[doc = include_str!("../docs/replay.md")]
struct Replay;

#[doc = include_str!("../docs/search.md")]
struct Search;

#[doc = include_str!("../docs/tensors.md")]
struct Tensors;
