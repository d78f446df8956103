use lanefold::{DType, Device, Error, Result, Tensor};

use crate::inputs::Inputs;
use crate::kernel::Kind;
use crate::replay::Replays;
use crate::schedule::{Step, schedule};
use crate::value::{Run, Value};
use crate::{EdgeId, Graph, patterns};

/// A graph that is ready to run, with its weights on the device. Threads may share it.
pub struct Model {
    device: Device,
    steps: Vec<Step>,
    /// Each where it is kept, and on the device.
    constants: Vec<(EdgeId, [Tensor; 2])>,
    dtypes: Vec<Option<DType>>,
    inputs: Vec<EdgeId>,
    outputs: Vec<EdgeId>,
    replays: Replays,
}

impl Model {
    /// Compiles a graph whose nodes are all among its [`partitions`](crate::partitions).
    pub fn new(mut graph: Graph, device: &Device) -> Result<Self> {
        patterns::rewrite(&mut graph);
        let steps = schedule(&graph)?;
        let mut constants = Vec::new();
        for step in &steps {
            for (position, id) in
                step.node.inputs.iter().enumerate().filter_map(|(at, id)| Some((at, (*id)?)))
            {
                let edge = &mut graph.edges[id];
                if let Some(array) = edge.small.take() {
                    let on = |device| Tensor::from_array(device, &array);
                    constants.push((id, [on(&Device::cpu())?, on(device)?]));
                } else if let Some(weight) = edge.weight.take() {
                    let order = step
                        .kernel
                        .weight_order
                        .as_ref()
                        .filter(|it| position == 1 && it.len() == weight.rank());
                    let weight =
                        order.map_or(Ok(weight.clone()), |order| stored_in(order, &weight))?;
                    constants.push((id, [weight.clone(), weight]));
                }
            }
        }
        let (dtypes, replays) =
            (graph.edges.iter().map(|edge| edge.dtype).collect(), Replays::new(steps.len()));
        let Graph { inputs, outputs, .. } = graph;
        Ok(Self { device: device.clone(), steps, constants, dtypes, inputs, outputs, replays })
    }

    /// Queues a run on `inputs`, and gives `store` each output with its number.
    ///
    /// An output is on the device, in any layout, and shares no memory with an input. Unless nothing else
    /// holds its buffer, it must be copied before `store` returns.
    pub fn run(
        &self,
        inputs: &[Tensor],
        mut store: impl FnMut(usize, Tensor) -> Result<()>,
    ) -> Result<()> {
        if inputs.len() != self.inputs.len() {
            let (got, expected) = (inputs.len(), self.inputs.len());
            return Err(Error::Invalid(format!(
                "the model takes {expected} inputs, but got {got}"
            )));
        }
        let evaluate = |handle: &Device, inputs: &[Tensor]| {
            let run = Run::new(&self.device, handle);
            self.evaluate(&run, inputs).map(|outputs| (outputs, run.has_read.get()))
        };
        self.replays.run(&self.device, inputs, evaluate, &mut store)
    }

    fn evaluate(&self, run: &Run, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut values: Vec<Option<Value>> = vec![None; self.dtypes.len()];
        for (id, [tensor, on_device]) in &self.constants {
            values[*id] = Some(Value::constant(tensor.clone(), on_device.clone()));
        }
        for (&id, input) in self.inputs.iter().zip(inputs) {
            values[id] = Some(input.clone().into());
        }
        for step in &self.steps {
            self.take(step, run, &mut values).map_err(|error| match error {
                Error::Device(_) | Error::DeviceLost(_) | Error::OutOfMemory { .. } => error,
                error => Error::Invalid(format!("{}: {error}", step.node)),
            })?;
        }
        let output = |&id: &EdgeId| {
            let value = values[id]
                .as_ref()
                .ok_or_else(|| Error::Invalid("no node gives an output".into()))?;
            let output = run.on_device(value)?;
            let is_input =
                inputs.iter().any(|input| input.as_view().buffer().is(output.as_view().buffer()));
            if is_input { output.copy() } else { Ok(output) }
        };
        self.outputs.iter().map(output).collect()
    }

    fn take(&self, step: &Step, run: &Run, values: &mut [Option<Value>]) -> Result<()> {
        let given = Vec::from_iter(step.node.inputs.iter().map(|id| values[(*id)?].clone()));
        let on_host =
            step.kernel.kind == Kind::Light && given.iter().flatten().all(|it| run.is_small(it));
        let outputs = (step.kernel.body)(&Inputs { run, values: given, on_host })?;
        for (index, id) in
            step.node.outputs.iter().enumerate().filter_map(|(at, id)| Some((at, (*id)?)))
        {
            let output = outputs
                .get(index)
                .cloned()
                .flatten()
                .filter(|it| Some(it.dtype()) == self.dtypes[id]);
            let output = output.ok_or_else(|| {
                Error::Invalid(format!("output {index} cannot be given as declared"))
            })?;
            let waits = step.is_deferred && !run.is_host_formula(&output);
            // A fresh value lets go of all that went into it.
            values[id] = Some(if waits { output } else { run.force(&output)?.into() });
        }
        step.frees.iter().for_each(|&id| values[id] = None);
        Ok(())
    }
}

/// The same tensor, with its axes in this order in memory.
fn stored_in(order: &[isize], tensor: &Tensor) -> Result<Tensor> {
    let mut back = Vec::from_iter(0..order.len() as isize);
    back.sort_by_key(|&axis| order[axis as usize]);
    tensor.permute(order)?.contiguous()?.permute(&back)
}
