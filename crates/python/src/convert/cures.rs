//! What to do about an observation that does not fit its space.

use numpy::prelude::*;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use swiftq::Error;

use super::numbers::array;
use crate::error::Failure;

/// Explains the failure to read `obs`, if that is everything that `reset` or `step` returned.
#[cold]
pub(super) fn not_unpacked(obs: &Bound<'_, PyAny>, failure: Failure) -> Failure {
    let ends_in_info = |all: &&Bound<'_, PyTuple>| {
        all.iter().next_back().is_some_and(|last| last.is_instance_of::<PyDict>())
    };
    let (method, names) = match obs.cast::<PyTuple>().ok().filter(ends_in_info).map(|all| all.len())
    {
        Some(2) => ("reset", "obs, info = env.reset()"),
        Some(5) => ("step", "obs, reward, terminated, truncated, info = env.step(action)"),
        _ => return failure,
    };
    failure.reword(|what| {
        Error::Input(format!(
            "{what} (this looks like all that `{method}` returns; write `{names}`, and give `obs`)"
        ))
    })
}

/// The space to declare if `value`, after its `leading` axes, is what the environment really shows.
/// `whole` says that the space now declared is one of whole numbers.
#[cold]
pub(super) fn space_for(value: &Bound<'_, PyAny>, leading: &[usize], whole: bool) -> String {
    let shape = array(value, "obs").ok().flatten().map(|array| array.shape().to_vec());
    let space = match shape.as_ref().map(|shape| shape.strip_prefix(leading)) {
        Some(Some([])) => "`Discrete(n)` or `Box(low, high, ())`".into(),
        Some(Some(shape)) if shape.contains(&0) => return String::new(),
        Some(Some([length])) if !whole => format!("`Box(low, high, ({length},))`"),
        Some(Some([length])) => format!(
            "`Box(low, high, ({length},))`, or `MultiBinary({length})` for zeros and ones, or \
             `MultiDiscrete` for {length} labels"
        ),
        Some(Some(shape)) => {
            let sides: Vec<_> = shape.iter().map(usize::to_string).collect();
            format!("`Box(low, high, ({}))`", sides.join(", "))
        }
        None if value.is_instance_of::<PyDict>() => "a `Dict` of spaces".into(),
        None if value.is_instance_of::<PyTuple>() => "a `Tuple` of spaces".into(),
        None if value.is_instance_of::<PyString>() => {
            return " (number the labels from 0, and declare `Discrete(n)`)".into();
        }
        _ => return String::new(),
    };
    format!(" (if that is what the environment shows, declare its space as {space})")
}
