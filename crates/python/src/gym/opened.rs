//! What the lanes of single environments and of a vector environment share.

use std::sync::Arc;

use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray3};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use swiftq::env::{Frame, Statistics};

use crate::convert::{Codec, describe};
use crate::error::{Failure, Result, refuse};

/// Runs Python code for the library, which holds no GIL.
#[inline]
pub(super) fn attach<T>(work: impl FnOnce(Python<'_>) -> Result<T>) -> swiftq::Result<T> {
    let result = Python::attach(work);
    // A step in which the environment swallowed a signal may be half made, so it is dropped.
    crate::signals::raise_kept().map_err(crate::error::Failure::Python)?;
    Ok(result?)
}

/// What both kinds of lanes have.
pub(super) struct Opened {
    /// A `Singles` or a `Vector` of `swiftq._lanes`. Dropping it closes what swiftq made.
    pub(super) object: Py<PyAny>,
    pub(super) codec: Arc<Codec>,
    /// The type that arrays of actions must be cast to, if they must.
    pub(super) action_dtype: Option<Py<PyAny>>,
    /// Its `swiftq._statistics.Statistics`, if its wrappers keep any.
    pub(super) statistics: Option<Py<PyAny>>,
}

impl Opened {
    pub(super) fn new(object: Bound<'_, PyAny>, codec: Arc<Codec>) -> Result<Self> {
        let action_dtype = optional(object.getattr("action_dtype")?);
        let statistics = optional(object.getattr("statistics")?);
        Ok(Self { object: object.unbind(), codec, action_dtype, statistics })
    }

    /// What a call of `reset` or `step` raised, with the cure if it declares the wrong arguments.
    #[cold]
    pub(super) fn explain(&self, py: Python<'_>, error: PyErr) -> Failure {
        let explained = (error.is_instance_of::<PyTypeError>(py))
            .then(|| self.object.bind(py).call_method1("check_signature", (error.value(py),)));
        explained.and_then(|checked| checked.err()).unwrap_or(error).into()
    }

    pub(super) fn goal_rewards(
        &self,
        achieved: &[f32],
        desired: &[f32],
        rewards: &mut [f64],
    ) -> swiftq::Result<bool> {
        attach(|py| {
            let [achieved, desired] =
                [achieved, desired].map(|goals| PyArray1::from_slice(py, goals));
            let answers = self.object.bind(py).call_method1("goal_rewards", (achieved, desired))?;
            let answers: Option<PyReadonlyArray1<'_, f64>> = answers.extract()?;
            let answers = answers.filter(|answers| answers.len() == rewards.len());
            Ok(answers
                .map(|answers| {
                    rewards
                        .iter_mut()
                        .zip(answers.as_array())
                        .for_each(|(out, &answer)| *out = answer)
                })
                .is_some())
        })
    }

    pub(super) fn statistics(&self) -> swiftq::Result<Statistics> {
        let Some(own) = &self.statistics else { return Ok(Statistics::new()) };
        attach(|py| Ok(own.bind(py).call_method0("read")?.extract()?))
    }

    /// Calls `set` or `hold`.
    pub(super) fn give_statistics(
        &self,
        method: &str,
        given: Option<&Statistics>,
    ) -> swiftq::Result<()> {
        let Some(own) = &self.statistics else { return Ok(()) };
        attach(|py| Ok(own.bind(py).call_method1(method, (given,)).map(drop)?))
    }

    #[inline]
    pub(super) fn cast_actions<'py>(
        &self,
        actions: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        match &self.action_dtype {
            Some(dtype) => actions.call_method1("astype", (dtype,)),
            None => Ok(actions),
        }
    }

    pub(super) fn render(&self) -> swiftq::Result<Option<Frame>> {
        attach(|py| {
            let picture = self.object.bind(py).call_method0("render")?;
            let picture: Option<PyReadonlyArray3<'_, u8>> = picture.extract()?;
            Ok(picture.map(|picture| Frame {
                width: picture.shape()[1],
                height: picture.shape()[0],
                rgb: picture.as_array().iter().copied().collect(),
            }))
        })
    }
}

pub(super) fn optional(value: Bound<'_, PyAny>) -> Option<Py<PyAny>> {
    (!value.is_none()).then(|| value.unbind())
}

/// The first lane's seed. The others count up from it, and some environments take only 31 bits.
pub(super) fn first_seed(seed: u64) -> u64 {
    seed >> 34
}

/// The `N` values that `reset` or `step` returned.
#[inline]
pub(super) fn unpack<'py, const N: usize>(
    returned: &Bound<'py, PyAny>,
) -> Result<[Bound<'py, PyAny>; N]> {
    if let Ok(list) = returned.cast_exact::<PyList>() {
        return unpack(list.to_tuple().as_any());
    }
    match returned.cast::<PyTuple>() {
        // A pair with no dict may well be a bare observation of two numbers.
        Ok(tuple)
            if tuple.len() == N && (N != 2 || tuple.get_item(1)?.is_instance_of::<PyDict>()) =>
        {
            let mut values = tuple.iter();
            Ok(std::array::from_fn(|_| values.next().unwrap_or_else(|| returned.clone())))
        }
        Ok(tuple) if (N, tuple.len()) == (5, 4) => refuse!(
            "four values from `step`, as the old Gym did (split `done`, and return `obs, reward, \
             terminated, truncated, info`)"
        ),
        _ if N == 5 => refuse!(
            "{} from `step`, which must return `obs, reward, terminated, truncated, info`",
            describe(returned)
        ),
        _ => refuse!(
            "{} from `reset`, which must return `obs, info` with a dict as `info`, as in `return \
             obs, {{}}`",
            describe(returned)
        ),
    }
}
