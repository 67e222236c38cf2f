//! Rows and tables of pandas, which are known by their attributes so that it is never imported.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList, PyTuple};

use crate::error::{Result, refuse};

/// 1 for a Series, 2 for a DataFrame, and 0 for anything else.
#[inline]
pub(super) fn axes(value: &Bound<'_, PyAny>) -> PyResult<usize> {
    if value.is_instance_of::<PyDict>()
        || value.is_instance_of::<PyTuple>()
        || !value.hasattr(intern!(value.py(), "iloc"))?
    {
        return Ok(0);
    }
    value.getattr("ndim")?.extract()
}

/// A Series, or a DataFrame of one row, as a dict if `labelled` and else as a tuple. Anything else
/// is given back as it is.
#[inline]
pub(super) fn row<'py>(value: &Bound<'py, PyAny>, labelled: bool) -> Result<Bound<'py, PyAny>> {
    Ok(match axes(value)? {
        1 if labelled => {
            check_labels(&value.getattr("index")?)?;
            value.call_method0("to_dict")?
        }
        1 => value.call_method0("tolist")?,
        2 if value.len()? == 1 => every_row(value, labelled)?.get_item(0)?,
        _ => value.clone(),
    })
}

/// Each [`row`] of `value`, if it is a DataFrame.
#[inline]
pub(super) fn rows<'py>(
    value: &Bound<'py, PyAny>,
    labelled: bool,
) -> Result<Option<Bound<'py, PyList>>> {
    (axes(value)? == 2).then(|| every_row(value, labelled)).transpose()
}

fn every_row<'py>(table: &Bound<'py, PyAny>, labelled: bool) -> Result<Bound<'py, PyList>> {
    let py = table.py();
    if labelled {
        check_labels(&table.getattr("columns")?)?;
        return Ok(table.call_method1("to_dict", ("records",))?.cast_into()?);
    }
    let rows = table.call_method("itertuples", (), Some(&[("index", false)].into_py_dict(py)?))?;
    Ok(py.get_type::<PyList>().call1((rows,))?.cast_into()?)
}

/// A dict would keep only the last of a repeated label's values.
fn check_labels(labels: &Bound<'_, PyAny>) -> Result<()> {
    if !labels.getattr("is_unique")?.is_truthy()? {
        refuse!("a row with the labels {}, which must all differ", labels.call_method0("tolist")?);
    }
    Ok(())
}
