//! A browser drops work that it refuses, and says so only later. Reads wait for its word, or they could
//! return what a buffer held before.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use futures_channel::{mpsc, oneshot};
use lanefold_core::Error;

enum Request {
    Verdict(Pin<Box<dyn Future<Output = Option<wgpu::Error>> + Send>>),
    Notify(oneshot::Sender<()>),
}

/// The handle of a task that awaits the browser's verdicts in order. It ends with the last clone.
#[derive(Clone)]
pub(crate) struct Audit(mpsc::UnboundedSender<Request>);

impl Audit {
    /// The first refusal goes to `failure`.
    pub(crate) fn start(failure: Arc<OnceLock<Error>>) -> Self {
        let (requests, mut inbox) = mpsc::unbounded();
        wasm_bindgen_futures::spawn_local(async move {
            while let Ok(request) = inbox.recv().await {
                match request {
                    Request::Verdict(verdict) => {
                        if let Some(error) = verdict.await {
                            failure.get_or_init(|| crate::context::refusal(&error));
                        }
                    }
                    Request::Notify(waiting) => _ = waiting.send(()),
                }
            }
        });
        Self(requests)
    }

    pub(crate) fn watch<T>(&self, device: &wgpu::Device, work: impl FnOnce() -> T) -> T {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Internal, Validation, OutOfMemory].map(|kind| device.push_error_scope(kind));
        let result = work();
        for scope in scopes.into_iter().rev() {
            self.send(Request::Verdict(Box::pin(scope.pop())));
        }
        result
    }

    pub(crate) async fn settled(&self) {
        let (notify, done) = oneshot::channel();
        self.send(Request::Notify(notify));
        let _ = done.await;
    }

    fn send(&self, request: Request) {
        // The task outlives every sender.
        let _ = self.0.unbounded_send(request);
    }
}
