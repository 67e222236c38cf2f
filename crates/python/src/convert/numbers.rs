//! Numbers and arrays of them, from whatever NumPy can read as such.

use numpy::prelude::*;
use numpy::{Element, PyArrayDyn, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt};

use crate::error::{Failure, Result, refuse};

/// Copying an array this small is quicker than registering a borrow of it.
const SMALL: usize = 512;

/// A value for an error message.
pub(crate) fn describe(value: &Bound<'_, PyAny>) -> String {
    if let Ok(array) = value.cast::<PyUntypedArray>() {
        return format!("an array of {} with shape {:?}", array.dtype(), array.shape());
    }
    let text = value.repr().map_or_else(|_| "an object".into(), |text| text.to_string());
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

/// `value` as an array of real numbers, or `None` if it is not one.
#[inline]
pub(crate) fn array<'py>(value: &Bound<'py, PyAny>) -> Result<Option<Bound<'py, PyUntypedArray>>> {
    static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    let array = match value.cast::<PyUntypedArray>() {
        Ok(array) => array.clone(),
        Err(_) => match AS_ARRAY.import(py, "numpy", "asarray")?.call1((value,)) {
            Ok(array) => array.cast_into()?,
            Err(error)
                if error.is_instance_of::<PyValueError>(py)
                    || error.is_instance_of::<PyTypeError>(py) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        },
    };
    Ok(matches!(array.dtype().kind(), b'f' | b'i' | b'u' | b'b').then_some(array))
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

/// One number, which errors call `name`.
#[inline]
pub(crate) fn scalar(value: &Bound<'_, PyAny>, name: &str) -> Result<f64> {
    if let Some(number) = builtin_number(value) {
        return Ok(number);
    }
    if value.is_instance_of::<PyFloat>() || array(value)?.is_some_and(|array| array.ndim() == 0) {
        return Ok(value.extract()?);
    }
    refuse!("{} as `{name}`, which must be one number", describe(value))
}

/// One truth value, which errors call `name`.
#[inline]
pub(crate) fn flag(value: &Bound<'_, PyAny>, name: &str) -> Result<bool> {
    if let Ok(flag) = value.cast_exact::<PyBool>() {
        return Ok(flag.is_true());
    }
    match scalar(value, name) {
        Ok(number) if number == 0.0 || number == 1.0 => Ok(number == 1.0),
        Err(error @ Failure::Python(_)) => Err(error),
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
