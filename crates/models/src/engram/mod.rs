//! The Engram layer: a memory of n-grams, gated into a model's hidden state. `docs/engram.md` has an example.

mod hashing;
mod parameters;
mod state;
mod table;

use lanefold::{DType, Error, Result, Tensor};

use hashing::Hasher;
pub use hashing::Hashing;
pub use parameters::Parameters;
use state::Mark;
pub use state::{Lookup, State};
pub use table::Table;

const NEW: &str = "Engram::new";
const LOOK_UP: &str = "Engram::look_up";
const ADD_TO: &str = "Engram::add_to";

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
    mark: Mark,
    hasher: Hasher,
    table: Table,
    parameters: Parameters,
    dtype: DType,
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
        Ok(Self { mark: Mark::unique(), hasher, table, parameters, dtype })
    }

    /// The start of this many sequences, for this layer and its clones alone.
    pub fn state(&self, sequences: usize) -> State {
        let start = Mark::unique();
        State { layer: self.mark, sequences, looked_up: start, ids: None, added: start, conv: None }
    }

    /// Starts to fetch the rows for the next tokens of every sequence, and does not wait for them.
    ///
    /// `ids` holds each sequence's in turn, and as many of each. Their lookups must be added in the same order.
    pub fn look_up(&self, ids: &[u32], state: &mut State) -> Result<Lookup> {
        self.expect_own(LOOK_UP, state)?;
        let (len, sequences) = (ids.len(), state.sequences);
        if !len.is_multiple_of(sequences) {
            let problem = format!("has {len}, expected as many for each of {sequences} sequences");
            return Err(Error::argument(LOOK_UP, "ids", problem));
        }
        let shape = [sequences, len / sequences.max(1)];
        let (index, present) = self.hasher.hash(ids, shape, state.ids.as_ref())?;
        let rows = self.table.look_up(&index, self.dtype)?;
        let lookup = Lookup { start: state.looked_up, end: Mark::unique(), shape, rows };
        (state.looked_up, state.ids) = (lookup.end, Some(present));
        Ok(lookup)
    }

    /// Adds the layer's output to `hidden`, in place. The gate is shut where `mask`, a bool `[B, T]`, is false.
    ///
    /// A call that is refused changes nothing, and may be made again with the same lookup.
    pub fn add_to<'a>(
        &self,
        hidden: &Tensor,
        lookup: &Lookup,
        mask: impl Into<Option<&'a Tensor>>,
        state: &mut State,
    ) -> Result<()> {
        self.expect_own(ADD_TO, state)?;
        if lookup.start != state.added {
            let problem = "is not this state's next: add each of its lookups once, in order";
            return Err(Error::argument(ADD_TO, "lookup", problem));
        }
        let (dtype, [batch, tokens]) = (self.dtype, lookup.shape);
        let expected = [&lookup.shape, self.parameters.key_norm_scale.shape()].concat();
        if (hidden.dtype(), hidden.shape()) != (dtype, &expected) {
            let (got, shape) = (hidden.dtype(), hidden.shape());
            let problem = format!("is {got} {shape:?}, expected {dtype} {expected:?}");
            return Err(Error::argument(ADD_TO, "hidden", problem));
        }
        let joined = [batch, tokens, self.parameters.projection_shape()[1]];
        let (rows, dilation) =
            (lookup.rows.clone()?.reshape(&joined)?, self.hasher.max_ngram_size());
        state.conv =
            self.parameters.add_to(hidden, &rows, mask.into(), dilation, state.conv.as_ref())?;
        state.added = lookup.end;
        Ok(())
    }

    fn expect_own(&self, method: &'static str, state: &State) -> Result<()> {
        if state.layer == self.mark {
            return Ok(());
        }
        Err(Error::argument(method, "state", "is another layer's"))
    }
}
