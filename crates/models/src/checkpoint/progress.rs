use std::sync::Arc;

/// What a checkpoint is busy with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Fetching a file.
    Download,
    /// Moving weights to the device.
    Load,
}

/// How far a [`Stage`] has come. Its last report has `done` equal to `total`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is under way.
    pub stage: Stage,
    /// The name of the file or the tensor.
    pub name: &'a str,
    /// Bytes so far.
    pub done: u64,
    /// Bytes in all.
    pub total: u64,
}

type Callback = dyn Fn(Progress<'_>) + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Observer(pub Option<Arc<Callback>>);

impl Observer {
    pub(super) fn report(&self, stage: Stage, name: &str, done: u64, total: u64) {
        if let Some(callback) = &self.0 {
            callback(Progress { stage, name, done: done.min(total), total });
        }
    }
}
