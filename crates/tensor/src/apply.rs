//! The one way from a method of `Tensor` to a back end.

use std::sync::Arc;

use lanefold_core::View;

use crate::{DType, Device, Error, Op, Result, Tensor};

/// # Any op
///
/// ```
/// use lanefold::{Device, Op, Tensor};
///
/// let arange = Op::parse("arange", &[("end", "3")], |_| false)?;
/// let outputs = Tensor::apply_on(&Device::cpu(), &arange, &[])?;
/// assert_eq!(outputs[0].to_vec::<f32>()?, [0.0, 1.0, 2.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// Runs any op on its inputs' device, into new tensors.
    pub fn apply(op: &Op, inputs: &[&Self]) -> Result<Vec<Self>> {
        Self::apply_on(device_of(op, inputs)?, op, inputs)
    }

    /// [`Tensor::apply`] on `device`, which an op with no inputs cannot do without.
    pub fn apply_on(device: &Device, op: &Op, inputs: &[&Self]) -> Result<Vec<Self>> {
        let device = recording_or(device, op, inputs)?;
        let descs: Vec<_> = inputs.iter().map(|input| *input.as_view().desc()).collect();
        let alloc = |(index, desc)| {
            Self::alloc_result(device, desc)
                .map_err(|error| misfit(op.name(), op.outputs()[index], error))
        };
        let outputs: Vec<_> =
            op.infer(&descs)?.into_iter().enumerate().map(alloc).collect::<Result<_>>()?;
        device.backend().run(op, &views(inputs.iter().copied()), &views(&outputs))?;
        Ok(outputs)
    }

    /// Runs any op into existing tensors, which may be views and may overlap the inputs.
    pub fn apply_into(op: &Op, inputs: &[&Self], outputs: &[&Self]) -> Result<()> {
        let device = recording_or(device_of(op, outputs)?, op, outputs)?;
        let device = recording_or(device, op, inputs)?;
        // Later ops on such an output would run at once, ahead of this one.
        if device.recorder().is_some() && outputs.iter().any(|it| it.device().recorder().is_none())
        {
            let problem = "is recorded, so its outputs must be tracked by the recording";
            return Err(Error::argument(op.name(), "it", problem));
        }
        device.backend().run(op, &views(inputs.iter().copied()), &views(outputs.iter().copied()))
    }

    /// [`Tensor::apply`] for an op with one output.
    pub(crate) fn apply_one(op: impl Into<Op>, inputs: &[&Self]) -> Result<Self> {
        Ok(Self::apply(&op.into(), inputs)?.swap_remove(0))
    }

    /// [`Tensor::apply`] for an op with two outputs.
    pub(crate) fn apply_two(op: impl Into<Op>, inputs: &[&Self]) -> Result<(Self, Self)> {
        let mut outputs = Self::apply(&op.into(), inputs)?;
        Ok((outputs.swap_remove(0), outputs.swap_remove(0)))
    }

    /// [`Tensor::apply_on`] for an op with no inputs and one output.
    pub(crate) fn generate(device: &Device, op: impl Into<Op>) -> Result<Self> {
        Ok(Self::apply_on(device, &op.into(), &[])?.swap_remove(0))
    }

    /// [`Tensor::empty`], with errors that name `op`.
    pub(crate) fn output(
        op: &'static str,
        device: &Device,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self> {
        Self::empty(device, dtype, shape).map_err(|error| misfit(op, "output", error))
    }
}

/// Gives an error of an inner op the name of the method that was called.
pub(crate) fn blame(op: &'static str) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Argument { name, problem, .. } => Error::argument(op, name, problem),
        Error::Unsupported { reason, .. } => Error::unsupported(op, reason),
        error => error,
    }
}

fn misfit(op: &'static str, output: &str, error: Error) -> Error {
    match error {
        Error::Invalid(problem) => Error::argument(op, output, format!("does not fit: {problem}")),
        error => error,
    }
}

fn device_of<'a>(op: &Op, operands: &[&'a Tensor]) -> Result<&'a Device> {
    let missing = || Error::argument(op.name(), "it", "has no tensor to take its device from");
    operands.first().map(|operand| operand.device()).ok_or_else(missing)
}

/// The handle of the recording that any of `operands` is in, or else `device`.
fn recording_or<'a>(
    mut device: &'a Device,
    op: &Op,
    operands: &[&'a Tensor],
) -> Result<&'a Device> {
    for operand in operands {
        match (device.recorder(), operand.device().recorder()) {
            (None, Some(_)) => device = operand.device(),
            (Some(ours), Some(theirs)) if !Arc::ptr_eq(ours, theirs) => {
                return Err(Error::argument(op.name(), "it", "has operands in two recordings"));
            }
            _ => {}
        }
    }
    Ok(device)
}

fn views<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Vec<View> {
    tensors.into_iter().map(|tensor| tensor.as_view().clone()).collect()
}
