use crate::op::{EngramGate, EngramGateBackward};
use crate::{Op, Result, Tensor};

/// # The Engram gate
///
/// ```
/// use lanefold::{DType, Device, Tensor, op::EngramGate};
///
/// let device = Device::cpu();
/// let key = Tensor::from_slice(&device, &[1, 1, 2, 2], &[1.0, 1.0, 1.0, -1.0])?;
/// let value = Tensor::from_slice(&device, &[1, 1, 2], &[2.0, 4.0])?;
/// let (query, scale) = (key.ones_like()?, Tensor::ones(&device, DType::F32, &[2, 2])?);
///
/// let output = key.engram_gate(&query, &value, &scale, &scale, EngramGate::new())?;
/// // The second stream's key is orthogonal to its query, so its gate is one half.
/// assert_eq!(output.i((0, 0, 1))?.to_vec::<f32>()?, [1.0, 2.0]);
///
/// let gate = key.engram_gate_builder(&query, &value, &scale, &scale, EngramGate::new().with_residual());
/// let gradients = gate.backward(&output.ones_like()?)?;
/// assert_eq!(gradients.query.i((0, 0, 1))?.to_vec::<f32>()?, [1.0, 1.0]);
/// gate.run_into(&query)?;
/// assert_eq!(query.i((0, 0, 1))?.to_vec::<f32>()?, [2.0, 3.0]);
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
        self.engram_gate_builder(query, value, key_norm_scale, query_norm_scale, gate).run()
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
        self.engram_gate_builder(query, value, key_norm_scale, query_norm_scale, gate)
            .run_into(output)
    }

    /// Starts a [`Tensor::engram_gate`] that takes a mask, has a normed output or runs backwards.
    pub fn engram_gate_builder<'a>(
        &'a self,
        query: &'a Self,
        value: &'a Self,
        key_norm_scale: &'a Self,
        query_norm_scale: &'a Self,
        gate: EngramGate,
    ) -> EngramGateBuilder<'a> {
        let inputs = [self, query, value, key_norm_scale, query_norm_scale];
        EngramGateBuilder { gate, inputs, mask: None }
    }
}

/// A gate that is yet to run, from [`Tensor::engram_gate_builder`].
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is computed until it is run"]
pub struct EngramGateBuilder<'a> {
    gate: EngramGate,
    inputs: [&'a Tensor; 5],
    mask: Option<&'a Tensor>,
}

/// What [`EngramGateBuilder::backward`] gives. Each has the shape and dtype of its input.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EngramGradients {
    /// Of the key.
    pub key: Tensor,
    /// Of the query, through the residual too if there is one.
    pub query: Tensor,
    /// Of the value.
    pub value: Tensor,
    /// Of the key's scale.
    pub key_norm_scale: Tensor,
    /// Of the query's scale.
    pub query_norm_scale: Tensor,
}

impl<'a> EngramGateBuilder<'a> {
    /// Shuts the gate of each token at which `mask`, a bool `[B, T]`, is false.
    pub fn mask(self, mask: impl Into<Option<&'a Tensor>>) -> Self {
        Self { mask: mask.into(), ..self }
    }

    /// Computes the output into a new tensor.
    pub fn run(self) -> Result<Tensor> {
        Tensor::apply_one(self.op(false), &self.inputs_with(None))
    }

    /// Computes the output into `output`. Over the key or the query, it runs in place.
    pub fn run_into(self, output: &Tensor) -> Result<()> {
        Tensor::apply_into(&self.op(false).into(), &self.inputs_with(None), &[output])
    }

    /// The output, and `rms(gate · value) · conv_norm_scale`, which no residual is added to.
    pub fn run_normed(self, conv_norm_scale: &Tensor) -> Result<(Tensor, Tensor)> {
        Tensor::apply_two(self.op(true), &self.inputs_with(Some(conv_norm_scale)))
    }

    /// [`EngramGateBuilder::run_normed`] into `output` and `normed`.
    pub fn run_normed_into(
        self,
        conv_norm_scale: &Tensor,
        output: &Tensor,
        normed: &Tensor,
    ) -> Result<()> {
        let inputs = self.inputs_with(Some(conv_norm_scale));
        Tensor::apply_into(&self.op(true).into(), &inputs, &[output, normed])
    }

    /// The inputs' gradients, given that of the output. It needs no forward pass first.
    pub fn backward(self, d_output: &Tensor) -> Result<EngramGradients> {
        let op = Op::from(EngramGateBackward::new(self.op(false)));
        let gradients = Tensor::apply(&op, &self.inputs_with(Some(d_output)))?;
        let [key, query, value, key_norm_scale, query_norm_scale] =
            std::array::from_fn(|index| gradients[index].clone());
        Ok(EngramGradients { key, query, value, key_norm_scale, query_norm_scale })
    }

    fn op(&self, normed: bool) -> EngramGate {
        let mut gate = self.gate;
        (gate.normed, gate.mask) = (normed, self.mask.is_some());
        gate
    }

    fn inputs_with<'b>(&'b self, sixth: Option<&'b Tensor>) -> Vec<&'b Tensor> {
        self.inputs.into_iter().chain(sixth).chain(self.mask).collect()
    }
}
