//! Work on another thread, where there are threads.

#[cfg(target_family = "wasm")]
pub(crate) use inline::Background;
#[cfg(not(target_family = "wasm"))]
pub(crate) use threaded::Background;

#[cfg(not(target_family = "wasm"))]
mod threaded {
    use std::io;
    use std::thread::{self, JoinHandle};

    /// Joins when dropped: some drivers crash if a thread still uses the device as the process exits.
    pub(crate) struct Background<T>(Option<JoinHandle<T>>);

    impl<T: Send + 'static> Background<T> {
        pub(crate) fn spawn(
            name: &str,
            work: impl FnOnce() -> T + Send + 'static,
        ) -> io::Result<Self> {
            thread::Builder::new().name(name.into()).spawn(work).map(|thread| Self(Some(thread)))
        }

        /// `None` if the work panicked.
        pub(crate) fn join(mut self) -> Option<T> {
            self.0.take()?.join().ok()
        }
    }

    impl<T> Drop for Background<T> {
        fn drop(&mut self) {
            // A waker that the work calls may drop the last owner on this very thread.
            let other =
                self.0.take().filter(|thread| thread.thread().id() != thread::current().id());
            let _ = other.map(JoinHandle::join);
        }
    }
}

#[cfg(target_family = "wasm")]
mod inline {
    pub(crate) struct Background<T>(T);

    impl<T> Background<T> {
        pub(crate) fn spawn(_: &str, work: impl FnOnce() -> T) -> std::io::Result<Self> {
            Ok(Self(work()))
        }

        pub(crate) fn join(self) -> Option<T> {
            Some(self.0)
        }
    }
}
