use std::any::Any;
use std::ops::Range;

use crate::{Buffer, Command, Desc, Op, Prepared, Readback, Result, View};

/// A device that holds memory and runs ops.
///
/// Calls take effect in the order they are made, though perhaps after they return. No input may cause
/// a panic, and a buffer of another back end is an error. `lanefold-conformance` tests an implementation.
pub trait Backend: Any + Send + Sync {
    /// The device's name, for people.
    fn name(&self) -> String;

    /// A buffer of `bytes` bytes, whose contents are unspecified.
    fn alloc(&self, bytes: u64) -> Result<Buffer>;

    /// Copies `data` into `dst`, from any byte `offset`.
    fn write(&self, dst: &Buffer, offset: u64, data: &[u8]) -> Result<()>;

    /// Reads any range of bytes from `src`.
    fn read(&self, src: &Buffer, range: Range<u64>) -> Readback;

    /// Whether [`run`](Self::run) would accept operands like these, each in a buffer of its own.
    ///
    /// A valid call that this back end cannot run, as for an op that it does not know, gives
    /// [`Error::Unsupported`](crate::Error::Unsupported). Ops gain options, so compare one whole with an op
    /// built from the options that the back end knows.
    fn supports(&self, op: &Op, inputs: &[Desc], outputs: &[Desc]) -> Result<()>;

    /// Runs `op`, after checking the operands with [`Op::check_views`].
    ///
    /// Only the outputs' elements change. An output may overlap inputs in any way: the result is as if
    /// every input were read first.
    fn run(&self, op: &Op, inputs: &[View], outputs: &[View]) -> Result<()>;

    /// Does once all that it can towards running `commands`, and runs none of them.
    ///
    /// The default only checks and keeps them. A back end that overrides it overrides [`replay`](Self::replay) too.
    fn prepare(&self, commands: Vec<Command>) -> Result<Prepared> {
        for command in &commands {
            let [inputs, outputs] = command.descs();
            self.supports(command.op(), &inputs, &outputs)?;
        }
        Ok(Prepared::listing(commands))
    }

    /// Has the effect of [`run`](Self::run) on each of the commands in turn, which is what the default calls.
    fn replay(&self, program: &Prepared) -> Result<()> {
        let mut commands = program.commands()?.iter();
        commands.try_for_each(|it| self.run(it.op(), it.inputs(), it.outputs()))
    }

    /// Completes when all earlier calls have, with the error of any that failed after it returned.
    fn sync(&self) -> Readback<()>;

    /// Forgets an index that was out of range.
    ///
    /// A back end that finds one at once returns [`Op::out_of_range`] from [`run`](Self::run). One that
    /// finds it later returns that from every read and sync from then on, until this is called.
    fn clear_index_error(&self) -> Result<()> {
        Ok(())
    }
}
