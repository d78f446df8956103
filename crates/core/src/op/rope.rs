use super::{Attrs, Names, Operand, Parser, Rule, present};
use crate::{DType, Desc, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[
    ("rope", |attrs| {
        Ok(Rope { pairing: Pairing::parse(attrs)?, positions: attrs.has_input("positions") }.into())
    }),
    ("rope_append", |attrs| Ok(RopeAppend::new(Pairing::parse(attrs)?).into())),
];

/// Which elements of a head a [`Rope`] rotates together, where R pairs are rotated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pairing {
    /// Elements 2i and 2i + 1.
    Interleaved,
    /// Elements i and i + R.
    HalfSplit,
}

impl Pairing {
    fn parse(attrs: &mut Attrs<'_>) -> Result<Self> {
        Ok(if attrs.or("interleaved", false)? { Self::Interleaved } else { Self::HalfSplit })
    }
}

/// Rotary position embedding: each pair `(a, b)` becomes `(a·cos - b·sin, a·sin + b·cos)`.
///
/// | operand | shape | dtype |
/// | --- | --- | --- |
/// | `input`, `output` | `[B, T, heads, size]` | a float |
/// | `cos`, `sin` | `[P, R]`, where 2R ≤ size; the rest of a head is copied | the input's, or f32 |
/// | `positions` | broadcasts to `[B, T]`; without it, token t has position t | an index |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Rope {
    /// Which elements pair up.
    pub pairing: Pairing,
    /// Whether `positions` is an input.
    pub positions: bool,
}

impl Rope {
    /// A rope in which token t takes row t of the tables.
    pub fn new(pairing: Pairing) -> Self {
        Self { pairing, positions: false }
    }
}

impl Rule for Rope {
    fn name(&self) -> &'static str {
        "rope"
    }

    fn inputs(&self) -> Names {
        present([("input", true), ("cos", true), ("sin", true), ("positions", self.positions)])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (input, cos) = (&inputs[0], &inputs[1]);
        let ([batch, tokens, ..], [rows, _]) = heads_and_tables(inputs)?;
        if let Some(positions) = inputs.get(3) {
            positions.expect_dtype(DType::INDICES)?;
            positions.expect_broadcast_to(&[batch, tokens])?;
        }
        if rows < if self.positions { tokens.min(1) } else { tokens } {
            return Err(cos.error(format!("has {rows} positions, too few for {tokens} tokens")));
        }
        Ok(vec![self.output(input.dtype(), input.shape())?])
    }
}

/// All that lies between a packed projection and its attention: a [`Rope`] of the queries and keys, with the
/// keys and values stored in a cache.
///
/// | operand | shape | dtype |
/// | --- | --- | --- |
/// | `input` | `[B, T, H + 2G, size]`: H heads of queries, G of keys and G of values; size is even | a float |
/// | `cos`, `sin` | `[P, R]`, where P ≥ S and 0 < 2R ≤ size | the input's, or f32 |
/// | `lengths` | broadcasts to `[B]`: the tokens in each sequence, counting these T | an index, at most S |
/// | `keys`, `values`, `new_keys`, `new_values` | `[B, S, G, size]`, where G divides H | the input's, or any float beside f32 |
/// | `query` | `[B, T, H, size]` | the input's |
///
/// As in attention, token t stands at t + length - T, which is its slot in the cache and its row of the
/// tables. One that stands before 0 is padding: it is not stored, and its queries are zeros. Where the new
/// cache is the old one, only the tokens' own slots are touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct RopeAppend {
    /// Which elements pair up.
    pub pairing: Pairing,
}

impl RopeAppend {
    /// One that rotates these pairs.
    pub fn new(pairing: Pairing) -> Self {
        Self { pairing }
    }
}

impl Rule for RopeAppend {
    fn name(&self) -> &'static str {
        "rope_append"
    }

    fn inputs(&self) -> Names {
        Names::from(&["input", "cos", "sin", "lengths", "keys", "values"])
    }

    fn outputs(&self) -> Names {
        Names::from(&["query", "new_keys", "new_values"])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let [input, cos, _, lengths, keys, values] = std::array::from_fn(|index| &inputs[index]);
        let ([batch, tokens, heads, size], [rows, pairs]) = heads_and_tables(inputs)?;
        lengths.expect_dtype(DType::INDICES)?;
        lengths.expect_broadcast_to(&[batch])?;
        let [_, slots, kv_heads, _] = keys.axes(["batch", "slots", "heads", "size"])?;
        keys.expect_shape(&[batch, slots, kv_heads, size], Some(input))?;
        keys.expect_float_beside(input)?;
        values.expect_shape(keys.shape(), Some(keys))?;
        values.expect_dtype_of(keys)?;

        let query_heads = heads.saturating_sub(2 * kv_heads);
        if query_heads == 0 || !query_heads.is_multiple_of(kv_heads) {
            return Err(input.error(format!(
                "has {heads} heads, expected {kv_heads} of keys and of values after a multiple of {kv_heads} of queries"
            )));
        }
        if !size.is_multiple_of(2) {
            return Err(input.error(format!("has heads of {size} elements, expected an even size")));
        }
        if slots == 0 {
            return Err(keys.error("has no slots"));
        }
        if pairs == 0 || rows < slots {
            return Err(cos.error(format!(
                "has shape [{rows}, {pairs}], expected a pair or more for each of {slots} slots"
            )));
        }
        let cache = self.output(keys.dtype(), keys.shape())?;
        Ok(vec![self.output(input.dtype(), &[batch, tokens, query_heads, size])?, cache, cache])
    }
}

/// Checks `input`, `cos` and `sin`, and gives the shapes of the first two.
fn heads_and_tables(inputs: &[Operand<'_>]) -> Result<([usize; 4], [usize; 2])> {
    let (input, cos, sin) = (&inputs[0], &inputs[1], &inputs[2]);
    let heads @ [.., size] = input.axes(["batch", "tokens", "heads", "size"])?;
    input.expect_dtype(DType::FLOATS)?;
    let tables @ [_, pairs] = cos.axes(["positions", "pairs"])?;
    cos.expect_dtype(&[input.dtype(), DType::F32])?;
    sin.expect_shape(cos.shape(), Some(cos))?;
    sin.expect_dtype_of(cos)?;
    if 2 * pairs > size {
        let problem = format!("has {pairs} pairs, but a head of input has {size} elements");
        return Err(cos.error(problem));
    }
    Ok((heads, tables))
}
