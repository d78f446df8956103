use crate::op::NgramHash;
use crate::{Result, Tensor};

/// # N-gram hashes
///
/// ```
/// use lanefold::{Device, Tensor, op::NgramHash};
///
/// let device = Device::cpu();
/// let ids = Tensor::from_slice(&device, &[1, 2], &[3_i64, 4])?;
/// let multipliers = Tensor::from_slice(&device, &[2], &[5_i64, 7])?;
/// let sizes = Tensor::from_slice(&device, &[1], &[11_i64])?;
///
/// let hash = ids.ngram_hash_builder(&multipliers, &sizes, NgramHash::new(2, 1));
/// let (hashes, present) = hash.run()?;
/// assert_eq!(hashes.to_vec::<i64>()?, [3 * 5 % 11, ((4 * 5) ^ (3 * 7)) % 11]);
/// let (hashes, _) = hash.past_ids(&present).run()?;
/// assert_eq!(hashes.to_vec::<i64>()?[0], ((3 * 5) ^ (4 * 7)) % 11);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// Starts to hash the n-grams of these ids. [`NgramHash`] gives the formula and the shapes.
    pub fn ngram_hash_builder<'a>(
        &'a self,
        multipliers: &'a Self,
        vocab_sizes: &'a Self,
        hash: NgramHash,
    ) -> NgramHashBuilder<'a> {
        NgramHashBuilder { hash, inputs: [self, multipliers, vocab_sizes], optional: [None; 4] }
    }
}

/// A hash that is yet to run, from [`Tensor::ngram_hash_builder`].
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is computed until `run` or `run_into`"]
pub struct NgramHashBuilder<'a> {
    hash: NgramHash,
    inputs: [&'a Tensor; 3],
    /// In the op's order.
    optional: [Option<&'a Tensor>; 4],
}

impl<'a> NgramHashBuilder<'a> {
    /// The ids before the first, which the previous call gave.
    pub fn past_ids(self, past_ids: impl Into<Option<&'a Tensor>>) -> Self {
        self.with(0, past_ids.into())
    }

    /// Where each head's rows start in the table.
    pub fn head_offsets(self, head_offsets: impl Into<Option<&'a Tensor>>) -> Self {
        self.with(1, head_offsets.into())
    }

    /// The id that ends a sequence, which then pads too.
    pub fn eos_token_id(self, eos_token_id: impl Into<Option<&'a Tensor>>) -> Self {
        self.with(2, eos_token_id.into())
    }

    /// Each token's segment. No n-gram reaches back into another.
    pub fn segment_ids(self, segment_ids: impl Into<Option<&'a Tensor>>) -> Self {
        self.with(3, segment_ids.into())
    }

    /// The hashes, and the `past_ids` of the next call.
    pub fn run(self) -> Result<(Tensor, Tensor)> {
        let (hash, inputs) = self.call();
        Tensor::apply_two(hash, &inputs)
    }

    /// [`NgramHashBuilder::run`] into existing tensors. `present_ids` may be the `past_ids`.
    pub fn run_into(self, hash_ids: &Tensor, present_ids: &Tensor) -> Result<()> {
        let (hash, inputs) = self.call();
        Tensor::apply_into(&hash.into(), &inputs, &[hash_ids, present_ids])
    }

    fn with(mut self, place: usize, input: Option<&'a Tensor>) -> Self {
        self.optional[place] = input;
        self
    }

    fn call(self) -> (NgramHash, Vec<&'a Tensor>) {
        let mut hash = self.hash;
        [hash.past_ids, hash.head_offsets, hash.eos_token_id, hash.segment_ids] =
            self.optional.map(|input| input.is_some());
        (hash, self.inputs.into_iter().chain(self.optional.into_iter().flatten()).collect())
    }
}
