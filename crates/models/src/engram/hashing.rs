use lanefold::op::NgramHash;
use lanefold::{Device, Error, Result, Tensor};

use super::{LOOK_UP, NEW};

/// How token ids pick rows of a [`Table`](super::Table), by [`NgramHash`] in 64 bits.
#[derive(Clone, Debug)]
#[must_use]
pub struct Hashing {
    max_ngram_size: usize,
    multipliers: Vec<i64>,
    head_sizes: Vec<i64>,
    pad_id: i64,
    eos_token_id: Option<i64>,
    compression: Option<Vec<i64>>,
}

impl Hashing {
    /// Hashes n-grams of 2 to `max_ngram_size` tokens, each by as many heads.
    ///
    /// There is a multiplier for each token of the longest. `head_sizes` are the rows of each head, with the
    /// heads of the shortest n-grams first.
    pub fn new(max_ngram_size: usize, multipliers: &[i64], head_sizes: &[i64]) -> Self {
        let (multipliers, head_sizes) = (multipliers.into(), head_sizes.into());
        Self {
            max_ngram_size,
            multipliers,
            head_sizes,
            pad_id: 0,
            eos_token_id: None,
            compression: None,
        }
    }

    /// Hashes `compressed[id]` in place of each id. The pad and end-of-sequence ids are compressed ones.
    pub fn compression(self, compressed: &[i64]) -> Self {
        Self { compression: Some(compressed.into()), ..self }
    }

    /// The id of every token before the start, which is 0 by default.
    pub fn pad_id(self, pad_id: i64) -> Self {
        Self { pad_id, ..self }
    }

    /// An id that no n-gram reaches back past. It pads too, in place of the pad id.
    pub fn eos_token_id(self, eos_token_id: i64) -> Self {
        Self { eos_token_id: Some(eos_token_id), ..self }
    }
}

/// A [`Hashing`] that has been checked, on the device where it runs.
#[derive(Clone, Debug)]
pub(super) struct Hasher {
    op: NgramHash,
    multipliers: Tensor,
    sizes: Tensor,
    offsets: Tensor,
    eos: Option<Tensor>,
    compression: Option<Vec<i64>>,
}

impl Hasher {
    pub(super) fn new(hashing: Hashing, table_rows: usize, device: &Device) -> Result<Self> {
        let Hashing { max_ngram_size, multipliers, head_sizes, pad_id, eos_token_id, compression } =
            hashing;
        let (heads, orders) = (head_sizes.len(), max_ngram_size.saturating_sub(1).max(1));
        if heads == 0 || !heads.is_multiple_of(orders) {
            let problem =
                format!("has {heads}, expected as many for each of {orders} sizes of n-gram");
            return Err(Error::argument(NEW, "head_sizes", problem));
        }
        if let Some(size) = head_sizes.iter().find(|&&size| size <= 0) {
            let problem = format!("holds a head size of {size}, expected 1 or more");
            return Err(Error::argument(NEW, "head_sizes", problem));
        }
        let needed: u128 = head_sizes.iter().map(|&size| size as u128).sum();
        if needed > table_rows as u128 {
            let problem = format!("has {table_rows} rows, fewer than the {needed} of the heads");
            return Err(Error::argument(NEW, "the table", problem));
        }
        let offsets =
            head_sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size)));

        let upload = |values: &[i64]| Tensor::from_slice(device, &[values.len()], values);
        let op = NgramHash::new(max_ngram_size, heads / orders).with_pad_id(pad_id);
        let hasher = Self {
            op: op.with_reset_on_eos(),
            multipliers: upload(&multipliers)?,
            sizes: upload(&head_sizes)?,
            offsets: upload(&Vec::from_iter(offsets))?,
            eos: eos_token_id.map(|id| upload(&[id])).transpose()?,
            compression,
        };
        // With no ids nothing runs, and the op's rule checks the rest.
        hasher.hash(&[], [0, 0], None).map(|_| hasher)
    }

    pub(super) fn max_ngram_size(&self) -> usize {
        self.op.max_ngram_size
    }

    pub(super) fn heads(&self) -> usize {
        self.sizes.len()
    }

    /// The rows that `ids` pick, and the `past` of the next call.
    pub(super) fn hash(
        &self,
        ids: &[u32],
        shape: [usize; 2],
        past: Option<&Tensor>,
    ) -> Result<(Tensor, Tensor)> {
        let ids = ids.iter().map(|&id| self.compress(id)).collect::<Result<Vec<_>>>()?;
        let ids = Tensor::from_slice(self.sizes.device(), &shape, &ids)?;
        let hash = ids.ngram_hash_builder(&self.multipliers, &self.sizes, self.op);
        hash.past_ids(past).head_offsets(&self.offsets).eos_token_id(self.eos.as_ref()).run()
    }

    fn compress(&self, id: u32) -> Result<i64> {
        let Some(compressed) = &self.compression else { return Ok(id.into()) };
        compressed.get(id as usize).copied().ok_or_else(|| {
            let problem =
                format!("holds {id}, beyond the compression table of {}", compressed.len());
            Error::argument(LOOK_UP, "ids", problem)
        })
    }
}
