//! Computes the values that are asked for, in as few dispatches as it can.

use std::cell::Cell;
use std::rc::Rc;

use lanefold::op::{Map, Matmul};
use lanefold::{Array, DType, Device, Expr, Result, Tensor, View};

use super::{Recipe, Value};
use crate::ops::{channels_first, channels_last, is_channels_last};

/// Constants and shape arithmetic of up to this many elements stay on the host.
pub const MAX_HOST_ELEMENTS: usize = 64;

/// In a larger result, computing a broadcast part again for each element costs more than a dispatch does.
const MAX_REPEATING_ELEMENTS: usize = 1 << 16;

/// Computes values, and moves them between the host and the device.
pub(crate) struct Run {
    pub device: Device,
    /// The device, or that of a recording. Even an op on weights alone is recorded, as its indices may be wrong.
    handle: Device,
    /// Some value on the device decided what ran next, so the run cannot be replayed.
    pub has_read: Cell<bool>,
}

impl Run {
    pub(crate) fn new(device: &Device, handle: &Device) -> Self {
        Self { device: device.clone(), handle: handle.clone(), has_read: Cell::new(false) }
    }

    /// Whether it is on the host, and small enough to compute with there.
    pub(crate) fn is_small(&self, value: &Value) -> bool {
        let on_host = value.0.tensor.get().is_some_and(|tensor| *tensor.device() != self.device);
        on_host && value.len() <= MAX_HOST_ELEMENTS
    }

    /// Whether computing it would take no dispatch.
    pub(crate) fn is_host_formula(&self, value: &Value) -> bool {
        matches!(&value.0.recipe, Some(Recipe::Formula(_, all)) if all.iter().all(|it| self.is_small(it)))
    }

    /// The tensor, wherever it is.
    pub(crate) fn force(&self, value: &Value) -> Result<Tensor> {
        let tensor = match (value.0.tensor.get(), &value.0.recipe) {
            (Some(tensor), _) => return Ok(tensor.clone()),
            (_, Some(Recipe::Product(product))) => product.run(None, &[])?,
            (_, Some(Recipe::Formula(formula, all))) if self.is_host_formula(value) => {
                let tensors = all.iter().map(|it| self.force(it)).collect::<Result<Vec<_>>>()?;
                Tensor::fuse_slice(&Vec::from_iter(&tensors), |terms| formula(&terms))?
            }
            _ => self.fuse(value)?,
        };
        Ok(value.0.tensor.get_or_init(|| tensor).clone())
    }

    pub(crate) fn on_device(&self, value: &Value) -> Result<Tensor> {
        Ok(Tensor::from_view(&self.handle, self.uploaded(value)?.as_view().clone()))
    }

    fn uploaded(&self, value: &Value) -> Result<Tensor> {
        let tensor = self.force(value)?;
        if *tensor.device() == self.device {
            return Ok(tensor);
        }
        if let Some(twin) = value.0.twin.get() {
            return Ok(twin.clone());
        }
        // The buffer moves and the layout stays, so that a broadcast is never written out.
        let (buffer, backend) = (tensor.as_view().buffer(), self.device.backend());
        let copy = backend.alloc(buffer.len())?;
        backend.write(
            &copy,
            0,
            &tensor.device().backend().read(buffer, 0..buffer.len()).wait()?,
        )?;
        let twin = Tensor::from_view(&self.device, View::new(copy, *tensor.as_view().desc())?);
        Ok(value.0.twin.get_or_init(|| twin).clone())
    }

    pub(crate) fn read(&self, value: &Value) -> Result<Array> {
        let tensor = self.force(value)?;
        self.has_read.set(self.has_read.get() || *tensor.device() == self.device);
        tensor.read().wait()
    }

    fn fuse(&self, root: &Value) -> Result<Tensor> {
        let mut chain = Chain::new(self, root, product_under(root, root));
        let expr = chain.term(root)?;
        if let Some(value @ Value(state)) = &chain.product
            && let Some(Recipe::Product(product)) = &state.recipe
        {
            // An epilogue sees every float as an f32, which a formula with casts in it may not accept.
            let extras = chain.tensors.iter().map(Tensor::dtype);
            let typed = Matmul::new().with_epilogue(expr.clone(), &[]).epilogue_steps(extras);
            if typed.is_ok() && state.tensor.get().is_none() {
                return product.run(Some(expr), &chain.tensors);
            }
            self.force(value)?;
            return self.fuse(root);
        }

        // A result that keeps its channels last spares the next convolution a copy.
        let turns = chain.tensors.iter().any(is_channels_last);
        let turn = |it: &Tensor| if turns { channels_last(it) } else { Ok(it.clone()) };
        let tensors = chain.tensors.iter().map(turn).collect::<Result<Vec<_>>>()?;
        let map = Map::new(expr, tensors.len())?
            .with_shape(tensors.first().map_or(root.shape(), Tensor::shape));
        let output =
            Tensor::apply_on(&self.device, &map.into(), &Vec::from_iter(&tensors))?.swap_remove(0);
        if turns { channels_first(&output) } else { Ok(output) }
    }
}

/// A product that `value` depends on by formulas alone, and that could store `root` in its place.
fn product_under(value: &Value, root: &Value) -> Option<Value> {
    let (mut pending, mut seen) = (vec![value], Vec::new());
    while let Some(value) = pending.pop() {
        if value.0.tensor.get().is_some()
            || value.shape() != root.shape()
            || seen.contains(&Rc::as_ptr(&value.0))
        {
            continue;
        }
        seen.push(Rc::as_ptr(&value.0));
        match &value.0.recipe {
            Some(Recipe::Product(_)) if value.dtype() == root.dtype() => {
                return Some(value.clone());
            }
            Some(Recipe::Formula(_, arguments)) => pending.extend(arguments.iter().rev()),
            _ => {}
        }
    }
    None
}

/// One formula for a value and all that is yet to be computed beneath it.
struct Chain<'a> {
    run: &'a Run,
    root: &'a Value,
    /// Input 0, if there is one.
    product: Option<Value>,
    /// The other inputs, broadcast to the result.
    tensors: Vec<Tensor>,
    terms: Vec<(Value, Expr)>,
}

impl<'a> Chain<'a> {
    fn new(run: &'a Run, root: &'a Value, product: Option<Value>) -> Self {
        let terms = Vec::from_iter(product.clone().map(|it| (it, Expr::input(0))));
        Self { run, root, product, tensors: Vec::new(), terms }
    }

    fn term(&mut self, value: &Value) -> Result<Expr> {
        if let Some((_, term)) = self.terms.iter().find(|(known, _)| Rc::ptr_eq(&known.0, &value.0))
        {
            return Ok(term.clone());
        }
        let repeats = value.len() < self.root.len() && self.root.len() > MAX_REPEATING_ELEMENTS;
        let term = match (&value.0.recipe, value.0.tensor.get()) {
            (Some(Recipe::Formula(formula, arguments)), None) if !repeats => {
                formula(&arguments.iter().map(|it| self.term(it)).collect::<Result<Vec<_>>>()?)
            }
            // A number is a parameter, which needs no binding. An epilogue's floats are all f32.
            _ if self.run.is_small(value) && value.len() == 1 => {
                let widened = self.product.is_some() && value.dtype().is_float();
                let number = self.run.read(value)?.get(0).expect("it has one element");
                Expr::from(number).cast(if widened { DType::F32 } else { value.dtype() })
            }
            _ => {
                self.tensors.push(self.run.on_device(value)?.broadcast_to(self.root.shape())?);
                Expr::input(self.tensors.len() - usize::from(self.product.is_none()))
            }
        };
        self.terms.push((value.clone(), term.clone()));
        Ok(term)
    }
}
