use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::Result;

#[cfg(not(target_family = "wasm"))]
mod threads {
    pub trait MaybeSend: Send {}
    impl<T: Send> MaybeSend for T {}
    pub(super) type BoxFuture<T> = std::pin::Pin<Box<dyn Future<Output = T> + Send>>;
}

// A browser's futures are tied to its one thread.
#[cfg(target_family = "wasm")]
mod threads {
    pub trait MaybeSend {}
    impl<T> MaybeSend for T {}
    pub(super) type BoxFuture<T> = std::pin::Pin<Box<dyn Future<Output = T>>>;
}

use threads::{BoxFuture, MaybeSend};

/// A result on its way from a device. Await it under any executor, or [`wait`](Self::wait) for it.
///
/// The work is under way from the moment this is made, and later calls cannot change the result.
#[must_use = "a readback holds a result, or the error of earlier work"]
pub struct Readback<T = Vec<u8>>(BoxFuture<Result<T>>);

impl<T: MaybeSend + 'static> Readback<T> {
    /// Wraps any future.
    pub fn new(future: impl Future<Output = Result<T>> + MaybeSend + 'static) -> Self {
        Self(Box::pin(future))
    }

    /// A result that is already known.
    pub fn ready(result: Result<T>) -> Self {
        Self::new(std::future::ready(result))
    }

    /// Converts the result once it arrives.
    pub fn and_then<U: MaybeSend + 'static>(
        self,
        convert: impl FnOnce(T) -> Result<U> + MaybeSend + 'static,
    ) -> Readback<U> {
        Readback::new(async { convert(self.await?) })
    }

    /// Blocks this thread until the result arrives.
    #[cfg(not(target_family = "wasm"))]
    pub fn wait(self) -> Result<T> {
        pollster::block_on(self)
    }
}

impl<T> Future for Readback<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        self.0.as_mut().poll(context)
    }
}

impl<T> fmt::Debug for Readback<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Readback").finish_non_exhaustive()
    }
}
