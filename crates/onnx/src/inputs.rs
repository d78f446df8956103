//! A node's inputs during a run.

use lanefold::{Array, Device, Element, Error, Result, Scalar, Tensor};

use crate::value::{Run, Value};

pub(crate) struct Inputs<'a> {
    pub run: &'a Run,
    pub values: Vec<Option<Value>>,
    /// The node runs on the host.
    pub on_host: bool,
}

impl Inputs<'_> {
    pub(crate) fn has(&self, index: usize) -> bool {
        self.values.get(index).is_some_and(Option::is_some)
    }

    /// The input as it is, which may be yet to be computed.
    pub(crate) fn value(&self, index: usize) -> Result<Value> {
        let value = self.values.get(index).cloned().flatten();
        value.ok_or_else(|| Error::Invalid(format!("input {index} is missing")))
    }

    pub(crate) fn shape(&self, index: usize) -> Result<Vec<usize>> {
        Ok(self.value(index)?.shape().into())
    }

    /// The input, where the node runs.
    pub(crate) fn get(&self, index: usize) -> Result<Tensor> {
        let value = self.value(index)?;
        if self.on_host { self.run.force(&value) } else { self.run.on_device(&value) }
    }

    /// The input, wherever it is, for a node that only makes a view of it.
    pub(crate) fn viewed(&self, index: usize) -> Result<Tensor> {
        let value = self.value(index)?;
        if self.run.is_small(&value) { self.run.force(&value) } else { self.run.on_device(&value) }
    }

    pub(crate) fn optional(&self, index: usize) -> Result<Option<Tensor>> {
        self.has(index).then(|| self.get(index)).transpose()
    }

    pub(crate) fn all(&self) -> Result<Vec<Tensor>> {
        (0..self.values.len()).map(|index| self.get(index)).collect()
    }

    /// Whether reading the input would not wait for the device.
    pub(crate) fn is_known(&self, index: usize) -> bool {
        self.value(index).is_ok_and(|value| self.run.is_small(&value))
    }

    /// The input's elements, which the host must wait for unless it has them.
    pub(crate) fn read(&self, index: usize) -> Result<Array> {
        self.run.read(&self.value(index)?)
    }

    pub(crate) fn scalar(&self, index: usize) -> Result<Scalar> {
        let array = self.read(index)?;
        let only = array.get(0).filter(|_| array.values().len() == 1);
        only.ok_or_else(|| {
            Error::Invalid(format!(
                "input {index} has shape {:?}, expected one element",
                array.shape()
            ))
        })
    }

    pub(crate) fn ints(&self, index: usize) -> Result<Vec<i64>> {
        Ok(self.read(index)?.values().map(Scalar::to_i64).collect())
    }

    /// What older opsets gave as an attribute, and newer ones as an optional input.
    pub(crate) fn ints_or(
        &self,
        index: usize,
        attribute: &Option<Vec<i64>>,
    ) -> Result<Option<Vec<i64>>> {
        if self.has(index) { self.ints(index).map(Some) } else { Ok(attribute.clone()) }
    }

    /// Where the node runs.
    pub(crate) fn device(&self) -> Device {
        if self.on_host { Device::cpu() } else { self.run.device.clone() }
    }

    /// A table that follows from shapes and attributes.
    pub(crate) fn table<T: Element>(&self, shape: &[usize], elements: &[T]) -> Result<Tensor> {
        Tensor::from_slice(&self.device(), shape, elements)
    }
}
