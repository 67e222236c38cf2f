//! Gymnasium as an environment source. `swiftq._sources` makes and closes the Python
//! objects, and the lanes here step them.

mod single;
mod vector;

use std::sync::Arc;

use numpy::PyReadonlyArray3;
use numpy::prelude::*;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use swiftq::env::{
    EnvSource, EnvSpec, Frame, IntoEnvSource, Lanes, Purpose, Request, Statistics, builtin,
};

use crate::convert::{self, Codec, describe};
use crate::error::{Failure, Result, refuse};
use crate::mdp::PyMdp;

/// An environment as a user gave it.
pub(crate) struct Environment {
    pub(crate) source: Arc<dyn EnvSource>,
    /// Its `swiftq._sources.Source`, if it runs in Python.
    pub(crate) python: Option<Py<PyAny>>,
    /// What makes it again, where its spec is not enough.
    pub(crate) given: Option<Py<PyAny>>,
}

impl Environment {
    pub(crate) fn new(env: &Bound<'_, PyAny>) -> Result<Self> {
        let (py, given) = (env.py(), Some(env.clone().unbind()));
        if let Ok(mdp) = env.cast::<PyMdp>() {
            return Ok(Self { source: mdp.get().mdp.clone().into_source()?, python: None, given });
        }
        let is_path = env.hasattr("__fspath__")?;
        if is_path || env.is_instance_of::<PyString>() {
            let name = py.import("os")?.call_method1("fsdecode", (env,))?.to_string();
            match builtin::find(&name)? {
                Some(source) => return Ok(Self { source, python: None, given: None }),
                None if is_path => refuse!("there is no map file at {name}"),
                None => return Ok(Self { given, ..Self::from_id(py, &name, true)? }),
            }
        }
        let source = py.import("swiftq._sources")?.call_method1("from_object", (env,))?;
        Ok(Self { given, ..Self::from_python(source)? })
    }

    /// A Gymnasium id. One that a file names may not import a module.
    pub(crate) fn from_id(py: Python<'_>, id: &str, may_import: bool) -> Result<Self> {
        let built_in: Vec<_> = builtin::list().iter().map(|(name, _)| *name).collect();
        let arguments = (id, may_import, built_in);
        Self::from_python(py.import("swiftq._ids")?.call_method1("from_id", arguments)?)
    }

    /// The environment that a saved file names, if it names one.
    pub(crate) fn from_spec(py: Python<'_>, spec: &EnvSpec) -> Result<Option<Self>> {
        if let Some(source) = builtin::from_spec(spec)? {
            return Ok(Some(Self { source, python: None, given: None }));
        }
        spec.name.as_deref().map(|id| Self::from_id(py, id, false)).transpose()
    }

    /// This environment for evaluation, or `None` if it is the very one that is `training`.
    pub(crate) fn apart_from(
        self,
        py: Python<'_>,
        training: Option<&Self>,
    ) -> Result<Option<Self>> {
        if let (Some(own), Some(other)) =
            (&self.python, training.and_then(|env| env.python.as_ref()))
            && !own.bind(py).call_method1("is_apart_from", (other,))?.is_truthy()?
        {
            return Ok(None);
        }
        Ok(Some(self))
    }

    fn from_python(source: Bound<'_, PyAny>) -> Result<Self> {
        let spec = EnvSpec {
            name: source.getattr("name")?.extract()?,
            action_names: source.getattr("action_names")?.extract()?,
            time_limit: source.getattr("time_limit")?.extract()?,
            atari: source.getattr("sticky_actions")?.extract()?,
            ..convert::spec(
                &source.getattr("observation_space")?,
                &source.getattr("action_space")?,
            )?
        };
        spec.action_space.actions()?;
        let gymnasium = Gymnasium {
            fixed_lanes: source.getattr("fixed_lanes")?.extract()?,
            source: source.clone().unbind(),
            spec,
        };
        Ok(Self { source: Arc::new(gymnasium), python: Some(source.unbind()), given: None })
    }
}

struct Gymnasium {
    spec: EnvSpec,
    fixed_lanes: Option<usize>,
    source: Py<PyAny>,
}

impl EnvSource for Gymnasium {
    fn spec(&self) -> &EnvSpec {
        &self.spec
    }

    fn fixed_lanes(&self) -> Option<usize> {
        self.fixed_lanes
    }

    fn open(&self, request: Request) -> swiftq::Result<Option<Box<dyn Lanes>>> {
        self.open_with(request, false)
    }

    fn open_with(&self, request: Request, precise: bool) -> swiftq::Result<Option<Box<dyn Lanes>>> {
        let purpose = match request.purpose {
            Purpose::Train => "train",
            Purpose::Evaluate => "evaluate",
            Purpose::Watch => "watch",
        };
        let atari = request.atari.map(|atari| (atari.sticky_actions, atari.noop_max));
        attach(|py| {
            let arguments = (purpose, request.lanes, request.time_limit, atari);
            let opened = self.source.bind(py).call_method1("open", arguments)?;
            if opened.is_none() {
                return Ok(None);
            }
            let spec = EnvSpec { precise, ..self.spec.clone() };
            let (is_vector, codec) =
                (opened.hasattr("autoreset")?, Arc::new(Codec::new(py, &spec)?));
            let restart_late = request.purpose == Purpose::Watch;
            Ok(Some(if is_vector {
                Box::new(vector::Vector::new(Opened::new(opened, codec)?)?) as Box<dyn Lanes>
            } else {
                Box::new(single::Singles::new(Opened::new(opened, codec)?, restart_late)?)
            }))
        })
    }
}

/// Runs Python code for the library, which holds no GIL.
#[inline]
fn attach<T>(work: impl FnOnce(Python<'_>) -> Result<T>) -> swiftq::Result<T> {
    let result = Python::attach(work);
    // A step in which the environment swallowed a signal may be half made, so it is dropped.
    crate::signals::raise_kept().map_err(crate::error::Failure::Python)?;
    Ok(result?)
}

/// What both kinds of lanes have.
struct Opened {
    /// A `Singles` or a `Vector` of `swiftq._lanes`. Dropping it closes what swiftq made.
    object: Py<PyAny>,
    codec: Arc<Codec>,
    /// The type that arrays of actions must be cast to, if they must.
    action_dtype: Option<Py<PyAny>>,
    /// Its `swiftq._statistics.Statistics`, if its wrappers keep any.
    statistics: Option<Py<PyAny>>,
}

impl Opened {
    fn new(object: Bound<'_, PyAny>, codec: Arc<Codec>) -> Result<Self> {
        let action_dtype = optional(object.getattr("action_dtype")?);
        let statistics = optional(object.getattr("statistics")?);
        Ok(Self { object: object.unbind(), codec, action_dtype, statistics })
    }

    /// What a call of `reset` or `step` raised, with the cure if it declares the wrong arguments.
    #[cold]
    fn explain(&self, py: Python<'_>, error: PyErr) -> Failure {
        let explained = (error.is_instance_of::<PyTypeError>(py))
            .then(|| self.object.bind(py).call_method1("check_signature", (error.value(py),)));
        explained.and_then(|checked| checked.err()).unwrap_or(error).into()
    }

    fn statistics(&self) -> swiftq::Result<Statistics> {
        let Some(own) = &self.statistics else { return Ok(Statistics::new()) };
        attach(|py| Ok(own.bind(py).call_method0("read")?.extract()?))
    }

    /// Calls `set` or `hold`.
    fn give_statistics(&self, method: &str, given: Option<&Statistics>) -> swiftq::Result<()> {
        let Some(own) = &self.statistics else { return Ok(()) };
        attach(|py| Ok(own.bind(py).call_method1(method, (given,)).map(drop)?))
    }

    #[inline]
    fn cast_actions<'py>(&self, actions: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        match &self.action_dtype {
            Some(dtype) => actions.call_method1("astype", (dtype,)),
            None => Ok(actions),
        }
    }

    fn render(&self) -> swiftq::Result<Option<Frame>> {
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

fn optional(value: Bound<'_, PyAny>) -> Option<Py<PyAny>> {
    (!value.is_none()).then(|| value.unbind())
}

/// The first lane's seed. The others count up from it, and some environments take only 31 bits.
fn first_seed(seed: u64) -> u64 {
    seed >> 34
}

/// The `N` values that `reset` or `step` returned.
#[inline]
fn unpack<'py, const N: usize>(returned: &Bound<'py, PyAny>) -> Result<[Bound<'py, PyAny>; N]> {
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
