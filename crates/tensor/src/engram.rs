use crate::op::EngramGate;
use crate::{Result, Tensor};

/// # Engram
///
/// ```
/// use lanefold::{DType, Device, Tensor, op::EngramGate};
///
/// let device = Device::cpu();
/// let key = Tensor::from_slice(&device, &[1, 1, 2, 2], &[1.0, 1.0, 1.0, -1.0])?;
/// let value = Tensor::from_slice(&device, &[1, 1, 2], &[2.0, 4.0])?;
/// let scale = Tensor::ones(&device, DType::F32, &[2, 2])?;
///
/// let output = key.engram_gate(&key.ones_like()?, &value, &scale, &scale, EngramGate::new())?;
/// // The second stream's key is orthogonal to its query, so its gate is one half.
/// assert_eq!(output.i((0, 0, 1))?.to_vec::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// The Engram gate, with this tensor as the key. [`EngramGate`] gives the formula and the shapes.
    pub fn engram_gate(
        &self,
        query: &Self,
        value: &Self,
        key_norm_scale: &Self,
        query_norm_scale: &Self,
        gate: EngramGate,
    ) -> Result<Self> {
        Self::apply_one(gate, &[self, query, value, key_norm_scale, query_norm_scale])
    }

    /// [`Tensor::engram_gate`] into `output`. Over the key or the query, it runs in place.
    pub fn engram_gate_into(
        &self,
        query: &Self,
        value: &Self,
        key_norm_scale: &Self,
        query_norm_scale: &Self,
        gate: EngramGate,
        output: &Self,
    ) -> Result<()> {
        let inputs = [self, query, value, key_norm_scale, query_norm_scale];
        Self::apply_into(&gate.into(), &inputs, &[output])
    }
}
