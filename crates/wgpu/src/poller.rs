//! Native wgpu runs callbacks only while someone polls the device. A thread does that here, so that a
//! readback completes under any executor without blocking it.

#[cfg(target_family = "wasm")]
pub(crate) use browser::Poller;
#[cfg(not(target_family = "wasm"))]
pub(crate) use native::Poller;

#[cfg(not(target_family = "wasm"))]
mod native {
    use std::sync::{Arc, mpsc};

    use futures_channel::oneshot;
    use lanefold_core::{Error, Result};

    use crate::background::Background;
    use crate::context::{Context, Submission};

    type Request = (Submission, oneshot::Sender<Result<()>>);

    pub(crate) struct Poller {
        // Dropped first, which ends the thread that is then joined.
        requests: mpsc::Sender<Request>,
        _thread: Background<()>,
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
            let thread = Background::spawn("lanefold-poller", serve).map_err(|error| {
                Error::Device(format!("cannot start the polling thread: {error}"))
            })?;
            Ok(Arc::new(Self { requests, _thread: thread }))
        }

        /// Polls until submission `index` is done.
        pub(crate) async fn drive(self: Arc<Self>, index: Submission) -> Result<()> {
            let stopped = || Error::Device("the polling thread has stopped".into());
            let (reply, done) = oneshot::channel();
            self.requests.send((index, reply)).map_err(|_| stopped())?;
            done.await.map_err(|_| stopped())?
        }
    }
}

#[cfg(target_family = "wasm")]
mod browser {
    use std::sync::Arc;

    use lanefold_core::Result;

    use crate::context::{Context, Submission};

    /// The browser's event loop does the polling.
    pub(crate) struct Poller(Context);

    impl Poller {
        pub(crate) fn start(context: Context) -> Result<Arc<Self>> {
            Ok(Arc::new(Self(context)))
        }

        pub(crate) async fn drive(self: Arc<Self>, _: Submission) -> Result<()> {
            self.0.audited().await
        }
    }
}
