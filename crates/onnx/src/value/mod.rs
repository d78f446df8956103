//! Values during a run. One may be yet to be computed, so that a chain of pointwise nodes becomes one Map, or
//! the epilogue of the product that it starts from.

mod run;

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use lanefold::op::{Conv, Map, Matmul};
use lanefold::{DType, Error, Expr, Op, Result, Tensor};

use crate::ops::{channels_first, channels_last};
pub use run::MAX_HOST_ELEMENTS;
pub(crate) use run::Run;

pub(crate) type Formula = Arc<dyn Fn(&[Expr]) -> Expr + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Value(Rc<State>);

struct State {
    dtype: DType,
    shape: Vec<usize>,
    recipe: Option<Recipe>,
    /// On the host or the device.
    tensor: OnceCell<Tensor>,
    /// A host tensor's copy on the device.
    twin: OnceCell<Tensor>,
}

enum Recipe {
    Formula(Formula, Vec<Value>),
    Product(Box<Product>),
}

pub(crate) struct Product {
    pub op: Multiply,
    pub factors: [Tensor; 2],
}

pub(crate) enum Multiply {
    Matmul(Matmul),
    /// Its operands have their channels last, and the value has them first.
    Conv(Conv),
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        let value = Self::new(tensor.dtype(), tensor.shape().into(), None);
        value.0.tensor.get_or_init(|| tensor);
        value
    }
}

impl Value {
    fn new(dtype: DType, shape: Vec<usize>, recipe: Option<Recipe>) -> Self {
        Self(Rc::new(State {
            dtype,
            shape,
            recipe,
            tensor: OnceCell::new(),
            twin: OnceCell::new(),
        }))
    }

    pub(crate) fn constant(tensor: Tensor, on_device: Tensor) -> Self {
        let value = Self::from(tensor);
        value.0.twin.get_or_init(|| on_device);
        value
    }

    /// `arguments` broadcast together.
    pub(crate) fn formula(formula: Formula, arguments: Vec<Self>, dtype: DType) -> Result<Self> {
        let shape = broadcast(arguments.iter().map(Self::shape))?;
        Ok(Self::new(dtype, shape, Some(Recipe::Formula(formula, arguments))))
    }

    pub(crate) fn product(op: Multiply, factors: [Tensor; 2]) -> Result<Self> {
        let product = Product { op, factors };
        let output =
            product.op(None).infer(&product.factors.each_ref().map(|it| *it.as_view().desc()))?[0];
        let mut shape = output.shape().to_vec();
        if matches!(product.op, Multiply::Conv(_)) {
            shape[1..].rotate_right(1);
        }
        Ok(Self::new(output.dtype(), shape, Some(Recipe::Product(Box::new(product)))))
    }

    pub(crate) fn dtype(&self) -> DType {
        self.0.dtype
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    fn len(&self) -> usize {
        self.shape().iter().fold(1, |all, &len| all.saturating_mul(len))
    }
}

pub(crate) fn broadcast<'a>(shapes: impl Iterator<Item = &'a [usize]>) -> Result<Vec<usize>> {
    let mut all = Vec::new();
    for shape in shapes {
        all.splice(..0, vec![1; shape.len().saturating_sub(all.len())]);
        let pairs = || all.iter().rev().zip(shape.iter().rev());
        if pairs().any(|(&a, &b)| a != b && a != 1 && b != 1) {
            return Err(Error::Invalid(format!("shapes {all:?} and {shape:?} do not broadcast")));
        }
        for (len, &own) in all.iter_mut().rev().zip(shape.iter().rev()).filter(|it| *it.0 == 1) {
            *len = own;
        }
    }
    Ok(all)
}

impl Product {
    fn op(&self, epilogue: Option<(Expr, &[&'static str])>) -> Op {
        match (&self.op, epilogue) {
            (Multiply::Matmul(op), None) => op.clone().into(),
            (Multiply::Conv(op), None) => op.clone().into(),
            (Multiply::Matmul(op), Some((expr, names))) => {
                op.clone().with_epilogue(expr, names).into()
            }
            (Multiply::Conv(op), Some((expr, names))) => {
                op.clone().with_epilogue(expr, names).into()
            }
        }
    }

    /// Stores `epilogue` of the product and of `extras`, which have its shape.
    fn run(&self, epilogue: Option<Expr>, extras: &[Tensor]) -> Result<Tensor> {
        let is_conv = matches!(self.op, Multiply::Conv(_));
        let turn = |it: &Tensor| if is_conv { channels_last(it) } else { Ok(it.clone()) };
        let extras = extras.iter().map(turn).collect::<Result<Vec<_>>>()?;
        let names = Op::from(Map::new(Expr::input(0), extras.len())?).inputs();
        let op = self.op(epilogue.map(|expr| (expr, &*names)));
        let output =
            Tensor::apply(&op, &Vec::from_iter(self.factors.iter().chain(&extras)))?.swap_remove(0);
        if is_conv { channels_first(&output) } else { Ok(output) }
    }
}
