use anyhow::{Context, Result};
use lanefold::{Array, DType, Device, Gpu, Op, Tensor};
use lanefold_conformance::{Expected, Operand, normal};
use lanefold_core::View;
use lanefold_kernels::Call;

use super::workloads::Workload;

/// Random data repeats after this many elements: a prime, so that no two rows are alike.
const RANDOM_PERIOD: usize = 1_000_003;

/// Indices of the independent axis in each sample.
const SAMPLE_LEN: usize = 3;

/// A workload's tensors on a device.
pub(super) struct Staged {
    device: Device,
    op: Op,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    samples: Vec<Sample>,
}

/// A slice of the outputs. The reference is too slow to check them whole.
struct Sample {
    outputs: Vec<Tensor>,
    expected: Expected,
}

impl Staged {
    pub(super) fn new(workload: &Workload, device: &Device) -> Result<Self> {
        let case = workload.case()?;
        let random = |(operand, seed): (&Operand, u64)| {
            random_tensor(device, operand.desc().dtype(), operand.desc().shape(), seed)
        };
        let empty = |operand: &Operand| {
            Tensor::empty(device, operand.desc().dtype(), operand.desc().shape())
        };
        let inputs = case.inputs().iter().zip(1..).map(random).collect::<Result<Vec<_>>>()?;
        let outputs = case.outputs().iter().map(empty).collect::<Result<Vec<_>, _>>()?;

        let len = SAMPLE_LEN.min(workload.len());
        let (small, last) = (workload.with_len(len).case()?, workload.len() - len);
        let sample = |start| {
            let inputs = read(&slices(&inputs, small.inputs(), start)?)?;
            let outputs = slices(&outputs, small.outputs(), start)?;
            Ok(Sample { outputs, expected: Expected::new(case.op(), &inputs)? })
        };
        let samples = [0, last / 2, last].into_iter().map(sample).collect::<Result<_>>()?;
        Ok(Self { device: device.clone(), op: case.op().clone(), inputs, outputs, samples })
    }

    /// Every operand's bytes, once.
    pub(super) fn traffic(&self) -> u64 {
        self.inputs.iter().chain(&self.outputs).map(|tensor| tensor.view().buffer().len()).sum()
    }

    /// The valid variants, best first. The CPU has none.
    pub(super) fn variants(&self) -> Result<Vec<String>> {
        let Some(gpu) = self.device.downcast::<Gpu>() else { return Ok(Vec::new()) };
        let call = Call::on_views(&self.op, &views(&self.inputs), &views(&self.outputs));
        let valid =
            call.variants(gpu.caps())?.into_iter().filter(|variant| variant.rejection.is_none());
        Ok(valid.map(|variant| variant.name).collect())
    }

    pub(super) fn run(&self, variant: Option<&String>) -> lanefold::Result<()> {
        let (inputs, outputs) = (views(&self.inputs), views(&self.outputs));
        match variant.zip(self.device.downcast::<Gpu>()) {
            Some((variant, gpu)) => gpu.run_variant(variant, &self.op, &inputs, &outputs),
            None => self.device.backend().run(&self.op, &inputs, &outputs),
        }
    }

    /// Runs the op as a `Tensor` method does, into new outputs.
    pub(super) fn run_allocating(&self) -> lanefold::Result<()> {
        Tensor::apply(&self.op, &self.inputs.iter().collect::<Vec<_>>()).map(drop)
    }

    /// Runs a variant once, into samples filled with NaN, and compares them with the reference.
    pub(super) fn check(&self, variant: Option<&String>) -> Result<()> {
        for view in self.samples.iter().flat_map(|sample| views(&sample.outputs)) {
            let span = view.desc().byte_span();
            let poison = vec![0xff; (span.end - span.start) as usize];
            self.device.backend().write(view.buffer(), span.start, &poison)?;
        }
        self.run(variant)?;
        for Sample { outputs, expected } in &self.samples {
            let name = variant.map_or("the default variant", String::as_str);
            expected.compare(&read(outputs)?).with_context(|| format!("{name} is wrong"))?;
        }
        Ok(())
    }
}

pub(super) fn random_tensor(
    device: &Device,
    dtype: DType,
    shape: &[usize],
    seed: u64,
) -> Result<Tensor> {
    let tensor = Tensor::empty(device, dtype, shape)?;
    let period = RANDOM_PERIOD.min(shape.iter().product());
    let tile = Array::from_values(dtype, &[period], normal(seed).take(period))?;
    let (buffer, tile) = (tensor.view().buffer(), tile.bytes());
    for start in (0..buffer.len()).step_by(tile.len()) {
        let len = tile.len().min((buffer.len() - start) as usize);
        device.backend().write(buffer, start, &tile[..len])?;
    }
    Ok(tensor)
}

/// Cuts each tensor down to its shape in a smaller call, from `start` along the axis that differs.
fn slices(tensors: &[Tensor], smaller: &[Operand], start: usize) -> lanefold::Result<Vec<Tensor>> {
    let slice = |(tensor, small): (&Tensor, &Operand)| {
        let small = small.desc().shape();
        match (0..small.len()).find(|&axis| small[axis] != tensor.shape()[axis]) {
            Some(axis) => tensor.narrow(axis, start, small[axis]),
            None => Ok(tensor.clone()),
        }
    };
    tensors.iter().zip(smaller).map(slice).collect()
}

fn read(tensors: &[Tensor]) -> lanefold::Result<Vec<Array>> {
    tensors.iter().map(|tensor| tensor.read().wait()).collect()
}

fn views(tensors: &[Tensor]) -> Vec<View> {
    tensors.iter().map(|tensor| tensor.view().clone()).collect()
}
