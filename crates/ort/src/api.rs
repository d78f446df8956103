//! Calling the host, and turning errors and panics into its statuses.

use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::OnceLock;

use lanefold::{Error, Result};

use crate::sys::{
    ORT_EP_FAIL, OrtApi, OrtApiBase, OrtEpApi, OrtLogger, OrtLoggingLevel, OrtStatus,
};

/// That of the headers which the bindings come from.
pub(crate) const VERSION: u32 = 24;

pub(crate) struct Tables {
    pub main: &'static OrtApi,
    pub ep: &'static OrtEpApi,
}

static TABLES: OnceLock<Tables> = OnceLock::new();

pub(crate) fn tables() -> &'static Tables {
    TABLES.get().expect("the host has called the entry point")
}

/// Calls a function of the host's, such as `main.ReleaseValue(value)`.
macro_rules! host {
    ($table:ident.$function:ident($($argument:expr),*)) => {
        ($crate::api::tables().$table.$function.expect("the host has every function of its version"))($($argument),*)
    };
}

/// The same, for one that gives a status.
macro_rules! call {
    ($($call:tt)*) => {
        $crate::api::check(host!($($call)*))
    };
}

/// The same, for one whose last argument is where it stores a number or a pointer.
macro_rules! get {
    ($table:ident.$function:ident($($argument:expr),*)) => {{
        let mut result = std::mem::zeroed();
        call!($table.$function($($argument,)* &raw mut result)).map(|()| result)
    }};
}

/// The same, for a pair that gives a count and then fills an array.
macro_rules! list {
    ($count:ident, $fill:ident, $owner:expr) => {
        get!(main.$count($owner)).and_then(|len| {
            let mut items = vec![std::mem::zeroed(); len];
            call!(main.$fill($owner, items.as_mut_ptr(), len)).map(|()| items)
        })
    };
}

pub(crate) unsafe fn connect(base: *const OrtApiBase) -> Result<(), *mut OrtStatus> {
    let table = |version| (*base).GetApi.and_then(|get| get(version).as_ref());
    let found =
        table(VERSION).and_then(|main| Some(Tables { main, ep: main.GetEpApi?().as_ref()? }));
    let Some(tables) = found else {
        let create = table(1).and_then(|oldest| oldest.CreateStatus);
        let problem = c"Lanefold needs ONNX Runtime 1.24 or later";
        return Err(create.map_or(ptr::null_mut(), |create| create(ORT_EP_FAIL, problem.as_ptr())));
    };
    TABLES.get_or_init(|| tables);
    Ok(())
}

pub(crate) unsafe fn check(status: *mut OrtStatus) -> Result<()> {
    if status.is_null() {
        return Ok(());
    }
    let message = text(host!(main.GetErrorMessage(status)));
    host!(main.ReleaseStatus(status));
    Err(Error::Invalid(message))
}

pub(crate) unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        String::new()
    } else {
        CStr::from_ptr(pointer).to_string_lossy().into_owned()
    }
}

pub(crate) fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// Runs a callback's body. A panic must not unwind into the host.
pub(crate) fn catching<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let cause =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::Device(format!(
            "an internal error: {}",
            cause.unwrap_or("its cause is unknown")
        )))
    })
}

/// [`catching`], for a callback that gives a status.
pub(crate) fn guarded(body: impl FnOnce() -> Result<()>) -> *mut OrtStatus {
    let Err(error) = catching(body) else { return ptr::null_mut() };
    let message = c_text(&format!("Lanefold: {error}"));
    // SAFETY: the host copies the message.
    unsafe { host!(main.CreateStatus(ORT_EP_FAIL, message.as_ptr())) }
}

pub(crate) unsafe fn log(
    logger: *const OrtLogger,
    level: OrtLoggingLevel,
    message: &str,
) -> Result<()> {
    // It is an empty path whether the host's characters are narrow or wide.
    let (file, message) = (0_u32, c_text(message));
    call!(main.Logger_LogMessage(
        logger,
        level,
        message.as_ptr(),
        (&raw const file).cast(),
        0,
        c"Lanefold".as_ptr()
    ))
}

/// Lets a table of callbacks, or a pointer to what never changes, be a static.
pub(crate) struct Shared<T>(pub T);

// SAFETY: nothing writes to what it holds, and the host allows any thread to use it.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<T> {}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_an_error() {
        let caught = super::catching::<()>(|| panic!("row {} is missing", 7));
        assert_eq!(caught.unwrap_err().to_string(), "an internal error: row 7 is missing");
    }
}
