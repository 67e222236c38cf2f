//! Comparisons, for `swiftq.compare`.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use swiftq::compare::{Experiment, Variant};

use crate::command::Interpreter;
use crate::convert::{self, count, plain};
use crate::error::Result;

/// The count of seeds, the thresholds, the most runs at once, and a Ray cluster's address.
type Running<'py> = (Bound<'py, PyAny>, Vec<f64>, Option<Bound<'py, PyAny>>, Option<String>);

#[pyfunction]
pub(crate) fn run_comparison<'py>(
    envs: Vec<String>,
    presets: Vec<String>,
    vary: Vec<(String, Vec<Bound<'py, PyAny>>)>,
    options: &Bound<'py, PyDict>,
    running: Running<'py>,
    out: PathBuf,
) -> Result<Bound<'py, PyAny>> {
    let (py, (seeds, thresholds, jobs, ray)) = (options.py(), running);
    let presets: Vec<_> = presets.iter().map(String::as_str).collect();
    let mut axes = Vec::new();
    for (name, values) in &vary {
        axes.push((
            name.as_str(),
            values.iter().map(convert::option_value).collect::<Result<_>>()?,
        ));
    }
    let variants = Variant::grid(&convert::options(None, Some(options))?, &presets, &axes)?;
    let mut experiment = Experiment::new(envs, variants, count(&seeds, "seeds")?);
    experiment.jobs = jobs.map(|jobs| count(&jobs, "jobs")).transpose()?.map(|jobs| jobs as usize);
    (experiment.thresholds, experiment.ray) = (thresholds, ray);
    let host = Interpreter { owns_signals: false };
    plain(py, &py.detach(|| experiment.run(&out, &host, |_, _| {}))?)
}
