//! The Engram layer: a memory of n-grams, gated into a model's hidden state. `docs/engram.md` has an example.

mod hashing;
mod parameters;
mod table;

use lanefold::{DType, Error, Result, Tensor};

use hashing::Hasher;
pub use hashing::Hashing;
pub use parameters::Parameters;
pub use table::{Lookup, Table};

const NEW: &str = "Engram::new";

/// One layer. For hidden states x of `[B, T, G, D]`:
///
/// ```text
/// key, value = projection · the rows that each token's n-grams pick, end to end
/// u          = engram_gate(key, x, value)
/// x         += u                                       in DeepSeek-V4.1's form
/// x         += u + silu(conv(rms(u) · norm_scale))     in the paper's, with a dilation of the longest n-gram
/// ```
///
/// Call [`Engram::look_up`] as soon as the ids are known, and [`Engram::add_to`] where the layer stands.
#[derive(Clone, Debug)]
pub struct Engram {
    hasher: Hasher,
    table: Table,
    parameters: Parameters,
    dtype: DType,
}

/// What an [`Engram`] remembers of a batch of sequences between calls. A clone is a branch of them.
#[derive(Clone, Debug)]
pub struct State {
    sequences: usize,
    ids: Option<Tensor>,
    conv: Option<Tensor>,
}

impl State {
    /// The start of this many sequences.
    pub fn new(sequences: usize) -> Self {
        Self { sequences, ids: None, conv: None }
    }
}

impl Engram {
    /// A layer for hidden states of `dtype`.
    pub fn new(
        hashing: Hashing,
        table: Table,
        parameters: Parameters,
        dtype: DType,
    ) -> Result<Self> {
        let [rows, row_width] = table.shape();
        let hasher = Hasher::new(hashing, rows, &table.index_device())?;
        let scale = &parameters.key_norm_scale;
        let &[streams, width] = scale.shape() else {
            let problem = format!("has shape {:?}, expected [streams, width]", scale.shape());
            return Err(Error::argument(NEW, "key_norm_scale", problem));
        };
        if *scale.device() != table.device {
            return Err(Error::argument(NEW, "key_norm_scale", "is not on the table's device"));
        }
        let (heads, shape) = (hasher.heads(), parameters.projection_shape());
        let expected = [(streams + 1).saturating_mul(width), heads.saturating_mul(row_width)];
        if shape != expected {
            let problem = format!(
                "has shape {shape:?}, expected {expected:?} for {streams} keys and a value of \
                 {width}, from {heads} rows of {row_width}"
            );
            return Err(Error::argument(NEW, "projection", problem));
        }
        parameters.check(dtype, hasher.max_ngram_size())?;
        Ok(Self { hasher, table, parameters, dtype })
    }

    /// Starts to fetch the rows for the next tokens of every sequence, and does not wait for them.
    ///
    /// `ids` holds each sequence's in turn, and as many of each. Their lookups must be added in the same order.
    pub fn look_up(&self, ids: &[u32], state: &mut State) -> Result<Lookup> {
        let (len, sequences) = (ids.len(), state.sequences);
        if !len.is_multiple_of(sequences) {
            let problem = format!("has {len}, expected as many for each of {sequences} sequences");
            return Err(Error::argument("Engram::look_up", "ids", problem));
        }
        let shape = [sequences, len / sequences.max(1)];
        let (index, present) = self.hasher.hash(ids, shape, state.ids.as_ref())?;
        let lookup = self.table.look_up(&index, self.dtype)?;
        state.ids = Some(present);
        Ok(lookup)
    }

    /// Adds the layer's output to `hidden`, in place. The gate is shut where `mask`, a bool `[B, T]`, is false.
    pub fn add_to<'a>(
        &self,
        hidden: &Tensor,
        lookup: Lookup,
        mask: impl Into<Option<&'a Tensor>>,
        state: &mut State,
    ) -> Result<()> {
        let (dtype, [batch, tokens]) = (self.dtype, lookup.shape);
        let expected = [&lookup.shape, self.parameters.key_norm_scale.shape()].concat();
        if (hidden.dtype(), hidden.shape()) != (dtype, &expected) {
            let (got, shape) = (hidden.dtype(), hidden.shape());
            let problem = format!("is {got} {shape:?}, expected {dtype} {expected:?}");
            return Err(Error::argument("Engram::add_to", "hidden", problem));
        }
        let joined = [batch, tokens, self.parameters.projection_shape()[1]];
        let (rows, dilation) =
            (lookup.into_rows()?.reshape(&joined)?, self.hasher.max_ngram_size());
        state.conv =
            self.parameters.add_to(hidden, &rows, mask.into(), dilation, state.conv.as_ref())?;
        Ok(())
    }
}
