//! Native wgpu runs callbacks only while someone polls the device. A thread does that here, so that a
//! readback completes under any executor without blocking it.

#[cfg(target_family = "wasm")]
pub(crate) use browser::Poller;
#[cfg(not(target_family = "wasm"))]
pub(crate) use native::Poller;

#[cfg(not(target_family = "wasm"))]
mod native {
    use std::sync::{Arc, mpsc};
    use std::thread::{self, JoinHandle};

    use futures_channel::oneshot;
    use lanefold_core::{Error, Result};

    use crate::context::Context;

    type Request = (wgpu::SubmissionIndex, oneshot::Sender<Result<()>>);

    pub(crate) struct Poller {
        // Dropped first, which ends the thread that is then joined.
        requests: mpsc::Sender<Request>,
        _thread: JoinOnDrop,
    }

    impl Poller {
        pub(crate) fn start(context: Context) -> Result<Arc<Self>> {
            let (requests, inbox) = mpsc::channel::<Request>();
            let serve = move || {
                for (index, reply) in inbox {
                    // Nobody listens if the readback was dropped.
                    let _ = reply.send(context.wait(index));
                }
            };
            let thread = (thread::Builder::new().name("lanefold-poller".into()).spawn(serve))
                .map_err(|error| {
                    Error::Device(format!("cannot start the polling thread: {error}"))
                })?;
            Ok(Arc::new(Self { requests, _thread: JoinOnDrop(Some(thread)) }))
        }

        /// Polls until submission `index` is done.
        pub(crate) async fn drive(self: Arc<Self>, index: wgpu::SubmissionIndex) -> Result<()> {
            let stopped = || Error::Device("the polling thread has stopped".into());
            let (reply, done) = oneshot::channel();
            self.requests.send((index, reply)).map_err(|_| stopped())?;
            done.await.map_err(|_| stopped())?
        }
    }

    /// Some drivers crash if a thread is still releasing the device while the process exits.
    struct JoinOnDrop(Option<JoinHandle<()>>);

    impl Drop for JoinOnDrop {
        fn drop(&mut self) {
            // A waker may drop the last readback on the polling thread itself.
            let other =
                self.0.take().filter(|thread| thread.thread().id() != thread::current().id());
            let _ = other.map(JoinHandle::join);
        }
    }
}

#[cfg(target_family = "wasm")]
mod browser {
    use std::sync::Arc;

    use lanefold_core::Result;

    use crate::context::Context;

    /// The browser's event loop does the polling.
    pub(crate) struct Poller;

    impl Poller {
        pub(crate) fn start(_: Context) -> Result<Arc<Self>> {
            Ok(Arc::new(Self))
        }

        pub(crate) async fn drive(self: Arc<Self>, _: wgpu::SubmissionIndex) -> Result<()> {
            Ok(())
        }
    }
}
