use std::ops::Deref;
#[cfg(not(target_family = "wasm"))]
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use lanefold_core::{Error, Result};

#[cfg(target_family = "wasm")]
use crate::audit::Audit;
use crate::driver;

/// Work that has gone to the queue. A browser does not number it.
#[derive(Clone)]
pub(crate) struct Submission(#[cfg(not(target_family = "wasm"))] wgpu::SubmissionIndex);

/// A wgpu device whose failures become errors, where wgpu would panic or stay silent.
///
/// The last clone closes the device. So that it really is the last hold on it, a struct that keeps wgpu
/// objects beside a context declares the context after them.
#[derive(Clone)]
pub(crate) struct Context {
    open: Arc<Open>,
    /// The first failure that no call could return. Results after it cannot be trusted, so it stays.
    failure: Arc<OnceLock<Error>>,
    #[cfg(target_family = "wasm")]
    audit: Audit,
    #[cfg(target_family = "wasm")]
    retired: Arc<parking_lot::Mutex<Vec<wgpu::Buffer>>>,
}

pub(crate) struct Handles {
    pub queue: wgpu::Queue,
    pub device: wgpu::Device,
}

struct Open {
    handles: Option<Handles>,
    is_ours: bool,
}

impl Drop for Open {
    fn drop(&mut self) {
        // A browser would keep the device and its memory until its next garbage collection.
        if let Some(handles) =
            self.handles.as_ref().filter(|_| self.is_ours && cfg!(target_family = "wasm"))
        {
            handles.device.destroy();
        }
        driver::exclusively(|| self.handles = None);
    }
}

impl Deref for Context {
    type Target = Handles;

    fn deref(&self) -> &Handles {
        self.open.handles.as_ref().expect("only a drop takes the handles")
    }
}

impl Context {
    pub(crate) fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let context = Self::holding(Handles { queue, device }, true);
        let (refused, lost) = (Arc::clone(&context.failure), Arc::clone(&context.failure));
        context.device.on_uncaptured_error(Arc::new(move |error| {
            refused.get_or_init(|| refusal(&error));
        }));
        context.device.set_device_lost_callback(move |reason, message| {
            lost.get_or_init(|| {
                Error::DeviceLost(format!("the GPU was lost ({reason:?}): {message}"))
            });
        });
        context
    }

    /// On an application's device, whose handlers stay its own.
    pub(crate) fn guest(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self::holding(Handles { queue, device }, false)
    }

    fn holding(handles: Handles, is_ours: bool) -> Self {
        let failure = Arc::default();
        Self {
            open: Arc::new(Open { handles: Some(handles), is_ours }),
            #[cfg(target_family = "wasm")]
            audit: Audit::start(Arc::clone(&failure)),
            #[cfg(target_family = "wasm")]
            retired: Arc::default(),
            failure,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Fails the device for good. An earlier failure is the likelier cause, so it is kept.
    pub(crate) fn fail(&self, cause: &str) -> Error {
        self.failure.get_or_init(|| Error::DeviceLost(format!("the GPU failed: {cause}"))).clone()
    }
}

pub(crate) fn refusal(error: &wgpu::Error) -> Error {
    Error::DeviceLost(format!("the GPU refused some work: {error}"))
}

#[cfg(not(target_family = "wasm"))]
impl Context {
    /// Runs `create`, and hands back any error that it raises, leaving the device in good standing.
    pub(crate) fn attempt<T>(
        &self,
        create: impl FnOnce(&wgpu::Device) -> T,
    ) -> Result<T, wgpu::Error> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes =
            [Internal, Validation, OutOfMemory].map(|kind| self.device.push_error_scope(kind));
        let created = create(&self.device);
        let errors = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop()));
        // Every scope must be popped, in this order, so the first error cannot end the walk.
        errors.reduce(|first, _| first).map_or(Ok(created), Err)
    }

    pub(crate) fn submit(&self, commands: Vec<wgpu::CommandBuffer>) -> Result<Submission> {
        let index = self.unwinding(|| self.queue.submit(commands))?;
        index.map(Submission).ok_or_else(|| self.fail("the queue took no work"))
    }

    /// Blocks until a submission is done, and runs its callbacks.
    pub(crate) fn wait(&self, Submission(index): Submission) -> Result<()> {
        let until = wgpu::PollType::Wait { submission_index: Some(index), timeout: None };
        let polled = self.unwinding(|| self.device.poll(until))?;
        polled.map(drop).map_err(|error| self.fail(&error.to_string()))
    }

    /// A native buffer is freed once it is dropped and no work uses it.
    pub(crate) fn retire(&self, _: &wgpu::Buffer) {}

    pub(crate) fn has_retired(&self) -> bool {
        false
    }

    /// wgpu panics when the driver reports an error during a wait.
    fn unwinding<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        let result = catch_unwind(AssertUnwindSafe(call)).map_err(|panic| {
            self.fail(
                panic.downcast_ref::<String>().map_or("the driver gave no cause", String::as_str),
            )
        })?;
        self.check().map(|()| result)
    }
}

#[cfg(target_family = "wasm")]
impl Context {
    /// A browser reports errors later, so there they fail the device instead.
    pub(crate) fn attempt<T>(
        &self,
        create: impl FnOnce(&wgpu::Device) -> T,
    ) -> Result<T, wgpu::Error> {
        Ok(self.audit.watch(&self.device, || create(&self.device)))
    }

    pub(crate) fn submit(&self, commands: Vec<wgpu::CommandBuffer>) -> Result<Submission> {
        self.audit.watch(&self.device, || self.queue.submit(commands));
        self.retired.lock().drain(..).for_each(|buffer| buffer.destroy());
        self.check().map(|()| Submission())
    }

    /// Frees a buffer after the open batch, which may use it. A drop would leave it to the garbage collector.
    pub(crate) fn retire(&self, buffer: &wgpu::Buffer) {
        self.retired.lock().push(buffer.clone());
    }

    /// Whether a submit would free memory.
    pub(crate) fn has_retired(&self) -> bool {
        !self.retired.lock().is_empty()
    }

    /// A browser cannot block, and runs callbacks by itself.
    pub(crate) fn wait(&self, _: Submission) -> Result<()> {
        self.check()
    }

    /// Completes once the browser has passed or refused all that it was given so far.
    pub(crate) async fn audited(&self) -> Result<()> {
        self.audit.settled().await;
        self.check()
    }
}
