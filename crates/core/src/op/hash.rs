use super::{Attrs, Names, Op, Operand, Parser, Rule, present};
use crate::{DType, Desc, Error, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[(NAME, NgramHash::parse)];

const NAME: &str = "ngram_hash";

/// Models use 3 or 4. This bounds a lane's loop.
const MAX_NGRAM_SIZE: usize = 1024;

/// The rows of an Engram table that each token picks: K heads for each n-gram that ends there, for n from 2 to N.
///
/// With `id[j]` the id j tokens back, and products that wrap at the ids' width:
///
/// ```text
/// mix      = xor over j < n of id[j] · multipliers[j]
/// head     = (n - 2) · K + k
/// hash_ids = (mix mod vocab_sizes[head], which is never negative) + head_offsets[head]
/// ```
///
/// | operand | shape | holds |
/// | --- | --- | --- |
/// | `input_ids` | `[B, T]` | i64 or i32, as all but `segment_ids` then do |
/// | `multipliers` | N or more | |
/// | `vocab_sizes`, `head_offsets` | `[(N - 1) · K]` | sizes are above zero |
/// | `past_ids`, `present_ids` | `[B, N - 1]` | the ids before the call and at its end, newest last |
/// | `eos_token_id` | one element | what takes the place of `pad_id` |
/// | `segment_ids` | `[B, T]` | integers; a look-back reads `pad_id` from where they change |
/// | `hash_ids` | `[B, T, (N - 1) · K]` | |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct NgramHash {
    /// N.
    pub max_ngram_size: usize,
    /// K.
    pub heads_per_ngram: usize,
    /// The id of every token before the start.
    pub pad_id: i64,
    /// A look-back that reaches `eos_token_id` reads that id from there on.
    pub reset_on_eos: bool,
    /// Whether `past_ids` is an input.
    pub past_ids: bool,
    /// Whether `head_offsets` is an input.
    pub head_offsets: bool,
    /// Whether `eos_token_id` is an input.
    pub eos_token_id: bool,
    /// Whether `segment_ids` is an input.
    pub segment_ids: bool,
}

impl NgramHash {
    /// A hash with no optional inputs, and a `pad_id` of 0.
    pub fn new(max_ngram_size: usize, heads_per_ngram: usize) -> Self {
        Self {
            max_ngram_size,
            heads_per_ngram,
            pad_id: 0,
            reset_on_eos: false,
            past_ids: false,
            head_offsets: false,
            eos_token_id: false,
            segment_ids: false,
        }
    }

    /// Sets the id of every token before the start.
    pub fn with_pad_id(self, pad_id: i64) -> Self {
        Self { pad_id, ..self }
    }

    /// Ends every look-back at an `eos_token_id`.
    pub fn with_reset_on_eos(self) -> Self {
        Self { reset_on_eos: true, ..self }
    }

    fn parse(attrs: &mut Attrs<'_>) -> Result<Op> {
        Ok(Op::NgramHash(Self {
            max_ngram_size: attrs.required("max_ngram_size")?,
            heads_per_ngram: attrs.required("n_head_per_ngram")?,
            pad_id: attrs.or("pad_id", 0)?,
            reset_on_eos: attrs.or("reset_on_eos", false)?,
            past_ids: attrs.has_input("past_ids"),
            head_offsets: attrs.has_input("head_offsets"),
            eos_token_id: attrs.has_input("eos_token_id"),
            segment_ids: attrs.has_input("segment_ids"),
        }))
    }

    fn check(&self, ids: DType) -> Result<()> {
        let Self { max_ngram_size, heads_per_ngram, pad_id, .. } = *self;
        let (name, problem) = if !(2..=MAX_NGRAM_SIZE).contains(&max_ngram_size) {
            ("max_ngram_size", format!("is {max_ngram_size}, expected from 2 to {MAX_NGRAM_SIZE}"))
        } else if heads_per_ngram == 0 {
            ("n_head_per_ngram", "is 0, expected 1 or more".into())
        } else if ids == DType::I32 && i32::try_from(pad_id).is_err() {
            ("pad_id", format!("is {pad_id}, which does not fit the ids' dtype, i32"))
        } else {
            return Ok(());
        };
        Err(Error::argument(NAME, name, problem))
    }
}

impl Rule for NgramHash {
    fn name(&self) -> &'static str {
        NAME
    }

    fn inputs(&self) -> Names {
        present([
            ("input_ids", true),
            ("multipliers", true),
            ("vocab_sizes", true),
            ("past_ids", self.past_ids),
            ("head_offsets", self.head_offsets),
            ("eos_token_id", self.eos_token_id),
            ("segment_ids", self.segment_ids),
        ])
    }

    fn outputs(&self) -> Names {
        Names::from(&["hash_ids", "present_ids"])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (ids, longest) = (&inputs[0], self.max_ngram_size);
        let [batch, tokens] = ids.axes(["batch", "tokens"])?;
        ids.expect_dtype(&[DType::I32, DType::I64])?;
        self.check(ids.dtype())?;
        let (history, heads) =
            ([batch, longest - 1], (longest - 1).saturating_mul(self.heads_per_ngram));
        for input in &inputs[1..] {
            match input.name {
                "segment_ids" => input.expect_dtype(DType::INDICES)?,
                _ => input.expect_dtype_of(ids)?,
            }
            match input.name {
                "multipliers" => {
                    let [count] = input.axes(["look-backs"])?;
                    if count < longest {
                        let problem = format!("has {count}, too few for n-grams of {longest}");
                        return Err(input.error(problem));
                    }
                }
                "eos_token_id" if input.shape() == [1] => {}
                "eos_token_id" => input.expect_shape(&[], None)?,
                "past_ids" => input.expect_shape(&history, None)?,
                "segment_ids" => input.expect_shape(ids.shape(), Some(ids))?,
                _ => input.expect_shape(&[heads], None)?,
            }
        }
        let output = |shape: &[usize]| self.output(ids.dtype(), shape);
        Ok(vec![output(&[batch, tokens, heads])?, output(&history)?])
    }
}
