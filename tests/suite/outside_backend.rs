//! A back end written against the public API alone, as a framework's author would write one.

use std::ops::Range;
use std::sync::Mutex;

use lanefold::{DType, Device, op::EngramGate};
use lanefold_conformance::{Case, Outcome, cases};
use lanefold_core::{Array, Backend, BackendId, Buffer, Desc, Error, Op, Readback, Result, View};

use crate::support::{assert_passes, gate, gate_case, gate_inputs, outcome};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    SkipsTheStore,
    ForgetsEpsilon,
    OverrunsTheOutput,
}

/// Comparing whole ops also declines any option that a later release adds.
fn is_plain_gate(op: &Op) -> bool {
    let Op::EngramGate(gate) = op else { return false };
    EngramGate::new().with_epsilon(gate.epsilon()).is_ok_and(|plain| plain == *gate)
}

/// Computes the gate with no options, and declines bf16.
struct Plain {
    id: BackendId,
    fault: Fault,
}

impl Plain {
    fn new(fault: Fault) -> Self {
        Self { id: BackendId::unique(), fault }
    }

    fn access<T>(
        &self,
        buffer: &Buffer,
        range: Range<u64>,
        f: impl FnOnce(&mut [u8]) -> T,
    ) -> Result<T> {
        buffer.check_range(&range)?;
        let mut bytes = buffer.payload::<Mutex<Vec<u8>>>(self.id)?.lock().unwrap();
        Ok(f(&mut bytes[range.start as usize..range.end as usize]))
    }

    fn load(&self, view: &View) -> Result<Vec<f64>> {
        let span = self.read(view.buffer(), view.desc().byte_span()).wait()?;
        Ok(Array::gather(view.desc(), &span)?.to_f64())
    }
}

impl Backend for Plain {
    fn name(&self) -> String {
        "plain".into()
    }

    fn alloc(&self, bytes: u64) -> Result<Buffer> {
        Ok(Buffer::new(self.id, bytes, Mutex::new(vec![0_u8; bytes as usize])))
    }

    fn write(&self, dst: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        self.access(dst, offset..offset + data.len() as u64, |bytes| bytes.copy_from_slice(data))
    }

    fn read(&self, src: &Buffer, range: Range<u64>) -> Readback {
        let bytes = self.access(src, range, |bytes| bytes.to_vec());
        Readback::new(async { bytes })
    }

    fn supports(&self, op: &Op, inputs: &[Desc], outputs: &[Desc]) -> Result<()> {
        op.check(inputs, outputs)?;
        if !is_plain_gate(op) || outputs[0].dtype() == DType::BF16 {
            return Err(Error::unsupported(op.name(), "only the gate, and not in bf16"));
        }
        Ok(())
    }

    fn run(&self, op: &Op, inputs: &[View], outputs: &[View]) -> Result<()> {
        op.check_views(self.id, inputs, outputs)?;
        let descs = |views: &[View]| views.iter().map(|view| *view.desc()).collect::<Vec<_>>();
        self.supports(op, &descs(inputs), &descs(outputs))?;
        let Op::EngramGate(gate) = op else { unreachable!("supports declines the rest") };
        let epsilon = if self.fault == Fault::ForgetsEpsilon { 0.0 } else { gate.epsilon().into() };

        let x = inputs.iter().map(|view| self.load(view)).collect::<Result<Vec<_>>>()?;
        let (buffer, desc) = (outputs[0].buffer(), outputs[0].desc());
        let (streams, width) = (desc.shape()[2], desc.shape()[3].max(1));
        let values = (0..x[0].len() / width).flat_map(|row| {
            let rows = [row, row, row / streams, row % streams, row % streams];
            let [key, query, value, a, b] =
                std::array::from_fn(|i| &x[i][rows[i] * width..][..width]);
            let rms =
                |z: &[f64]| (z.iter().map(|z| z * z).sum::<f64>() / width as f64 + epsilon).sqrt();
            let cross: f64 = (0..width).map(|i| key[i] * a[i] * query[i] * b[i]).sum();
            let d = cross / rms(key) / rms(query) / (width as f64).sqrt();
            let root = if d == 0.0 { 0.0 } else { d.signum() * d.abs().max(1e-6).sqrt() };
            value.iter().map(move |value| value / (1.0 + (-root).exp()))
        });
        let result = Array::from_values(desc.dtype(), desc.shape(), values)?;

        match self.fault {
            Fault::SkipsTheStore => return Ok(()),
            Fault::OverrunsTheOutput => self.write(buffer, desc.byte_span().end, &[0])?,
            Fault::None | Fault::ForgetsEpsilon => {}
        }
        self.access(buffer, desc.byte_span(), |span| result.scatter(desc, span))?
    }

    fn sync(&self) -> Readback<()> {
        Readback::ready(Ok(()))
    }
}

#[test]
fn passes_the_suite_and_what_it_declines_is_counted_apart() {
    let backend = Plain::new(Fault::None);
    let is_gate = |case: &Case| case.op().name() == "engram_gate";
    for case in
        cases().unwrap().into_iter().filter(|it| is_gate(it) || it.name().contains("/routes-"))
    {
        if is_plain_gate(case.op()) && !case.name().ends_with("/bf16") {
            assert_passes(&case, &backend);
        } else {
            assert_eq!(
                [outcome(&case, &backend), pollster::block_on(case.run(&backend)).unwrap()],
                [(); 2].map(|()| Outcome::Unsupported("only the gate, and not in bf16".into()))
            );
        }
    }
}

#[test]
fn tensors_run_on_it() -> Result<()> {
    let [ours, theirs] = [Device::cpu(), Device::new(Plain::new(Fault::None))]
        .map(|device| gate(&gate_inputs(&device, [1, 3, 2, 8], DType::F16))?.read().wait());
    assert_eq!(ours?, theirs?);
    Ok(())
}

#[test]
fn it_replays_with_no_code_of_its_own() -> Result<()> {
    let device = Device::new(Plain::new(Fault::None));
    let mut inputs = gate_inputs(&device, [1, 3, 2, 8], DType::F16);
    let expected = gate(&inputs)?.read().wait();
    let recording = device.record();
    inputs[2] = recording.track(&inputs[2])?;
    let output = gate(&inputs)?;
    assert!(matches!(output.exp(), Err(Error::Unsupported { .. })));
    recording.finish()?.replay()?;
    assert_eq!(output.read().wait(), expected);
    Ok(())
}

#[test]
fn the_suite_catches_each_kind_of_fault() {
    let plain = gate_case([1, 3, 2, 8], DType::F32);
    let faint =
        cases().unwrap().into_iter().find(|case| case.name() == "engram_gate/faint/f32").unwrap();
    for (fault, case, symptom) in [
        (Fault::SkipsTheStore, &plain, "output has NaN in row 0"),
        (Fault::ForgetsEpsilon, &faint, "output has a relative error"),
        (Fault::OverrunsTheOutput, &plain, "a stray store to byte 192 of output's buffer"),
    ] {
        let outcome = outcome(case, &Plain::new(fault));
        assert!(
            matches!(&outcome, Outcome::Failed(cause) if cause.starts_with(symptom)),
            "{outcome}"
        );
    }
}
