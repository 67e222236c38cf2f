//! swiftq's extension module: the library's types as Python classes, and Gymnasium as an
//! environment source. `python/swiftq/_swiftq.pyi` describes it to Python.

mod agent;
mod command;
mod compare;
mod convert;
mod error;
mod gym;
mod learn;
mod lock;
mod mdp;
mod policy;
mod signals;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _swiftq(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    // The array bindings load NumPy on first use, where a failure would be a panic.
    py.import("numpy")?;
    lock::count_forks(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<agent::PyAgent>()?;
    module.add_class::<policy::PyPolicy>()?;
    module.add_class::<policy::PyPlayer>()?;
    module.add_class::<mdp::PyMdp>()?;
    module.add_function(wrap_pyfunction!(agent::resume, module)?)?;
    module.add_function(wrap_pyfunction!(policy::load, module)?)?;
    module.add_function(wrap_pyfunction!(command::run_command, module)?)?;
    module.add_function(wrap_pyfunction!(compare::run_comparison, module)?)?;
    module.add_function(wrap_pyfunction!(signals::keep_raised, module)?)?;
    module.add("InputError", py.get_type::<error::InputError>())?;
    module.add("EnvOutputError", py.get_type::<error::EnvOutputError>())?;
    module.add("DivergedError", py.get_type::<error::DivergedError>())?;
    module.add("Stopped", py.get_type::<error::Stopped>())?;
    module.add("FindingWarning", py.get_type::<error::FindingWarning>())
}
