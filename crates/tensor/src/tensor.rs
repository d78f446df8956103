use std::fmt;

use lanefold_core::{Desc, View};

use crate::{DType, Device, Error, Op, Result};

/// An n-dimensional array on a device.
///
/// Clones and views share storage. Only the `*_into` methods change a tensor, and every alias sees it.
#[derive(Clone)]
pub struct Tensor {
    device: Device,
    view: View,
}

impl Tensor {
    /// A tensor whose elements are unspecified, to serve as an output.
    pub fn empty(device: &Device, dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::alloc(device, Desc::contiguous(dtype, shape)?)
    }

    fn alloc(device: &Device, desc: Desc) -> Result<Self> {
        let buffer = device.backend().alloc(desc.byte_span().end)?;
        Ok(Self::from_view(device, View::new(buffer, desc)?))
    }

    /// Wraps a view of a buffer that `device` allocated.
    pub fn from_view(device: &Device, view: View) -> Self {
        Self { device: device.clone(), view }
    }

    /// The buffer and layout, as a [`Backend`](crate::Backend) takes them.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// Where the tensor lives.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.view.desc().dtype()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.view.desc().shape()
    }

    /// Runs any op on its inputs' device, into new tensors.
    pub fn apply(op: &Op, inputs: &[&Self]) -> Result<Vec<Self>> {
        let descs: Vec<_> = inputs.iter().map(|input| *input.view.desc()).collect();
        let (outputs, device) = (op.infer(&descs)?, device_of(op, inputs)?);
        let alloc = |(desc, name)| {
            Self::alloc(device, desc).map_err(|error| match error {
                Error::Invalid(problem) => {
                    Error::argument(op.name(), name, format!("does not fit: {problem}"))
                }
                error => error,
            })
        };
        let outputs =
            outputs.into_iter().zip(op.outputs().iter()).map(alloc).collect::<Result<Vec<_>>>()?;
        device.backend().run(op, &views(inputs.iter().copied()), &views(&outputs))?;
        Ok(outputs)
    }

    /// Runs any op into existing tensors, which may be views and may overlap the inputs.
    pub fn apply_into(op: &Op, inputs: &[&Self], outputs: &[&Self]) -> Result<()> {
        let backend = device_of(op, outputs)?.backend();
        backend.run(op, &views(inputs.iter().copied()), &views(outputs.iter().copied()))
    }

    /// [`Tensor::apply`] for an op with one output.
    pub(crate) fn apply_one(op: impl Into<Op>, inputs: &[&Self]) -> Result<Self> {
        Ok(Self::apply(&op.into(), inputs)?.swap_remove(0))
    }
}

fn device_of<'a>(op: &Op, operands: &[&'a Tensor]) -> Result<&'a Device> {
    let device = operands.first().map(|operand| &operand.device);
    device.ok_or_else(|| Error::argument(op.name(), "operands", "are missing"))
}

fn views<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Vec<View> {
    tensors.into_iter().map(|tensor| tensor.view.clone()).collect()
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {:?} on {})", self.dtype(), self.shape(), self.device)
    }
}
