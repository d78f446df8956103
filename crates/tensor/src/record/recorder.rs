use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lanefold_core::{Buffer, Command, Desc, Prepared, View};

use crate::{Backend, Error, Op, Readback, Result};

/// The back end of a recording's handle, which lists ops in place of running them.
pub(crate) struct Recorder {
    backend: Arc<dyn Backend>,
    is_open: AtomicBool,
    tape: Mutex<Tape>,
}

#[derive(Default)]
struct Tape {
    commands: Vec<Command>,
    results: Vec<Held>,
}

/// The buffer of an op's result.
struct Held {
    buffer: Buffer,
    /// How many of its handles are the tape's own.
    handles: usize,
}

impl Recorder {
    pub(crate) fn new(backend: Arc<dyn Backend>) -> Self {
        Self { backend, is_open: AtomicBool::new(true), tape: Mutex::default() }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Acquire)
    }

    pub(super) fn close(&self) -> Vec<Command> {
        let mut tape = self.tape();
        self.is_open.store(false, Ordering::Release);
        std::mem::take(&mut *tape).commands
    }

    /// A buffer for the next op to overwrite: if it can be, that of an earlier result which has been dropped.
    ///
    /// Only results share memory. Any other tensor may carry its values from one replay to the next.
    pub(crate) fn alloc_result(&self, bytes: u64) -> Result<Buffer> {
        let results = &mut self.tape().results;
        let dropped = results.iter().filter(|held| held.buffer.handles() == held.handles);
        let fitting = dropped.map(|held| &held.buffer).filter(|buffer| buffer.len() >= bytes);
        if let Some(buffer) = fitting.min_by_key(|buffer| buffer.len()) {
            return Ok(buffer.clone());
        }
        let buffer = self.backend.alloc(bytes)?;
        results.push(Held { buffer: buffer.clone(), handles: 1 });
        Ok(buffer)
    }

    fn tape(&self) -> MutexGuard<'_, Tape> {
        self.tape.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn refusal(what: &str) -> Error {
    Error::Invalid(format!("a recording allows no {what}, as its ops run only when replayed"))
}

impl Backend for Recorder {
    fn name(&self) -> String {
        self.backend.name()
    }

    fn alloc(&self, bytes: u64) -> Result<Buffer> {
        self.backend.alloc(bytes)
    }

    fn write(&self, _: &Buffer, _: u64, _: &[u8]) -> Result<()> {
        Err(refusal("write from the host"))
    }

    fn read(&self, _: &Buffer, _: Range<u64>) -> Readback {
        Readback::ready(Err(refusal("read")))
    }

    fn supports(&self, op: &Op, inputs: &[Desc], outputs: &[Desc]) -> Result<()> {
        self.backend.supports(op, inputs, outputs)
    }

    fn run(&self, op: &Op, inputs: &[View], outputs: &[View]) -> Result<()> {
        // `prepare` would refuse the same calls, but far from the line that made them.
        if let Some(output) = outputs.first() {
            op.check_views(output.buffer().owner(), inputs, outputs)?;
        }
        let command = Command::new(op, inputs, outputs);
        let [input_descs, output_descs] = command.descs();
        self.supports(op, &input_descs, &output_descs)?;

        let mut tape = self.tape();
        if !self.is_open() {
            return Err(Error::argument(op.name(), "its recording", "has finished"));
        }
        for held in &mut tape.results {
            let views = inputs.iter().chain(outputs);
            held.handles += views.filter(|view| view.buffer().is(&held.buffer)).count();
        }
        tape.commands.push(command);
        Ok(())
    }

    fn replay(&self, _: &Prepared) -> Result<()> {
        Err(refusal("replay"))
    }

    fn sync(&self) -> Readback<()> {
        Readback::ready(Err(refusal("sync")))
    }

    fn clear_index_error(&self) -> Result<()> {
        self.backend.clear_index_error()
    }
}
