use std::fmt;
use std::ops::Range;

use lanefold_core::{Array, Backend, Command, Desc, Error, Op, Result, View};

use crate::{Case, Expected};

/// All ones is a NaN in every float dtype.
const POISON: u8 = 0xff;

/// A [`Case`] with its data and expected outputs.
#[derive(Debug)]
pub struct Trial<'a> {
    case: &'a Case,
    /// The bytes of each buffer before the op runs.
    before: Vec<Vec<u8>>,
    expected: Expected,
}

/// How a trial went.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The outputs are right. This is the largest relative error.
    Passed(f64),
    /// The back end declined, for this reason.
    Unsupported(String),
    /// The back end failed, gave a wrong answer or changed a byte that is not an output's.
    Failed(String),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed(error) => write!(f, "passed, with error {error:.1e}"),
            Self::Unsupported(reason) => write!(f, "unsupported: {reason}"),
            Self::Failed(cause) => write!(f, "failed: {cause}"),
        }
    }
}

impl<'a> Trial<'a> {
    pub(crate) fn new(case: &'a Case) -> Result<Self> {
        let sizes = case.buffer_sizes().into_iter();
        let mut before: Vec<_> = sizes.map(|size| vec![POISON; size as usize]).collect();
        let inputs = || case.placed().take(case.inputs.len());
        for ((operand, buffer), seed) in inputs().zip(1..) {
            let desc = &operand.desc;
            operand.data(seed)?.scatter(desc, &mut before[buffer][span(desc)])?;
        }
        // Inputs may overlap, so what each holds is known only once all are in place.
        let inputs = inputs().map(|(operand, buffer)| gather(&operand.desc, &before[buffer]));
        let expected = Expected::new(&case.op, &inputs.collect::<Result<Vec<_>>>()?)?;
        Ok(Self { case, before, expected })
    }

    /// Runs the case on `backend`, whose [`supports`](Backend::supports) must foretell whether it declines.
    pub async fn run(&self, backend: &dyn Backend) -> Outcome {
        self.run_with(backend, |op, inputs, outputs| {
            let ran = backend.run(op, inputs, outputs);
            // `supports` speaks only of operands that each have a buffer.
            if self.before.len() == inputs.len() + outputs.len() {
                let [inputs, outputs] = Command::new(op, inputs, outputs).descs();
                let foretold = backend.supports(op, &inputs, &outputs);
                let declines = |it: &Result<()>| matches!(it, Err(Error::Unsupported { .. }));
                if declines(&ran) != declines(&foretold) {
                    return Err(Error::Device(format!(
                        "`supports` gave {foretold:?}, and `run` {ran:?}"
                    )));
                }
            }
            ran
        })
        .await
    }

    /// Runs the case with `run` in place of [`Backend::run`], to force a variant for instance.
    pub async fn run_with(
        &self,
        backend: &dyn Backend,
        run: impl FnOnce(&Op, &[View], &[View]) -> Result<()>,
    ) -> Outcome {
        match self.execute(backend, run).await.and_then(|after| self.judge(after)) {
            Ok(outcome) => outcome,
            Err(Error::Unsupported { reason, .. }) => Outcome::Unsupported(reason),
            Err(error) => Outcome::Failed(error.to_string()),
        }
    }

    /// The bytes of each buffer after the op.
    async fn execute(
        &self,
        backend: &dyn Backend,
        run: impl FnOnce(&Op, &[View], &[View]) -> Result<()>,
    ) -> Result<Vec<Vec<u8>>> {
        let buffers = self.case.alloc(backend)?;
        for (buffer, bytes) in buffers.iter().zip(&self.before) {
            backend.write(buffer, 0, bytes)?;
        }
        let (inputs, outputs) = self.case.views_in(&buffers)?;
        run(&self.case.op, &inputs, &outputs)?;
        let mut after = Vec::new();
        for (buffer, before) in buffers.iter().zip(&self.before) {
            let bytes = backend.read(buffer, 0..before.len() as u64).await?;
            if bytes.len() != before.len() {
                return Err(Error::Device(format!(
                    "a read of {buffer:?} gave {} bytes",
                    bytes.len()
                )));
            }
            after.push(bytes);
        }
        Ok(after)
    }

    fn judge(&self, mut after: Vec<Vec<u8>>) -> Result<Outcome> {
        let outputs = || self.case.placed().skip(self.case.inputs.len());
        let results = outputs().map(|(operand, buffer)| gather(&operand.desc, &after[buffer]));
        let error = match self.expected.compare(&results.collect::<Result<Vec<_>>>()?) {
            Ok(error) => error,
            Err(mismatch) => return Ok(Outcome::Failed(mismatch.to_string())),
        };

        // With the outputs put back as they were, nothing at all may differ.
        for (operand, buffer) in outputs() {
            let desc = &operand.desc;
            gather(desc, &self.before[buffer])?.scatter(desc, &mut after[buffer][span(desc)])?;
        }
        let names = self.case.op.operand_names().into_iter();
        for (name, (_, buffer)) in names.zip(self.case.placed()) {
            if let Some(at) =
                self.before[buffer].iter().zip(&after[buffer]).position(|(a, b)| a != b)
            {
                return Ok(Outcome::Failed(format!(
                    "a stray store to byte {at} of {name}'s buffer"
                )));
            }
        }
        Ok(Outcome::Passed(error))
    }
}

fn span(desc: &Desc) -> Range<usize> {
    let span = desc.byte_span();
    span.start as usize..span.end as usize
}

fn gather(desc: &Desc, buffer: &[u8]) -> Result<Array> {
    Array::gather(desc, &buffer[span(desc)])
}
