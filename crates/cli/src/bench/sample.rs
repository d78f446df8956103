//! Parts of a call's outputs, with what they should hold.

use std::thread;

use anyhow::{Result, anyhow, ensure};
use lanefold::{Array, Device, Op, Tensor};
use lanefold_conformance::Expected;
use lanefold_core::{Desc, View};

use super::stock::Operands;
use super::workload::{Check, Workload};

/// Slices in a sample: enough that one sum near zero cannot make its relative error large.
const SLICES: usize = 8;

pub(super) struct Sample {
    outputs: Vec<View>,
    answer: Answer,
}

enum Answer {
    Reference(Box<Expected>),
    Total { sum: f64, allowed: f64 },
}

/// A call that is small enough for the reference, and the part of a large call's output that it gives.
pub(super) struct Part {
    pub op: Op,
    pub inputs: Vec<Array>,
    pub output: Desc,
}

/// Cuts a part from the start, the middle or the end of a call, for a last argument of 0, 1 or 2.
pub(super) type Cut = fn(&Op, &Operands, usize) -> Result<Part>;

impl Sample {
    /// The samples that the workload's [`Check`] asks for.
    pub(super) fn all(workload: &Workload, operands: &Operands) -> Result<Vec<Self>> {
        let spread = |axis: usize| {
            let whole = workload.outputs[0].shape()[axis];
            (0..3).map(move |third| Slice::spread(axis, whole, SLICES, third))
        };
        match workload.check {
            Check::Slices(axis) | Check::FirstSlices { axis, .. } => {
                spread(axis).map(|slice| Self::sliced(workload, operands, Some(slice))).collect()
            }
            Check::Images => [0, workload.outputs[0].shape()[0] - 1]
                .map(|start| {
                    Self::sliced(workload, operands, Some(Slice { axis: 0, start, len: 1 }))
                })
                .into_iter()
                .collect(),
            Check::PickedRows => spread(0).map(|rows| Self::picked(operands, rows)).collect(),
            Check::Parts(cut) => thread::scope(|scope| {
                // Even a part can be millions of elements, and the GPU waits meanwhile.
                let part = move |third| Self::part(cut(&workload.op, operands, third)?, operands);
                let parts = [0, 1, 2].map(|third| scope.spawn(move || part(third)));
                let parts = parts.map(|part| part.join());
                parts
                    .into_iter()
                    .map(|part| part.map_err(|_| anyhow!("a sample crashed"))?)
                    .collect()
            }),
            Check::Total => Ok(vec![Self::total(operands)]),
            Check::Whole => Ok(vec![Self::sliced(workload, operands, None)?]),
        }
    }

    fn sliced(workload: &Workload, operands: &Operands, slice: Option<Slice>) -> Result<Self> {
        let mut inputs = Vec::new();
        for (input, pattern) in workload.inputs.iter().zip(&operands.patterns) {
            inputs.push(pattern.view(&match slice.zip(input.axis) {
                Some((slice, axis)) => Slice { axis, ..slice }.of(&input.desc)?,
                None => input.desc,
            })?);
        }
        let count = match workload.check {
            Check::FirstSlices { outputs, .. } => outputs,
            _ => operands.outputs.len(),
        };
        let outputs = match slice {
            Some(slice) => slice.of_views(&operands.outputs[..count])?,
            None => operands.outputs.clone(),
        };
        let expected = Expected::new(&workload.op, &inputs)?.first_outputs(count);
        Ok(Self { outputs, answer: Answer::Reference(expected.into()) })
    }

    fn part(Part { op, inputs, output }: Part, operands: &Operands) -> Result<Self> {
        let outputs = vec![View::new(operands.outputs[0].buffer().clone(), output)?];
        Ok(Self { outputs, answer: Answer::Reference(Expected::new(&op, &inputs)?.into()) })
    }

    fn picked(operands: &Operands, rows: Slice) -> Result<Self> {
        let Operands { inputs, patterns, outputs } = operands;
        let (table, mut bytes) = (inputs[0].desc(), Vec::new());
        for pick in patterns[1].view(&rows.of(inputs[1].desc())?)?.values() {
            let row = Slice { axis: 0, start: pick.to_i64() as usize, len: 1 }.of(table)?;
            bytes.extend(patterns[0].view(&row)?.bytes());
        }
        let outputs = rows.of_views(outputs)?;
        let picked = Array::new(table.dtype(), outputs[0].desc().shape(), bytes)?;
        let expected = Expected::new(&Op::parse("copy", &[], |_| false)?, &[picked])?;
        Ok(Self { outputs, answer: Answer::Reference(expected.into()) })
    }

    /// The terms mostly cancel, so the rounding of partial sums goes by the terms' norm and not by
    /// the total. For 2²⁶ normal terms, the allowance for it is less than one typical term.
    fn total(operands: &Operands) -> Self {
        let input = operands.inputs[0].desc();
        let (sum, squares) = operands.patterns[0].sums(input.layout().len());
        let last_place = sum.abs() * 2.0 / f64::from(1 << input.dtype().precision());
        let answer = Answer::Total { sum, allowed: 1e-4 * squares.sqrt() + last_place };
        Self { outputs: operands.outputs.clone(), answer }
    }

    /// Writes NaN, or an index of -1, so that an earlier call's result cannot pass for the next one's.
    pub(super) fn poison(&self, device: &Device) -> Result<()> {
        for view in &self.outputs {
            let span = view.desc().byte_span();
            let poison = vec![0xff; (span.end - span.start) as usize];
            device.backend().write(view.buffer(), span.start, &poison)?;
        }
        Ok(())
    }

    pub(super) fn compare(&self, device: &Device) -> Result<()> {
        let read = |view: &View| Tensor::from_view(device, view.clone()).read().wait();
        let outputs = self.outputs.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        match self.answer {
            Answer::Reference(ref expected) => _ = expected.compare(&outputs)?,
            Answer::Total { sum, allowed } => {
                let got = outputs[0].to_f64()[0];
                ensure!((got - sum).abs() <= allowed, "{got} is not within {allowed:.2} of {sum}");
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub axis: usize,
    pub start: usize,
    pub len: usize,
}

impl Slice {
    /// At most `len` of an axis of `whole`: its start, its middle or its end, for a `third` of 0, 1 or 2.
    pub(super) fn spread(axis: usize, whole: usize, len: usize, third: usize) -> Self {
        let len = len.min(whole);
        Self { axis, start: (whole - len) * third / 2, len }
    }

    /// At most `len` of an axis, an odd step apart, so that they fall on many places within a tile.
    pub(super) fn scattered(desc: &Desc, axis: usize, len: usize, third: usize) -> Result<Desc> {
        let whole = desc.shape()[axis];
        let (count, step) = (len.min(whole), ((whole / len).max(1) - 1) | 1);
        let reach = Self::spread(axis, whole, (count - 1) * step + 1, third).of(desc)?;
        Ok(Desc::new(desc.dtype(), reach.layout().step_by(axis, step)?))
    }

    pub(super) fn of(self, desc: &Desc) -> Result<Desc> {
        Ok(Desc::new(desc.dtype(), desc.layout().narrow(self.axis, self.start, self.len)?))
    }

    fn of_views(self, views: &[View]) -> Result<Vec<View>> {
        let cut = |view: &View| Ok(View::new(view.buffer().clone(), self.of(view.desc())?)?);
        views.iter().map(cut).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::stock::Stock;
    use crate::bench::workloads;

    #[test]
    fn every_sample_refuses_no_result_and_the_result_of_other_inputs() -> Result<()> {
        let device = Device::cpu();
        let mut stock = Stock::new(&device);
        for workload in workloads::all(4096)? {
            let sets = stock.sets(&workload, 2)?;
            let samples = Sample::all(&workload, &sets[0])?;
            let run = |inputs| device.backend().run(&workload.op, inputs, &sets[0].outputs);
            let passed = || samples.iter().filter(|it| it.compare(&device).is_ok()).count();

            run(&sets[0].inputs)?;
            assert_eq!(passed(), samples.len(), "{}", workload.name);
            samples.iter().try_for_each(|sample| sample.poison(&device))?;
            assert_eq!(passed(), 0, "{}", workload.name);
            if !workload.inputs.is_empty() {
                run(&sets[1].inputs)?;
                assert_eq!(passed(), 0, "{}", workload.name);
            }
        }
        Ok(())
    }
}
