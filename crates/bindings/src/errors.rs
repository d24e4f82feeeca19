//! Errors and warnings on their way between Rust and Python.

use forebay::{Error, ErrorKind, Pickled};
use forebay_core::{Context, is_store_failure};
use pyo3::exceptions::{PyException, PyMemoryError, PyOSError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::nested::transfer;

/// The exception for `error`. Unless `as_record`, an exception that the user's own code raised stays itself.
pub fn exception<'py>(py: Python<'py>, error: &Error, as_record: bool) -> PyResult<Bound<'py, PyAny>> {
    let raised = match error.cause() {
        Some(cause) if let Some(Pickled(bytes)) = cause.downcast_ref() => {
            Some(transfer(py, "load_error", PyBytes::new(py, bytes))?)
        }
        cause => cause
            .and_then(|cause| cause.downcast_ref::<PyErr>())
            .map(|raised| raised.clone_ref(py).into_value(py).into_bound(py).into_any()),
    };
    let kind = if as_record { "Sample".to_owned() } else { format!("{:?}", error.kind()) };
    let code = error.cause().and_then(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error());
    let arguments = (
        kind,
        (error.to_string(), error.message(), code),
        error.path().map(|path| path.as_os_str()),
        error.index(),
        raised,
    );
    py.import("forebay._common._errors")?.call_method1("from_native", arguments)
}

/// Turns the engine's errors into exceptions.
pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for forebay::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| exception(py, &error, false).map_or_else(|failure| failure, PyErr::from_value))
    }
}

/// Carries an exception through the engine. One that is no `Exception`, such as Ctrl-C, is never skipped. Nor is
/// one for a failing disk or a lack of memory.
pub fn carried(py: Python<'_>, raised: PyErr) -> Error {
    let code = raised.is_instance_of::<PyOSError>(py).then(|| raised.value(py).getattr("errno")?.extract::<i32>());
    let kind = match code {
        Some(Ok(code)) if is_store_failure(&std::io::Error::from_raw_os_error(code)) => ErrorKind::Unavailable,
        _ if raised.is_instance_of::<PyMemoryError>(py) => ErrorKind::Unavailable,
        _ if raised.is_instance_of::<PyException>(py) => ErrorKind::Callable,
        _ => ErrorKind::Interrupted,
    };
    Error::new(kind, format!("the callable raised {raised}")).caused_by(raised)
}

/// Runs Python's signal handlers, so that long work hears Ctrl-C.
pub fn interrupt() -> forebay::Result<()> {
    let raised = Python::attach(|py| py.check_signals());
    raised.map_err(|raised| Error::new(ErrorKind::Interrupted, "interrupted.").caused_by(raised))
}

/// Does `work` without the GIL, and passes on its warnings.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce(&mut Context) -> forebay::Result<T> + Send) -> PyResult<T> {
    let mut cx = Context::default();
    let result = py.detach(|| work(&mut cx)).or_raise(py)?;
    warn(py, cx.warnings).map(|()| result)
}

pub fn warn(py: Python<'_>, warnings: impl IntoIterator<Item = impl AsRef<str>>) -> PyResult<()> {
    warnings.into_iter().try_for_each(|text| {
        py.import("forebay._common._errors")?
            .call_method1("warn", (forebay_core::printable(text.as_ref().to_owned()),))
            .map(drop)
    })
}
