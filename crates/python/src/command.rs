//! The library's command, hosted by Python.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use swiftq::Error;
use swiftq::cli::{self, Host};
use swiftq::env::EnvSource;
use swiftq::run::Interrupt;

use crate::gym::Environment;
use crate::learn::check_signals;

struct Interpreter {
    executable: OsString,
}

impl Host for Interpreter {
    fn env(&self, id: &str) -> swiftq::Result<Arc<dyn EnvSource>> {
        Ok(Python::attach(|py| Environment::from_id(py, id, true))?.source)
    }

    fn interrupt(&self) -> Interrupt {
        // Where a handler is not allowed, the signal is a kill, which a run folder survives.
        let _ = Python::attach(|py| {
            py.import("swiftq._command")?.call_method0("stop_on_signals").map(drop)
        });
        let asked = AtomicBool::new(false);
        Arc::new(move || {
            if asked.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
            check_signals().inspect_err(|_| asked.store(true, Ordering::Relaxed))
        })
    }

    fn process(&self) -> swiftq::Result<Command> {
        let mut command = Command::new(&self.executable);
        // A file in the working folder must not take the place of a module of the same name.
        command.args(["-m", "swiftq"]).env("PYTHONSAFEPATH", "1");
        Ok(command)
    }
}

/// Runs the command, and gives its exit status.
#[pyfunction]
pub(crate) fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
    let host = Interpreter { executable: py.import("sys")?.getattr("executable")?.extract()? };
    Ok(py.detach(|| cli::run(arguments, &host)))
}
