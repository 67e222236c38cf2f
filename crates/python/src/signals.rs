//! Keeps what a signal's handler raises, so that a bare `except:` in an environment cannot lose it.

use std::cell::Cell;

use pyo3::prelude::*;

use crate::error::Failure;

thread_local! {
    /// Python runs handlers only on its main thread, so no other thread ever finds one here.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Called by `swiftq._signals` with the exception that a handler is raising.
#[pyfunction]
pub(crate) fn keep_raised(error: Bound<'_, PyAny>) {
    RAISED.set(Some(PyErr::from_value(error)));
}

/// Raises again what a handler has raised since the last call, if anything.
#[inline]
pub(crate) fn raise_kept() -> PyResult<()> {
    RAISED.take().map_or(Ok(()), Err)
}

/// Lets Python's signal handlers run, which is how Ctrl-C arrives.
pub(crate) fn check_signals() -> swiftq::Result<()> {
    Ok(Python::attach(|py| py.check_signals().and(raise_kept())).map_err(Failure::Python)?)
}

/// While this exists, what the program's own handlers raise is kept.
pub(crate) struct Keeping<'py>(Bound<'py, PyAny>);

impl<'py> Keeping<'py> {
    pub(crate) fn start(py: Python<'py>) -> PyResult<Self> {
        py.import("swiftq._signals")?.call_method0("wrap_handlers").map(Self)
    }
}

impl Drop for Keeping<'_> {
    fn drop(&mut self) {
        // A handler can raise in the middle of this, and the second try then finishes the job.
        if let Err(error) = self.0.call0() {
            let _ = self.0.call0();
            let py = self.0.py();
            if error.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py) {
                let _ = py.import("_thread").and_then(|own| own.call_method0("interrupt_main"));
            }
        }
        RAISED.take();
    }
}
