use std::borrow::Borrow;

use crate::apply::blame;
use crate::op::{Concat, Pad};
use crate::{Error, Op, Result, Scalar, Tensor};

/// # Joining and padding
///
/// Errors call the tensors `x0`, `x1` and so on.
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let x = Tensor::from_slice(&Device::cpu(), &[2], &[1, 2])?;
/// assert_eq!(Tensor::cat(&[&x, &x], 0)?.to_vec::<i32>()?, [1, 2, 1, 2]);
/// assert_eq!(Tensor::stack(&[&x, &x], -1)?.to_vec::<i32>()?, [1, 1, 2, 2]);
/// assert_eq!(x.pad(&[(1, 2)], -1)?.to_vec::<i32>()?, [-1, 1, 2, -1, -1]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// Joins any number of tensors along `axis`, on which alone their shapes may differ.
    #[doc(alias = "concat")]
    pub fn cat(tensors: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        let tensors: Vec<&Self> = tensors.iter().map(Borrow::borrow).collect();
        let joined = if tensors.len() <= Concat::MAX_INPUTS {
            Concat::new(axis, tensors.len()).and_then(|concat| Self::apply_one(concat, &tensors))
        } else {
            cat_in_groups(&tensors, axis)
        };
        joined.map_err(blame("cat"))
    }

    /// Joins tensors of one shape along a new axis, which becomes `axis` of the result.
    pub fn stack(tensors: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        let slice = |(number, tensor): (usize, &Self)| {
            let (shape, expected) = (tensor.shape(), tensors[0].borrow().shape());
            if shape != expected {
                let problem = format!("has shape {shape:?}, expected {expected:?} to match x0");
                return Err(Error::argument("stack", format!("x{number}"), problem));
            }
            tensor.unsqueeze(axis)
        };
        let slices: Result<Vec<_>> =
            tensors.iter().map(Borrow::borrow).enumerate().map(slice).collect();
        slices.and_then(|slices| Self::cat(&slices, axis)).map_err(blame("stack"))
    }

    /// Surrounds the tensor with `value`. `widths` says how much goes before and after on every axis,
    /// from the first, as in NumPy.
    pub fn pad(&self, widths: &[(usize, usize)], value: impl Into<Scalar>) -> Result<Self> {
        Self::apply_one(Pad::new(widths, value.into()), &[self])
    }
}

/// Joins more tensors than one op takes, each group into its own part of the output.
fn cat_in_groups(tensors: &[&Tensor], axis: isize) -> Result<Tensor> {
    let (first, pair) = (tensors[0], Op::from(Concat::new(axis, 2)?));
    // Checked here, as a group would number its tensors from 0.
    for (number, tensor) in tensors.iter().enumerate() {
        let name = || format!("x{number}");
        if tensor.device() != first.device() {
            return Err(Error::argument("cat", name(), "is on another device"));
        }
        pair.infer(&[*first.as_view().desc(), *tensor.as_view().desc()]).map_err(|error| {
            match error {
                Error::Argument { name: at, problem, .. } if at == "x1" => {
                    Error::argument("cat", name(), problem)
                }
                error => error,
            }
        })?;
    }

    let (along, mut shape) = (first.axis("cat", axis)?, first.shape().to_vec());
    let length = |group: &[&Tensor]| {
        group.iter().map(|tensor| tensor.shape()[along]).fold(0, usize::saturating_add)
    };
    shape[along] = length(tensors);
    let (output, mut start) = (Tensor::output("cat", first.device(), first.dtype(), &shape)?, 0);
    for group in tensors.chunks(Concat::MAX_INPUTS) {
        let part = output.narrow(axis, start, length(group))?;
        Tensor::apply_into(&Concat::new(axis, group.len())?.into(), group, &[&part])?;
        start += part.shape()[along];
    }
    Ok(output)
}
