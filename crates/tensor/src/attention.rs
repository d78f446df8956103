use crate::op::{Attention, Precision};
use crate::{Result, Tensor};

/// # Attention
///
/// Tokens come before heads, as a projection leaves them: the query is `[B, T, heads, size]`, and keys and
/// values are `[B, S, kv heads, size]`. For tensors in PyTorch's order, pass `x.transpose(1, 2)?`, a view.
///
/// ```
/// use lanefold::{DType, Device, Tensor};
///
/// // Equal scores, so each query averages the values that it sees.
/// let device = Device::cpu();
/// let query = Tensor::ones(&device, DType::F32, &[1, 2, 1, 4])?;
/// let key = query.clone();
/// let value = Tensor::from_slice(&device, &[1, 2, 1, 1], &[1.0, 3.0])?;
/// assert_eq!(query.attention(&key, &value)?.to_vec::<f32>()?, [2.0, 2.0]);
///
/// let causal = query.attention_builder(&key, &value).causal().run()?;
/// assert_eq!(causal.to_vec::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// `softmax(query · keyᵀ / sqrt(size)) · value` for each head. Neighbouring heads share a kv head.
    #[doc(alias = "sdpa", alias = "scaled_dot_product_attention", alias = "flash_attn")]
    pub fn attention(&self, key: &Self, value: &Self) -> Result<Self> {
        self.attention_builder(key, value).run()
    }

    /// Starts a [`Tensor::attention`] that takes masks and other options.
    pub fn attention_builder<'a>(&'a self, key: &'a Self, value: &'a Self) -> AttentionBuilder<'a> {
        AttentionBuilder {
            op: Attention::new(),
            operands: [self, key, value],
            mask: None,
            sink: None,
            lengths: None,
            offsets: None,
            key_offsets: None,
        }
    }
}

/// An attention that is yet to run, from [`Tensor::attention_builder`] or a [`KvCache`](crate::KvCache).
///
/// With T queries and S keys, query i stands at key i + S - T. A query that sees no key gives zeros. Keys and
/// values must be finite even where they are hidden, except past [`lengths`](Self::lengths).
#[derive(Clone, Debug)]
#[must_use = "nothing is computed until `run` or `run_into`"]
pub struct AttentionBuilder<'a> {
    op: Attention,
    operands: [&'a Tensor; 3],
    mask: Option<&'a Tensor>,
    sink: Option<&'a Tensor>,
    lengths: Option<&'a Tensor>,
    offsets: Option<&'a Tensor>,
    key_offsets: Option<&'a Tensor>,
}

impl<'a> AttentionBuilder<'a> {
    /// Hides the keys after each query.
    pub fn causal(self) -> Self {
        Self { op: self.op.with_causal(), ..self }
    }

    /// Hides the keys further than `half` from each query, on either side.
    pub fn window(self, half: usize) -> Self {
        Self { op: self.op.with_window(half), ..self }
    }

    /// Multiplies the scores by this, and not by 1 / sqrt(size).
    pub fn scale(self, scale: f32) -> Self {
        Self { op: self.op.with_scale(scale), ..self }
    }

    /// Overrides the precision that the dtypes suggest.
    pub fn precision(self, precision: Precision) -> Self {
        Self { op: self.op.with_precision(precision), ..self }
    }

    /// A bool that keeps what is true, or a float to add to the scores. It broadcasts to `[B, heads, T, S]`.
    pub fn mask(self, mask: impl Into<Option<&'a Tensor>>) -> Self {
        Self { mask: mask.into(), ..self }
    }

    /// A logit for each head, which joins the softmax and has no value.
    pub fn sink(self, sink: impl Into<Option<&'a Tensor>>) -> Self {
        Self { sink: sink.into(), ..self }
    }

    /// Indices that broadcast to `[B]`, and take the place of S. Later keys and values may hold anything.
    pub fn lengths(self, lengths: impl Into<Option<&'a Tensor>>) -> Self {
        Self { lengths: lengths.into(), ..self }
    }

    /// The B + 1 cumulative lengths of sequences that lie end to end, in operands with no axis B.
    #[doc(alias = "cu_seqlens", alias = "varlen")]
    pub fn offsets(self, offsets: impl Into<Option<&'a Tensor>>) -> Self {
        Self { offsets: offsets.into(), ..self }
    }

    /// Those of the keys and values, where they are not the queries' [`offsets`](Self::offsets).
    pub fn key_offsets(self, key_offsets: impl Into<Option<&'a Tensor>>) -> Self {
        Self { key_offsets: key_offsets.into(), ..self }
    }

    /// Computes it into a new tensor, shaped like the query but with the value's size.
    pub fn run(self) -> Result<Tensor> {
        let (op, inputs) = self.call();
        Tensor::apply_one(op, &inputs)
    }

    /// Computes it into `output`.
    pub fn run_into(self, output: &Tensor) -> Result<()> {
        let (op, inputs) = self.call();
        Tensor::apply_into(&op.into(), &inputs, &[output])
    }

    fn call(self) -> (Attention, Vec<&'a Tensor>) {
        let mut op = self.op;
        let optional = [self.mask, self.sink, self.lengths, self.offsets, self.key_offsets];
        [op.mask, op.sink, op.lengths, op.offsets, op.key_offsets] =
            optional.map(|it| it.is_some());
        (op, self.operands.into_iter().chain(optional.into_iter().flatten()).collect())
    }
}
