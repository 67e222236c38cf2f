//! Numbers and arrays of them, from whatever NumPy can read as such.

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArrayDyn, PyUntypedArray};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyMemoryView, PySequence, PyTuple};

use crate::error::{Result, refuse};

/// Copying an array this small is quicker than registering a borrow of it.
const SMALL: usize = 512;

/// A value for an error message.
pub(crate) fn describe(value: &Bound<'_, PyAny>) -> String {
    if let Ok(array) = value.cast::<PyUntypedArray>() {
        return format!("an array of {} with shape {:?}", array.dtype(), array.shape());
    }
    if let Some(table) = describe_table(value) {
        return table;
    }
    let text = value.repr().map_or_else(|_| "an object".into(), |text| text.to_string());
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

/// A Series or a DataFrame for an error message, on one line.
fn describe_table(value: &Bound<'_, PyAny>) -> Option<String> {
    match super::tables::axes(value).ok()? {
        1 => Some(format!("a Series of {}", describe(&value.call_method0("tolist").ok()?))),
        2 => Some(format!("a DataFrame with the shape {}", value.getattr("shape").ok()?)),
        _ => None,
    }
}

/// Whether the shapes differ only by axes of length one, which leave the numbers in their order.
#[inline]
pub(crate) fn same_shape<'a>(given: &[usize], wanted: impl IntoIterator<Item = &'a usize>) -> bool {
    given.iter().filter(|&&side| side != 1).eq(wanted.into_iter().filter(|&&side| side != 1))
}

/// `value` as an array of real numbers, or `None` if it is not one. Errors call it `name`.
#[inline]
pub(crate) fn array<'py>(
    value: &Bound<'py, PyAny>,
    name: &str,
) -> Result<Option<Bound<'py, PyUntypedArray>>> {
    match value.cast_exact::<PyUntypedArray>() {
        Ok(array) if is_real(array) => Ok(Some(array.clone())),
        _ => to_array(value, name),
    }
}

#[inline]
fn is_real(array: &Bound<'_, PyUntypedArray>) -> bool {
    matches!(array.dtype().kind(), b'f' | b'i' | b'u' | b'b')
}

fn to_array<'py>(
    value: &Bound<'py, PyAny>,
    name: &str,
) -> Result<Option<Bound<'py, PyUntypedArray>>> {
    static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    let converted = AS_ARRAY.import(py, "numpy", "asarray")?.call1((value,));
    let Some(array) = unless_unfit(py, converted)? else { return Ok(None) };
    let array = array.cast_into::<PyUntypedArray>()?;
    if hides_entries(value, array.ndim())? {
        refuse!(
            "a masked array with hidden entries as `{name}` (say what stands in their place, as \
             `.filled(0)` does)"
        );
    }
    if array.dtype().kind() != b'O' {
        return Ok(is_real(&array).then_some(array));
    }
    // Decimals, fractions, and a row of a table whose columns differ in type.
    let mut numbers = Vec::with_capacity(array.len());
    for item in array.getattr("flat")?.try_iter()? {
        let Some(number) = real_number(&item?)? else { return Ok(None) };
        numbers.push(number);
    }
    Ok(Some(PyArray1::from_vec(py, numbers).reshape(array.shape())?.as_untyped().clone()))
}

/// `None` in place of the errors with which a conversion says that it does not apply.
fn unless_unfit<T>(py: Python<'_>, converted: PyResult<T>) -> PyResult<Option<T>> {
    match converted {
        Err(error)
            if error.is_instance_of::<PyValueError>(py)
                || error.is_instance_of::<PyTypeError>(py)
                || error.is_instance_of::<PyOverflowError>(py) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Whether `value`, or anything in its `depth` levels of lists, is a NumPy array with masked
/// entries. `asarray` would show whatever lies under them.
fn hides_entries(value: &Bound<'_, PyAny>, depth: usize) -> PyResult<bool> {
    static IS_MASKED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if value.is_instance_of::<PyUntypedArray>() {
        return Ok(!value.is_exact_instance_of::<PyUntypedArray>()
            && IS_MASKED
                .import(value.py(), "numpy.ma", "is_masked")?
                .call1((value,))?
                .is_truthy()?);
    }
    if depth > 0 && value.cast::<PySequence>().is_ok() && !value.is_instance_of::<PyMemoryView>() {
        for item in value.try_iter()? {
            if hides_entries(&item?, depth - 1)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// An object that is one real number. `float` alone would also take text, or half a complex number.
fn real_number(item: &Bound<'_, PyAny>) -> PyResult<Option<f64>> {
    static KINDS: PyOnceLock<Py<PyTuple>> = PyOnceLock::new();
    let py = item.py();
    let kinds = KINDS.get_or_try_init(py, || -> PyResult<_> {
        let kind = |module: &str, name: &str| py.import(module)?.getattr(name);
        let kinds =
            [kind("numbers", "Real")?, kind("decimal", "Decimal")?, kind("numpy", "bool_")?];
        Ok(PyTuple::new(py, kinds)?.unbind())
    })?;
    if item.is_instance(kinds.bind(py))? { unless_unfit(py, item.extract()) } else { Ok(None) }
}

/// A Python float or int, without NumPy's help.
#[inline]
pub(super) fn builtin_number(value: &Bound<'_, PyAny>) -> Option<f64> {
    match value.cast_exact::<PyFloat>() {
        Ok(float) => Some(float.value()),
        Err(_) if value.is_exact_instance_of::<PyInt>() => value.extract().ok(),
        Err(_) => None,
    }
}

/// The number that `value` is or holds, if there is just one.
#[inline]
fn only_number(value: &Bound<'_, PyAny>, name: &str) -> Result<Option<f64>> {
    if let Some(number) = builtin_number(value) {
        return Ok(Some(number));
    } else if value.is_instance_of::<PyFloat>() {
        return Ok(Some(value.extract()?));
    }
    let Some(array) = array(value, name)?.filter(|array| array.len() == 1) else { return Ok(None) };
    Ok(Some(match array.ndim() {
        0 => array.extract()?,
        _ => array.call_method0(intern!(value.py(), "item"))?.extract()?,
    }))
}

/// One number, which errors call `name`.
#[inline]
pub(crate) fn scalar(value: &Bound<'_, PyAny>, name: &str) -> Result<f64> {
    match only_number(value, name)? {
        Some(number) => Ok(number),
        None => refuse!("{} as `{name}`, which must be one number", describe(value)),
    }
}

/// One truth value, which errors call `name`.
#[inline]
pub(crate) fn flag(value: &Bound<'_, PyAny>, name: &str) -> Result<bool> {
    if let Ok(flag) = value.cast_exact::<PyBool>() {
        return Ok(flag.is_true());
    }
    match only_number(value, name)? {
        Some(number) if number == 0.0 || number == 1.0 => Ok(number == 1.0),
        _ => refuse!("{} as `{name}`, which must be True or False", describe(value)),
    }
}

/// A type that arrays are read in directly.
pub(super) trait Number: Element + Copy {
    /// Whether every value is whole.
    const WHOLE: bool;
    /// A bound on its values, where they are all bytes.
    const TOP: Option<u8> = None;
    fn get(self) -> f64;
    fn byte(self) -> u8;
}

macro_rules! numbers {
    ($($type:ty: $whole:literal, $top:expr, $get:expr;)*) => {$(
        impl Number for $type {
            const WHOLE: bool = $whole;
            const TOP: Option<u8> = $top;
            #[inline]
            fn get(self) -> f64 {
                $get(self)
            }
            #[inline]
            fn byte(self) -> u8 {
                self as u8
            }
        }
    )*};
}
numbers! {
    f32: false, None, f64::from;
    f64: false, None, f64::from;
    i64: true, None, |number| number as f64;
    u8: true, Some(255), f64::from;
    bool: true, Some(1), f64::from;
}

/// Something done with an array's numbers, whatever their type.
pub(super) trait Visitor {
    fn visit<T: Number>(self, numbers: &[T]) -> Result<()>;
}

/// Shows `visitor` the numbers of an [`array`], in row-major order.
#[inline]
pub(super) fn visit(array: &Bound<'_, PyUntypedArray>, visitor: impl Visitor) -> Result<()> {
    let dtype = array.dtype();
    match (dtype.kind(), dtype.itemsize()) {
        (b'f', 4) => visit_as::<f32>(array, visitor),
        (b'u', 1) => visit_as::<u8>(array, visitor),
        (b'b', _) => visit_as::<bool>(array, visitor),
        (b'i', _) => visit_as::<i64>(array, visitor),
        _ => visit_as::<f64>(array, visitor),
    }
}

#[inline]
fn visit_as<T: Number>(array: &Bound<'_, PyUntypedArray>, visitor: impl Visitor) -> Result<()> {
    let py = array.py();
    let converted;
    let typed = match array.cast::<PyArrayDyn<T>>() {
        Ok(typed) if typed.is_c_contiguous() && typed.is_aligned() => typed,
        _ => {
            let copy = array.call_method1(intern!(py, "astype"), (T::get_dtype(py), "C"))?;
            converted = copy.cast_into::<PyArrayDyn<T>>()?;
            &converted
        }
    };
    if typed.len() <= SMALL {
        return visitor.visit(&typed.to_vec().map_err(PyErr::from)?);
    }
    let borrowed = typed.try_readonly().map_err(PyErr::from)?;
    visitor.visit(borrowed.as_slice().map_err(PyErr::from)?)
}
