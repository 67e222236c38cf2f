//! The library's errors as Python exceptions, and Python's exceptions on their way through it.

use std::{fmt, io};

use pyo3::exceptions::{
    PyArithmeticError, PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyUserWarning,
    PyValueError,
};
use pyo3::prelude::*;
use pyo3::{CastError, CastIntoError, create_exception};
use swiftq::Error;

create_exception!(swiftq, InputError, PyValueError, "An option, argument or file was refused.");
create_exception!(swiftq, EnvOutputError, PyValueError, "The environment's output was refused.");
create_exception!(swiftq, DivergedError, PyArithmeticError, "Values stopped being finite.");
create_exception!(swiftq, FindingWarning, PyUserWarning, "Something to know about a run.");
create_exception!(swiftq, Stopped, PyKeyboardInterrupt, "The command was asked to stop.");

/// Issues a `FindingWarning`.
pub(crate) fn warn(py: Python<'_>, text: &str) -> PyResult<()> {
    let category = py.get_type::<FindingWarning>();
    py.import("warnings")?.call_method1("warn", (text, category)).map(drop)
}

/// An error from either side, which converts to the other's with `?`.
pub(crate) enum Failure {
    Library(Error),
    Python(PyErr),
}

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// Returns an [`Error::Input`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err(swiftq::Error::Input(format!($($message)*)).into())
    };
}
pub(crate) use refuse;

impl Failure {
    /// Makes a refused value the fault of an environment. The loop adds the step.
    pub(crate) fn returned_by(self, lane: impl fmt::Display) -> Self {
        self.returned_in(format_args!("lane {lane}"))
    }

    pub(crate) fn returned_in(self, place: fmt::Arguments<'_>) -> Self {
        self.reword(|what| Error::EnvOutput(format!("{place}: the environment returned {what}")))
    }

    /// Makes a refused value the fault of the caller of `method`.
    pub(crate) fn given_to(self, method: &str) -> Self {
        self.reword(|what| Error::Input(format!("`{method}` was given {what}")))
    }

    pub(crate) fn reword(self, words: impl FnOnce(String) -> Error) -> Self {
        match self {
            Self::Library(Error::Input(what)) => Self::Library(words(what)),
            other => other,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Library(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<CastError<'_, '_>> for Failure {
    fn from(error: CastError<'_, '_>) -> Self {
        Self::Python(error.into())
    }
}

impl From<CastIntoError<'_>> for Failure {
    fn from(error: CastIntoError<'_>) -> Self {
        Self::Python(error.into())
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Library(error) => error,
            Failure::Python(error) => Python::attach(|py| {
                if error.is_instance_of::<InputError>(py) {
                    Self::Input(error.value(py).to_string())
                } else if error.is_instance_of::<Stopped>(py) {
                    Self::Interrupted
                } else {
                    Self::Env(Box::new(Raised(error)))
                }
            }),
        }
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let error = match failure {
            Failure::Library(error) => error,
            Failure::Python(error) => return error,
        };
        match error {
            Error::Input(message) => InputError::new_err(message),
            Error::EnvOutput(message) => EnvOutputError::new_err(message),
            Error::Diverged(message) => DivergedError::new_err(message),
            Error::Memory(message) | Error::Resource(message) => PyMemoryError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            Error::Io { ref source, .. } => io::Error::new(source.kind(), error.to_string()).into(),
            Error::Env(cause) => match cause.downcast::<Raised>() {
                Ok(raised) => raised.0,
                Err(cause) => PyRuntimeError::new_err(Error::Env(cause).to_string()),
            },
            other => PyRuntimeError::new_err(other.to_string()),
        }
    }
}

/// An exception that Python gets back as it was, and that the command prints with its traceback.
#[derive(Debug)]
struct Raised(PyErr);

impl std::error::Error for Raised {}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let trace = Python::attach(|py| self.0.traceback(py)?.format().ok());
        match trace {
            Some(trace) => write!(f, "\n{trace}{}", self.0),
            None => self.0.fmt(f),
        }
    }
}
