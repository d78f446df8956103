use crate::op::{Pairing, Rope, RopeAppend};
use crate::{Op, Result, Tensor};

/// # Rotary position embedding
///
/// ```
/// use lanefold::{DType, Device, Tensor, op::Pairing};
///
/// // Position 1 is a quarter turn.
/// let device = Device::cpu();
/// let cos = Tensor::from_slice(&device, &[2, 1], &[1.0, 0.0])?;
/// let sin = Tensor::from_slice(&device, &[2, 1], &[0.0, 1.0])?;
///
/// let key = Tensor::from_slice(&device, &[1, 1, 1, 2], &[3.0, 4.0])?;
/// let cache = Tensor::zeros(&device, DType::F32, &[1, 2, 1, 2])?;
/// let position = Tensor::scalar(&device, 1)?;
/// key.rope_into(&cos, &sin, &position, Pairing::HalfSplit, &cache.i((.., 1..2))?)?;
/// assert_eq!(cache.to_vec::<f32>()?, [0.0, 0.0, -4.0, 3.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// Rotates pairs in each head of this `[batch, tokens, heads, size]`. [`Rope`] gives the other shapes.
    ///
    /// `positions` picks each token's row of the tables. With `None`, token t takes row t.
    pub fn rope<'a>(
        &self,
        cos: &Self,
        sin: &Self,
        positions: impl Into<Option<&'a Self>>,
        pairing: Pairing,
    ) -> Result<Self> {
        let (op, inputs) = self.rope_call([cos, sin], positions.into(), pairing);
        Self::apply_one(op, &inputs)
    }

    /// [`Tensor::rope`] into `output`, such as a slice of a KV cache or this tensor itself.
    pub fn rope_into<'a>(
        &self,
        cos: &Self,
        sin: &Self,
        positions: impl Into<Option<&'a Self>>,
        pairing: Pairing,
        output: &Self,
    ) -> Result<()> {
        let (op, inputs) = self.rope_call([cos, sin], positions.into(), pairing);
        Self::apply_into(&op.into(), &inputs, &[output])
    }

    /// Takes this packed projection apart, in one dispatch: gives its queries, rotated, and stores its
    /// rotated keys and its values in a `cache` of keys and values. [`RopeAppend`] gives the shapes.
    ///
    /// `lengths` counts these tokens too, as the attention that follows does. It is read on the device, so
    /// a recorded step can move along the cache.
    pub fn rope_append_into(
        &self,
        cos: &Self,
        sin: &Self,
        lengths: &Self,
        pairing: Pairing,
        cache: [&Self; 2],
    ) -> Result<Self> {
        let (op, [keys, values]) = (Op::from(RopeAppend::new(pairing)), cache);
        let inputs = [self, cos, sin, lengths, keys, values];
        let desc = op.infer(&inputs.map(|input| *input.as_view().desc()))?[0];
        let query = Self::alloc_result(keys.device(), desc)?;
        Self::apply_into(&op, &inputs, &[&query, keys, values]).map(|()| query)
    }

    fn rope_call<'a>(
        &'a self,
        [cos, sin]: [&'a Self; 2],
        positions: Option<&'a Self>,
        pairing: Pairing,
    ) -> (Rope, Vec<&'a Self>) {
        let mut op = Rope::new(pairing);
        op.positions = positions.is_some();
        (op, [self, cos, sin].into_iter().chain(positions).collect())
    }
}
