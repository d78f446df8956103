use crate::{AttentionBuilder, DType, Device, Error, Result, Tensor};

/// The keys and values of the tokens so far, in storage of a fixed capacity.
///
/// Its length lives on the device, so every step of decoding is the same call of attention.
///
/// ```
/// use lanefold::{DType, Device, KvCache, Tensor};
///
/// let device = Device::cpu();
/// let mut cache = KvCache::new(&device, DType::F32, [1, 2, 1, 4])?;
/// let ones = Tensor::ones(&device, DType::F32, &[1, 1, 1, 4])?;
/// for (value, mean) in [(1.0, 1.0), (3.0, 2.0)] {
///     cache.append(&ones, &ones.full_like(value)?)?;
///     let output = cache.attention_builder(&ones).causal().run()?;
///     assert_eq!(output.to_vec::<f32>()?, [mean; 4]);
/// }
/// assert!(cache.append(&ones, &ones).unwrap_err().to_string().contains("is full"));
/// # Ok::<(), lanefold::Error>(())
/// ```
#[derive(Debug)]
pub struct KvCache {
    keys: Tensor,
    values: Tensor,
    len: usize,
    /// `len`, as an i64 on the device.
    length: Tensor,
}

impl KvCache {
    /// An empty cache, whose keys and values each have the `shape` `[batch, capacity, kv heads, size]`.
    pub fn new(device: &Device, dtype: DType, shape: [usize; 4]) -> Result<Self> {
        const OP: &str = "KvCache::new";
        if !dtype.is_float() {
            return Err(Error::argument(OP, "dtype", format!("is {dtype}, expected a float")));
        }
        let storage = || Tensor::output(OP, device, dtype, &shape);
        Ok(Self {
            keys: storage()?,
            values: storage()?,
            len: 0,
            length: Tensor::scalar(device, 0_i64)?,
        })
    }

    /// The number of tokens that each sequence holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no tokens.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The most tokens that it can hold.
    pub fn capacity(&self) -> usize {
        self.keys.shape()[1]
    }

    /// A view of the keys that it holds.
    pub fn keys(&self) -> Result<Tensor> {
        self.keys.narrow(1, 0, self.len)
    }

    /// A view of the values that it holds.
    pub fn values(&self) -> Result<Tensor> {
        self.values.narrow(1, 0, self.len)
    }

    /// Adds tokens: `[batch, tokens, kv heads, size]` in the cache's dtype. After an error, it is as it was.
    pub fn append(&mut self, key: &Tensor, value: &Tensor) -> Result<()> {
        let refuse = |name, problem: String| Err(Error::argument("KvCache::append", name, problem));
        let (mut shape, dtype) = (self.keys.dims::<4>()?, self.keys.dtype());
        let tokens = key.shape().get(1).copied().unwrap_or(1);
        shape[1] = tokens;
        for (name, new) in [("key", key), ("value", value)] {
            if (new.dtype(), new.shape()) != (dtype, &shape) {
                return refuse(
                    name,
                    format!("is {} {:?}, expected {dtype} {shape:?}", new.dtype(), new.shape()),
                );
            }
            if new.device() != self.keys.device() {
                return refuse(name, "is on another device".into());
            }
        }
        let (len, capacity) = (self.len, self.capacity());
        if tokens > capacity - len {
            return refuse(
                "the cache",
                format!(
                    "is full: it holds {len} of {capacity} tokens, with no room for {tokens} more"
                ),
            );
        }
        self.keys.narrow(1, len, tokens)?.assign(key)?;
        self.values.narrow(1, len, tokens)?.assign(value)?;
        self.set_len(len + tokens)
    }

    /// Forgets all but the first `len` tokens.
    #[doc(alias = "reset", alias = "clear")]
    pub fn truncate(&mut self, len: usize) -> Result<()> {
        self.set_len(len.min(self.len))
    }

    /// Starts an attention of `query` over the tokens held. A mask's last axis spans the whole capacity.
    ///
    /// Append the query's own tokens first: a causal query is taken to be the newest.
    pub fn attention_builder<'a>(&'a self, query: &'a Tensor) -> AttentionBuilder<'a> {
        query.attention_builder(&self.keys, &self.values).lengths(&self.length)
    }

    fn set_len(&mut self, len: usize) -> Result<()> {
        let backend = self.length.device().backend();
        backend.write(self.length.as_view().buffer(), 0, &(len as i64).to_le_bytes())?;
        self.len = len;
        Ok(())
    }
}
