use std::fmt::Display;
use std::path::PathBuf;

/// The result of anything in Lanefold that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Each message stands alone, ready to show to a user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An operand or attribute breaks the op's rule.
    #[error("{op}: {name} {problem}")]
    #[non_exhaustive]
    Argument {
        /// The op that was called.
        op: &'static str,
        /// The operand or attribute at fault.
        name: String,
        /// What came, and what was expected.
        problem: String,
    },
    /// An index, position, offset or length points outside its tensor.
    ///
    /// A GPU gives it at every later read and sync, until [`clear_index_error`](crate::Backend::clear_index_error).
    #[error("{op}: {name} {problem}")]
    #[non_exhaustive]
    IndexOutOfRange {
        /// The op that met it.
        op: &'static str,
        /// The operand that holds it.
        name: &'static str,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The call is valid, but this back end cannot run it.
    #[error("{op} is not supported here: {reason}")]
    #[non_exhaustive]
    Unsupported {
        /// The op that was called.
        op: &'static str,
        /// What the back end lacks.
        reason: String,
    },
    /// A shape, range, name or buffer that makes no sense, outside any op.
    #[error("{0}")]
    Invalid(String),
    /// An allocation failed. Existing buffers are intact.
    #[error("out of memory allocating {bytes} bytes{}", within(*.budget))]
    #[non_exhaustive]
    OutOfMemory {
        /// What was asked for.
        bytes: u64,
        /// The budget that it would have passed, if that was the cause.
        budget: Option<u64>,
    },
    /// There is no such device, or it cannot do one thing that it was asked to.
    #[error("{0}")]
    Device(String),
    /// The device has gone, or has refused queued work. Every later call says so, but a new one may be opened.
    #[error("{0}")]
    DeviceLost(String),
    /// A file cannot be read, written or understood.
    #[error("{}: {problem}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
}

impl Error {
    /// An [`Error::Argument`]. `problem` continues a sentence that starts with `name`.
    pub fn argument(op: &'static str, name: impl Display, problem: impl Display) -> Self {
        Self::Argument { op, name: name.to_string(), problem: problem.to_string() }
    }

    /// An [`Error::Unsupported`].
    pub fn unsupported(op: &'static str, reason: impl Display) -> Self {
        Self::Unsupported { op, reason: reason.to_string() }
    }

    /// An [`Error::OutOfMemory`] of the machine's own.
    pub fn out_of_memory(bytes: u64) -> Self {
        Self::OutOfMemory { bytes, budget: None }
    }

    /// An [`Error::OutOfMemory`] that a budget caused.
    #[doc(hidden)]
    pub fn over_budget(bytes: u64, budget: u64) -> Self {
        Self::OutOfMemory { bytes, budget: Some(budget) }
    }

    /// An [`Error::File`].
    pub fn file(path: impl Into<PathBuf>, problem: impl Display) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }

    /// An [`Error::Invalid`] for a name that is none of the `known` ones.
    #[doc(hidden)]
    pub fn unknown(kind: &str, name: &str, known: impl IntoIterator<Item: Display>) -> Self {
        let known: Vec<_> = known.into_iter().map(|name| name.to_string()).collect();
        Self::Invalid(format!("unknown {kind} `{name}`; expected one of: {}", known.join(", ")))
    }
}

fn within(budget: Option<u64>) -> String {
    budget.map(|budget| format!(", within a budget of {budget}")).unwrap_or_default()
}
