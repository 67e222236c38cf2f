//! Options and counts on their way in, and plain records on their way out.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use serde::Serialize;
use swiftq::Options;
use swiftq::options::{Value, count_doubt, cure_for_name, parse_count};

use super::describe;
use super::observations::is_sequence;
use crate::error::{Result, refuse};

/// The options in `keywords`. One that is `None` is left unset.
pub(crate) fn options(
    preset: Option<&str>,
    keywords: Option<&Bound<'_, PyDict>>,
) -> Result<Options> {
    let mut options = Options::new();
    if let Some(preset) = preset {
        options.set("preset", preset)?;
    }
    for (name, given) in keywords.into_iter().flatten().filter(|(_, given)| !given.is_none()) {
        options.set(&name.to_string(), option_value(&given)?)?;
    }
    Ok(options)
}

/// Refuses any `keywords` that `method` does not take, with the cure for those of other libraries.
pub(crate) fn refuse_keywords(method: &str, keywords: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
    let Some((name, _)) = keywords.into_iter().flatten().next() else { return Ok(()) };
    let cure = cure_for_name(&name.to_string()).unwrap_or("options are given to `Agent`");
    Err(PyTypeError::new_err(format!("`{method}` has no argument `{name}`; {cure}")))
}

/// The value of one option.
pub(crate) fn option_value(given: &Bound<'_, PyAny>) -> Result<Value> {
    if !is_sequence(given) {
        return Ok(value(given));
    }
    Ok(Value::Array(given.try_iter()?.map(|item| Ok(value(&item?))).collect::<Result<_>>()?))
}

/// What is no TOML value goes on as text, for the option to refuse in its own words.
fn value(given: &Bound<'_, PyAny>) -> Value {
    if given.is_instance_of::<PyString>() {
        return given.to_string().into();
    }
    (given.extract().map(Value::Boolean))
        .or_else(|_| given.extract().map(Value::Integer))
        .or_else(|_| given.extract().map(Value::Float))
        .unwrap_or_else(|_| describe(given).into())
}

/// A count written as `100_000`, `1e5` or `"100k"`.
pub(crate) fn count(given: &Bound<'_, PyAny>, name: &str) -> Result<u64> {
    let text = given.to_string();
    match parse_count(&text).ok_or_else(|| count_doubt(&text)) {
        Ok(count) => Ok(count),
        Err(Some(doubt)) => refuse!("in `{name}`, {doubt}"),
        Err(None) => refuse!("`{name}` must be a whole number, 0 or more, not {}", describe(given)),
    }
}

/// A record as dicts, lists and numbers.
pub(crate) fn plain<'py>(py: Python<'py>, record: &impl Serialize) -> Result<Bound<'py, PyAny>> {
    let json = serde_json::to_string(record).map_err(|e| PyValueError::new_err(e.to_string()))?;
    Ok(py.import("json")?.call_method1("loads", (json,))?)
}
