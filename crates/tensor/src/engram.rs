use crate::op::EngramGate;
use crate::{Result, Tensor};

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
