use lanefold::op::Precision;
use lanefold::{DType, Op, Result};
use lanefold_core::{Desc, Layout};
use lanefold_kernels::Call;

use super::data::Data;
use super::sample::Cut;

/// With no more rows than this to share a weight or a key, memory sets the pace.
const FEW_ROWS: usize = 16;

/// One benchmark: a call of an op, with its operands and the way to check it.
pub(crate) struct Workload {
    /// `what/shape/dtype`, by the first input unless a [`Shape`](super::Shape) gave it.
    pub name: String,
    pub op: Op,
    pub(super) inputs: Vec<Input>,
    pub outputs: Vec<Desc>,
    pub(super) check: Check,
    pub(super) measure: Measure,
    /// The least bytes that a call could move: every operand's, once.
    pub traffic: u64,
    /// The multiplications and additions of a call, where they are counted.
    pub flops: f64,
}

#[derive(Clone)]
pub(super) struct Input {
    pub desc: Desc,
    pub storage: Storage,
    /// The axis that follows the one of [`Check::Slices`]. Without one, each slice needs all of it.
    pub axis: Option<usize>,
}

/// The buffer that an input is a view of.
#[derive(Clone)]
pub(super) enum Storage {
    Own {
        data: Data,
        len: usize,
    },
    /// That of the input before it.
    Previous,
}

/// How to check a result, when the reference is too slow for most calls.
#[derive(Clone, Copy)]
pub(super) enum Check {
    /// A few slices along this axis of the outputs, which depend only on like slices of the inputs.
    Slices(usize),
    /// The same, of only this many outputs.
    FirstSlices {
        axis: usize,
        outputs: usize,
    },
    /// The first and the last image of a batch.
    Images,
    /// A few rows, each of which is the row of the first input that the second picks.
    PickedRows,
    /// Three smaller calls.
    Parts(Cut),
    /// The one output, against a sum in f64.
    Total,
    Whole,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    /// Time on the device, against the least traffic that the op could have.
    Bandwidth,
    /// Time on the device, against the op's arithmetic.
    Arithmetic,
    /// Time on the host to check, allocate, record and submit.
    HostTime,
}

impl Workload {
    pub(super) fn new(what: &str, op: Op, inputs: &[Input], check: Check) -> Result<Self> {
        let descs: Vec<_> = inputs.iter().map(|input| input.desc).collect();
        let outputs = op.infer(&descs)?;
        let operands = || descs.iter().chain(&outputs);
        let first = descs.first().unwrap_or(&outputs[0]);
        let shape: Vec<_> = first.shape().iter().map(usize::to_string).collect();
        Ok(Self {
            name: format!("{what}/{}/{}", shape.join("x"), first.dtype()),
            traffic: operands().map(bytes).fold(0, u64::saturating_add),
            flops: 0.0,
            measure: Measure::Bandwidth,
            inputs: inputs.into(),
            op,
            outputs,
            check,
        })
    }

    /// For a call in which `rows` rows meet each weight or key.
    pub(super) fn with_arithmetic(self, rows: usize, flops: f64) -> Self {
        let measure = if rows > FEW_ROWS { Measure::Arithmetic } else { Measure::Bandwidth };
        Self { measure, flops, ..self }
    }

    pub(crate) fn call(&self) -> Call {
        let inputs: Vec<_> = self.inputs.iter().map(|input| input.desc).collect();
        Call::new(&self.op, &inputs, &self.outputs)
    }

    /// The precision that the call uses, if its op has a choice.
    pub(super) fn precision(&self) -> Option<&'static str> {
        let dtype = |index: usize| self.inputs[index].desc.dtype();
        let precision = match &self.op {
            Op::Matmul(op) => op.precision(dtype(0), dtype(1)),
            Op::ExpertMatmul(op) => op.precision(dtype(0), dtype(1)),
            Op::Conv(op) => op.precision(dtype(0), dtype(1)),
            Op::Attention(op) => op.precision(dtype(0), dtype(1)),
            _ => return None,
        };
        Some(if precision == Precision::Exact { "exact" } else { "fast" })
    }

    pub(super) fn timed_on_host(self) -> Self {
        Self { name: format!("{}/host", self.name), measure: Measure::HostTime, ..self }
    }
}

impl Input {
    pub(super) fn new(data: Data, dtype: DType, shape: &[usize]) -> Result<Self> {
        let desc = Desc::contiguous(dtype, shape)?;
        Ok(Self { desc, storage: Storage::Own { data, len: desc.layout().len() }, axis: None })
    }

    pub(super) fn normal(dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::new(Data::Normal, dtype, shape)
    }

    pub(super) fn sliced_along(self, axis: usize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    pub(super) fn viewed(self, change: impl FnOnce(&Layout) -> Result<Layout>) -> Result<Self> {
        Ok(Self { desc: Desc::new(self.desc.dtype(), change(self.desc.layout())?), ..self })
    }
}

/// The size of the elements, without any gaps between them.
pub(super) fn bytes(desc: &Desc) -> u64 {
    desc.layout().len() as u64 * desc.dtype().size() as u64
}
