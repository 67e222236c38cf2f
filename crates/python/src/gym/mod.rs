//! Gymnasium as an environment source. `swiftq._sources` makes and closes the Python
//! objects, and the lanes here step them.

mod opened;
mod single;
mod vector;

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyString;
use swiftq::env::{EnvSource, EnvSpec, IntoEnvSource, Lanes, Purpose, Request, builtin};

use self::opened::{Opened, attach};
use crate::convert::{self, Codec};
use crate::error::{Result, refuse};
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
    /// `learned` is the environment of the agent or policy that it is for, unless that is new.
    pub(crate) fn new(env: &Bound<'_, PyAny>, learned: Option<&EnvSpec>) -> Result<Self> {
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
        let mut source = py.import("swiftq._sources")?.call_method1("from_object", (env,))?;
        if learned.is_none_or(|spec| spec.atari.is_some()) {
            source = py.import("swiftq._ids")?.call_method1("with_atari_protocol", (source,))?;
        }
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
            channels_last: source.getattr("channels_last")?.extract()?,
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
