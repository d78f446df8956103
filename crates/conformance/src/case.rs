use lanefold_core::{Array, Backend, Buffer, DType, Desc, Error, Layout, Op, Result, View};

use crate::fill::Fill;
use crate::{Outcome, Trial};

/// Bytes after the last operand in each buffer, where a store that overruns would show.
const GUARD_BYTES: u64 = 32;

/// One call of one op, with the place and the data of each operand.
#[derive(Clone, Debug)]
pub struct Case {
    pub(crate) name: String,
    pub(crate) op: Op,
    pub(crate) inputs: Vec<Operand>,
    pub(crate) outputs: Vec<Operand>,
}

/// An operand of a [`Case`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Operand {
    pub(crate) desc: Desc,
    shared: Option<usize>,
    fill: Fill,
}

impl Operand {
    /// An operand in a buffer of its own. As an input, it holds random values: standard normal floats,
    /// or integers of every magnitude.
    pub fn new(desc: Desc) -> Self {
        Self { desc, shared: None, fill: Fill::Random }
    }

    pub(crate) fn contiguous(dtype: DType, shape: &[usize]) -> Result<Self> {
        Desc::contiguous(dtype, shape).map(Self::new)
    }

    /// Moves it to the buffer that all operands with this `label` share.
    pub fn sharing(self, label: usize) -> Self {
        Self { shared: Some(label), ..self }
    }

    pub(crate) fn holding(self, fill: Fill) -> Self {
        Self { fill, ..self }
    }

    /// Changes its dtype, and keeps the kind of values that it holds.
    pub fn with_dtype(self, dtype: DType) -> Self {
        Self { desc: Desc::new(dtype, *self.desc.layout()), ..self }
    }

    /// Lays it out anew.
    pub fn laid_out(self, change: impl FnOnce(&Layout) -> Result<Layout>) -> Result<Self> {
        Ok(Self { desc: Desc::new(self.desc.dtype(), change(self.desc.layout())?), ..self })
    }

    /// Its dtype and layout.
    pub fn desc(&self) -> &Desc {
        &self.desc
    }

    /// Values that suit it as an input, such as indices that are in range. A seed always gives the same.
    pub fn data(&self, seed: u64) -> Result<Array> {
        let (dtype, len) = (self.desc.dtype(), self.desc.layout().len());
        Array::from_values(dtype, self.desc.shape(), self.fill.values(dtype, len, seed))
    }
}

impl Case {
    /// Fails if the operands break the op's rule.
    pub fn new(name: String, op: Op, inputs: Vec<Operand>, outputs: Vec<Operand>) -> Result<Self> {
        let descs =
            |operands: &[Operand]| operands.iter().map(|operand| operand.desc).collect::<Vec<_>>();
        op.check(&descs(&inputs), &descs(&outputs))?;
        Ok(Self { name, op, inputs, outputs })
    }

    /// A name that is unique in the suite.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The op under test.
    pub fn op(&self) -> &Op {
        &self.op
    }

    /// The inputs, in the op's order.
    pub fn inputs(&self) -> &[Operand] {
        &self.inputs
    }

    /// The outputs, in the op's order.
    pub fn outputs(&self) -> &[Operand] {
        &self.outputs
    }

    /// Runs it on `backend`. One that the back end declines costs no work on the reference.
    pub async fn run(&self, backend: &dyn Backend) -> Result<Outcome> {
        let descs = |operands: &[Operand]| Vec::from_iter(operands.iter().map(|it| it.desc));
        match backend.supports(&self.op, &descs(&self.inputs), &descs(&self.outputs)) {
            Err(Error::Unsupported { reason, .. }) => Ok(Outcome::Unsupported(reason)),
            _ => Ok(self.prepare()?.run(backend).await),
        }
    }

    /// Generates the data and computes what is expected, once for any number of runs.
    pub fn prepare(&self) -> Result<Trial<'_>> {
        Trial::new(self)
    }

    /// Views of the inputs and of the outputs, in new buffers with nothing written to them.
    pub fn views(&self, backend: &dyn Backend) -> Result<(Vec<View>, Vec<View>)> {
        self.views_in(&self.alloc(backend)?)
    }

    pub(crate) fn alloc(&self, backend: &dyn Backend) -> Result<Vec<Buffer>> {
        self.buffer_sizes().into_iter().map(|size| backend.alloc(size)).collect()
    }

    pub(crate) fn views_in(&self, buffers: &[Buffer]) -> Result<(Vec<View>, Vec<View>)> {
        let views =
            self.placed().map(|(operand, buffer)| View::new(buffers[buffer].clone(), operand.desc));
        let mut inputs = views.collect::<Result<Vec<_>>>()?;
        let outputs = inputs.split_off(self.inputs.len());
        Ok((inputs, outputs))
    }

    /// Inputs and then outputs, each with the number of its buffer.
    pub(crate) fn placed(&self) -> impl Iterator<Item = (&Operand, usize)> {
        let mut labels = Vec::new();
        self.inputs.iter().chain(&self.outputs).map(move |operand| {
            let known = labels
                .iter()
                .position(|&label| operand.shared.is_some() && label == operand.shared);
            let buffer = known.unwrap_or_else(|| {
                labels.push(operand.shared);
                labels.len() - 1
            });
            (operand, buffer)
        })
    }

    pub(crate) fn buffer_sizes(&self) -> Vec<u64> {
        let mut sizes = Vec::new();
        for (operand, buffer) in self.placed() {
            sizes.resize(sizes.len().max(buffer + 1), 0);
            sizes[buffer] = (operand.desc.byte_span().end + GUARD_BYTES).max(sizes[buffer]);
        }
        sizes
    }
}
