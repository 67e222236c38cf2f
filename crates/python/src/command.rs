//! The library's command, hosted by Python.

use std::collections::HashMap;
use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyString;
use swiftq::Error;
use swiftq::cli::{self, Files, Host, Origin};
use swiftq::env::EnvSource;
use swiftq::monitor::Interrupt;

use crate::error::Failure;
use crate::gym::Environment;
use crate::signals::check_signals;

pub(crate) struct Interpreter {
    /// Whether this is the command, and not a call from a program that has its own handlers.
    pub(crate) owns_signals: bool,
}

impl Host for Interpreter {
    fn env(&self, id: &str) -> swiftq::Result<Arc<dyn EnvSource>> {
        Ok(Python::attach(|py| Environment::from_id(py, id, true))?.source)
    }

    fn origin(&self, id: &str) -> swiftq::Result<Origin> {
        let found = Python::attach(|py| {
            py.import("swiftq._origin")?.call_method1("origin", (id,))?.extract()
        });
        let (digest, code) = found.map_err(Failure::Python)?;
        Ok(Origin { digest, code })
    }

    fn interrupt(&self) -> Interrupt {
        // Where a handler is not allowed, the signal is a kill, which a run folder survives.
        if self.owns_signals {
            let _ = Python::attach(|py| {
                py.import("swiftq._signals")?.call_method0("stop_on_signals").map(drop)
            });
        }
        let asked = AtomicBool::new(false);
        Arc::new(move || {
            if asked.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
            check_signals().inspect_err(|_| asked.store(true, Ordering::Relaxed))
        })
    }

    fn process(&self) -> swiftq::Result<Command> {
        let described = Python::attach(|py| {
            py.import("swiftq._command")?.call_method0("own_process")?.extract()
        });
        let (words, variables): (Vec<OsString>, HashMap<OsString, OsString>) =
            described.map_err(Failure::Python)?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(variables);
        Ok(command)
    }

    fn run_remotely(
        &self,
        address: &str,
        jobs: &[String],
        done: &mut dyn FnMut(usize, Result<Files, String>) -> swiftq::Result<()>,
    ) -> swiftq::Result<()> {
        let _ = self.interrupt();
        Python::attach(|py| {
            let mut collect = || -> Result<(), Failure> {
                for end in
                    py.import("swiftq._ray")?.call_method1("run", (address, jobs))?.try_iter()?
                {
                    let (index, result): (usize, Bound<'_, PyAny>) = end?.extract()?;
                    let result = if result.is_instance_of::<PyString>() {
                        Err(result.extract()?)
                    } else {
                        Ok(result.extract()?)
                    };
                    done(index, result)?;
                }
                Ok(())
            };
            collect().map_err(|failure| match failure {
                // Ray answers a signal with an exception of its own making.
                Failure::Python(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) => {
                    Error::Interrupted
                }
                other => other.into(),
            })
        })
    }
}

/// Runs the command, and gives its exit status.
#[pyfunction]
pub(crate) fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let host = Interpreter { owns_signals: true };
    py.detach(|| cli::run(arguments, &host))
}
