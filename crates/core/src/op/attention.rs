use super::float::Float;
use super::{Attrs, Names, Op, Operand, Parser, Precision, Rule, present};
use crate::{DType, Desc, Error, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[("attention", Attention::parse)];

/// softmax(scale · query · keyᵀ + mask) · value, for each head. A query that sees no key gives zeros.
///
/// `query` is [B, T, heads, size], `key` [B, S, kv heads, size] and `value` [B, S, kv heads, value size].
/// Neighbouring query heads share a kv head. Query i stands at key i + S - T, for `causal` and `window`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct Attention {
    /// Hides the keys after each query.
    pub causal: bool,
    /// Hides the keys further than this from each query, on either side.
    pub window: Option<usize>,
    /// Whether `mask` is an input: a bool that keeps what is true, or a float to add. It broadcasts to
    /// [B, heads, T, S].
    pub mask: bool,
    /// Whether `sink` is an input: a logit for each head, which joins the softmax and has no value.
    pub sink: bool,
    /// Whether `lengths` is an input. It broadcasts to \[B\], and takes the place of S for each sequence, whose
    /// later keys and values are never read.
    pub lengths: bool,
    /// Whether `offsets` is an input: the B + 1 cumulative lengths of sequences that lie end to end, in
    /// operands with no axis B.
    pub offsets: bool,
    /// Whether `key_offsets` is an input, for keys and values that `offsets` does not describe too.
    pub key_offsets: bool,
    scale: Option<Float>,
    precision: Option<Precision>,
}

impl Attention {
    /// Every query sees every key.
    pub fn new() -> Self {
        Self::default()
    }

    /// Hides the keys after each query.
    pub fn with_causal(self) -> Self {
        Self { causal: true, ..self }
    }

    /// Hides the keys further than `half` from each query.
    pub fn with_window(self, half: usize) -> Self {
        Self { window: Some(half), ..self }
    }

    /// Multiplies the scores by this, and not by 1 / sqrt(size).
    pub fn with_scale(self, scale: f32) -> Self {
        Self { scale: Some(Float::new(scale)), ..self }
    }

    /// Overrides the precision that the dtypes suggest.
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// What the scores of heads of this size are multiplied by.
    pub fn scale(&self, size: usize) -> f32 {
        self.scale.map_or((size.max(1) as f64).sqrt().recip() as f32, Float::get)
    }

    /// The precision for a `query` and a `key` of these dtypes.
    pub fn precision(&self, query: DType, key: DType) -> Precision {
        self.precision.unwrap_or(Precision::usual_for(&[query, key]))
    }

    fn parse(attrs: &mut Attrs<'_>) -> Result<Op> {
        let [mask, sink, lengths, offsets, key_offsets] =
            ["mask", "sink", "lengths", "offsets", "key_offsets"].map(|name| attrs.has_input(name));
        let (causal, window) = (attrs.or("causal", false)?, attrs.get("window")?);
        let (scale, precision) = (attrs.get("scale")?.map(Float::new), attrs.get("precision")?);
        Ok(Self { causal, window, mask, sink, lengths, offsets, key_offsets, scale, precision }
            .into())
    }

    /// Sequences, tokens, heads and head size. A ragged batch counts as one sequence.
    fn sides(&self, operand: &Operand<'_>) -> Result<[usize; 4]> {
        if self.offsets {
            let [tokens, heads, size] = operand.axes(["tokens", "heads", "size"])?;
            return Ok([1, tokens, heads, size]);
        }
        operand.axes(["batch", "tokens", "heads", "size"])
    }

    fn check_options(&self) -> Result<()> {
        let refuse = |name, problem: &str| Err(Error::argument(self.name(), name, problem));
        let scale = self.scale(1);
        match self {
            _ if !(scale.is_normal() && scale > 0.0) => {
                refuse("scale", &format!("is {scale}, expected a finite number above 0"))
            }
            Self { key_offsets: true, offsets: false, .. } => {
                refuse("key_offsets", "needs offsets")
            }
            Self { offsets: true, mask: true, .. } => refuse("mask", "cannot go with offsets"),
            Self { offsets: true, lengths: true, .. } => {
                refuse("lengths", "cannot go with offsets")
            }
            _ => Ok(()),
        }
    }
}

impl Rule for Attention {
    fn name(&self) -> &'static str {
        PARSERS[0].0
    }

    fn inputs(&self) -> Names {
        present([
            ("query", true),
            ("key", true),
            ("value", true),
            ("mask", self.mask),
            ("sink", self.sink),
            ("lengths", self.lengths),
            ("offsets", self.offsets),
            ("key_offsets", self.key_offsets),
        ])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        self.check_options()?;
        let (query, key, value) = (&inputs[0], &inputs[1], &inputs[2]);
        query.expect_dtype(DType::FLOATS)?;
        key.expect_float_beside(query)?;
        value.expect_dtype_of(key)?;

        let ([batch, queries, heads, size], [_, keys, kv_heads, _]) =
            (self.sides(query)?, self.sides(key)?);
        let last = query.shape().len() - 1;
        let expected_keys = if self.offsets && !self.key_offsets { queries } else { keys };
        key.expect_shape(&[batch, expected_keys, kv_heads, size][3 - last..], Some(query))?;
        let value_size = value.expect_shape_but_for(last, key)?;
        if !heads.is_multiple_of(kv_heads) {
            return Err(
                key.error(format!("has {kv_heads} heads, which do not divide the query's {heads}"))
            );
        }

        for (index, input) in inputs.iter().enumerate().skip(3) {
            match input.name {
                "mask" => {
                    input.expect_dtype(&[query.dtype(), DType::F32, DType::Bool])?;
                    input.expect_broadcast_to(&[batch, heads, queries, keys])?;
                }
                "sink" => {
                    input.expect_dtype(&[query.dtype(), DType::F32])?;
                    input.expect_shape(&[heads], Some(query))?;
                }
                name => {
                    input.expect_dtype(DType::INDICES)?;
                    match name {
                        "lengths" => input.expect_broadcast_to(&[batch])?,
                        "key_offsets" => input
                            .expect_shape(inputs[index - 1].shape(), Some(&inputs[index - 1]))?,
                        _ if input.axes(["sequences + 1"])? == [0] => {
                            return Err(input.error("is empty, and must start with 0"));
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok(vec![self.output(query.dtype(), &[batch, queries, heads, value_size][3 - last..])?])
    }
}
