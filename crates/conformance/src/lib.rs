//! The cases that any Lanefold [`Backend`](lanefold_core::Backend) must pass, a third party's too.
//!
//! Each case lays its operands out in buffers that are otherwise full of NaN, runs one op, and checks the
//! outputs against the CPU reference and every other byte against what it held before.
//!
//! ```
//! use lanefold_conformance::{Outcome, cases};
//!
//! let backend = lanefold_cpu::Cpu::new();
//! for case in cases()?.iter().filter(|case| case.name().starts_with("softmax/")) {
//!     let outcome = pollster::block_on(case.run(&backend))?;
//!     assert!(matches!(outcome, Outcome::Passed(_)), "{}: {outcome}", case.name());
//! }
//! # Ok::<(), lanefold_core::Error>(())
//! ```

mod allowance;
mod case;
mod draft;
mod entry;
mod expected;
mod fill;
mod quick;
mod table;
mod trial;

mod attention;
mod causal;
mod conv;
mod engram;
mod experts;
mod hash;
mod index;
mod join;
mod map;
mod matmul;
mod norm;
mod quant;
mod random;
mod reduce;
mod rope;
mod sample;
mod search;
mod sequence;
mod softmax;
mod sort;

pub use case::{Case, Operand};
#[doc(hidden)]
pub use entry::{Entry, entries};
pub use expected::{Expected, Mismatch};
#[doc(hidden)]
pub use fill::normal;
pub use quick::quick_cases;
pub use table::{cases, example};
pub use trial::{Outcome, Trial};
