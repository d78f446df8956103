//! Ops recorded once, to be replayed with no planning or allocation.

mod recorder;

use std::fmt;
use std::sync::Arc;

use lanefold_core::Prepared;
pub(crate) use recorder::Recorder;

use crate::{Device, Error, Result, Tensor};

/// Collects ops, without running them, for a [`Program`].
///
/// A recording has a handle to its device. An op is recorded if any of its tensors is on that handle: one
/// that was [tracked](Self::track), a view of it, or the result of a recorded op. Every other op runs at
/// once, on this thread or any other.
///
/// A replay works on the very tensors that were recorded, as they are by then. So keep whatever changes
/// between replays in a tensor.
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let device = Device::cpu();
/// let (count, step) = (Tensor::scalar(&device, 0)?, Tensor::scalar(&device, 1)?);
///
/// let recording = device.record();
/// let tracked = recording.track(&count)?;
/// tracked.assign(&tracked + &step)?;
/// let square = tracked.sqr()?;
/// let program = recording.finish()?;
///
/// program.replay()?;
/// step.assign(2)?;
/// program.replay()?;
/// assert_eq!(square.to_scalar::<i32>()?, 9);
/// # Ok::<(), lanefold::Error>(())
/// ```
#[must_use = "recorded ops run only once `finish` has made a program of them"]
pub struct Recording {
    handle: Device,
    recorder: Arc<Recorder>,
}

impl Recording {
    pub(crate) fn new(handle: Device, recorder: Arc<Recorder>) -> Self {
        Self { handle, recorder }
    }

    /// The recording's handle, for ops that take a device. It refuses reads and writes from the host.
    pub fn device(&self) -> &Device {
        &self.handle
    }

    /// The same storage, on the recording's handle. A recorded op may write only to tensors that are on it.
    pub fn track(&self, tensor: &Tensor) -> Result<Tensor> {
        let problem = match tensor.device().recorder() {
            _ if *tensor.device() != self.handle => "is on another device",
            Some(other) if !Arc::ptr_eq(other, &self.recorder) => "is in another recording",
            _ => return Ok(Tensor::from_view(&self.handle, tensor.as_view().clone())),
        };
        Err(Error::argument("track", "tensor", problem))
    }

    /// Plans and compiles what was recorded, and runs none of it.
    ///
    /// The recording's tensors are ordinary from now on. Those that its ops made get their values at each replay.
    pub fn finish(self) -> Result<Program> {
        let commands = self.recorder.close();
        let prepared = self.handle.backend().prepare(commands)?;
        Ok(Program { prepared, device: self.handle.clone() })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.recorder.close();
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recording(on {})", self.handle)
    }
}

/// The ops of a [`Recording`], ready to run. It keeps all their tensors alive.
#[derive(Debug)]
pub struct Program {
    prepared: Prepared,
    device: Device,
}

impl Program {
    /// Queues the ops, in call order with all other work on the device.
    pub fn replay(&self) -> Result<()> {
        self.device.backend().replay(&self.prepared)
    }
}
