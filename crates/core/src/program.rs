use std::any::Any;
use std::fmt;

use crate::{BackendId, Desc, Error, Op, Result, View};

/// One call of [`Backend::run`](crate::Backend::run), kept for later. It keeps its buffers alive.
#[derive(Clone, Debug)]
pub struct Command {
    op: Op,
    inputs: Vec<View>,
    outputs: Vec<View>,
}

impl Command {
    /// Checks nothing: the back end that is given the command does.
    pub fn new(op: &Op, inputs: &[View], outputs: &[View]) -> Self {
        Self { op: op.clone(), inputs: inputs.into(), outputs: outputs.into() }
    }

    /// What to run.
    pub fn op(&self) -> &Op {
        &self.op
    }

    /// What it reads.
    pub fn inputs(&self) -> &[View] {
        &self.inputs
    }

    /// What it writes.
    pub fn outputs(&self) -> &[View] {
        &self.outputs
    }

    /// The inputs and the outputs, as [`Backend::supports`](crate::Backend::supports) takes them.
    pub fn descs(&self) -> [Vec<Desc>; 2] {
        [&self.inputs, &self.outputs].map(|views| views.iter().map(|view| *view.desc()).collect())
    }
}

/// Commands that a back end has [prepared](crate::Backend::prepare) to run again and again.
pub struct Prepared {
    /// `None` for the trait's own list of commands, whose buffers name their owner.
    owner: Option<BackendId>,
    payload: Box<dyn Any + Send + Sync>,
}

impl Prepared {
    /// Wraps whatever a back end replays from.
    pub fn new(owner: BackendId, payload: impl Any + Send + Sync) -> Self {
        Self { owner: Some(owner), payload: Box::new(payload) }
    }

    /// What was passed to [`Prepared::new`], or an error if it is not `owner`'s.
    pub fn payload<T: Any>(&self, owner: BackendId) -> Result<&T> {
        self.open(Some(owner))
    }

    pub(crate) fn listing(commands: Vec<Command>) -> Self {
        Self { owner: None, payload: Box::new(commands) }
    }

    pub(crate) fn commands(&self) -> Result<&Vec<Command>> {
        self.open(None)
    }

    fn open<T: Any>(&self, owner: Option<BackendId>) -> Result<&T> {
        let payload = self.payload.downcast_ref().filter(|_| self.owner == owner);
        payload.ok_or_else(|| Error::Invalid("the program belongs to another device".into()))
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").finish_non_exhaustive()
    }
}
