//! `Agent` and `resume`.

use std::mem::{Discriminant, discriminant};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple, PyType};
use swiftq::monitor::Finding;
use swiftq::{Checkpoint, Error, Options, Step};

use crate::convert::{self, Actions, Codec};
use crate::error::{Failure, Result, warn};
use crate::gym::Environment;
use crate::learn;
use crate::lock::Lock;
use crate::mdp::PyMdp;
use crate::policy::{self, PyPlayer, PyPolicy};
use crate::signals::{Keeping, check_signals};

/// Learns to act in an environment.
///
/// `env` is a built-in name, the path of a text map, a Gymnasium id, environment or vector
/// environment, a function that makes one, or an `MDP`. `preset` names an algorithm; with none,
/// swiftq chooses. `eval_env` is a separate environment for evaluation, in any of those forms.
/// `swiftq train --help` lists the options.
#[pyclass(frozen, weakref, name = "Agent", module = "swiftq")]
pub(crate) struct PyAgent {
    agent: Lock,
    codec: Arc<Codec>,
    env: Option<Environment>,
    /// `eval_env`, as it was given.
    eval_env: Option<Py<PyAny>>,
    warned: Mutex<Vec<Discriminant<Finding>>>,
}

impl PyAgent {
    fn wrap(
        py: Python<'_>,
        mut agent: swiftq::Agent,
        env: Option<Environment>,
        eval_env: Option<&Bound<'_, PyAny>>,
    ) -> Result<Self> {
        agent.set_interrupt(Arc::new(check_signals));
        let apart = eval_env
            .map(|given| Environment::new(given, Some(agent.env()))?.apart_from(py, env.as_ref()));
        let apart = apart.transpose()?.flatten();
        if let Some(apart) = &apart {
            agent.set_eval_env(apart.source.clone()).map_err(|error| {
                Failure::from(error).reword(|why| Error::Input(format!("in `eval_env`, {why}")))
            })?;
        }
        Ok(Self {
            codec: Arc::new(Codec::new(py, agent.env())?),
            agent: Lock::new(agent),
            env,
            eval_env: apart.and(eval_env).map(|env| env.clone().unbind()),
            warned: Mutex::default(),
        })
    }

    /// Gives `work` the agent, once no other thread is using it.
    #[inline]
    fn with<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut swiftq::Agent) -> Result<T>,
    ) -> Result<T> {
        self.agent.with(py, work)
    }

    /// [`with`](Self::with), without the GIL.
    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut swiftq::Agent) -> swiftq::Result<T> + Send,
    ) -> Result<T> {
        self.with(py, |agent| Ok(py.detach(|| work(agent))?))
    }

    #[inline]
    fn current(&self, py: Python<'_>) -> Result<swiftq::Policy> {
        self.with(py, |agent| Ok(agent.policy()?.clone()))
    }

    /// Warns of each kind of finding once.
    fn warn_of_findings(&self, py: Python<'_>) -> Result<()> {
        let mut findings = self.with(py, |agent| Ok(agent.findings()))?;
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        findings.retain(|finding| !warned.contains(&discriminant(finding)));
        warned.extend(findings.iter().map(discriminant));
        drop(warned);
        Ok(findings.iter().try_for_each(|finding| warn(py, &finding.to_string()))?)
    }

    fn resume(
        py: Python<'_>,
        checkpoint: Checkpoint,
        env: Option<&Bound<'_, PyAny>>,
        eval_env: Option<&Bound<'_, PyAny>>,
        changes: &Options,
    ) -> Result<Self> {
        let env = match env {
            Some(env) => Some(Environment::new(env, Some(checkpoint.env()))?),
            None => Environment::from_spec(py, checkpoint.env())?,
        };
        let source = env.as_ref().map(|env| env.source.clone());
        Self::wrap(py, py.detach(|| checkpoint.resume(source, changes))?, env, eval_env)
    }
}

/// Continues from a checkpoint, or from the one in a run folder, on `env` or on the environment
/// that it names. `changes` may set `steps`, `minutes`, `device` and `threads`.
#[pyfunction]
#[pyo3(signature = (path, env=None, *, eval_env=None, **changes))]
pub(crate) fn resume(
    py: Python<'_>,
    path: PathBuf,
    env: Option<&Bound<'_, PyAny>>,
    eval_env: Option<&Bound<'_, PyAny>>,
    changes: Option<&Bound<'_, PyDict>>,
) -> Result<PyAgent> {
    let changes = convert::options(None, changes)?;
    let agent =
        PyAgent::resume(py, py.detach(|| Checkpoint::open(path))?, env, eval_env, &changes)?;
    agent.warn_of_findings(py)?;
    Ok(agent)
}

#[pymethods]
impl PyAgent {
    #[new]
    #[pyo3(signature = (env, preset=None, *, eval_env=None, **options))]
    fn new(
        env: &Bound<'_, PyAny>,
        preset: Option<&str>,
        eval_env: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> Result<Self> {
        let (py, mut options) = (env.py(), convert::options(preset, options)?);
        if let Some(mdp) = env.cast::<PyMdp>().ok().filter(|_| !options.has("gamma")) {
            options = options.gamma(mdp.get().mdp.gamma());
        }
        let env = Environment::new(env, None)?;
        let source = env.source.clone();
        Self::wrap(py, py.detach(|| swiftq::Agent::new(source, &options))?, Some(env), eval_env)
    }

    /// An agent with no environment, for `act` and `observe`.
    #[staticmethod]
    #[pyo3(signature = (observation_space, action_space, preset=None, *, eval_env=None, **options))]
    fn from_spaces(
        observation_space: &Bound<'_, PyAny>,
        action_space: &Bound<'_, PyAny>,
        preset: Option<&str>,
        eval_env: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> Result<Self> {
        let spec = convert::spec(observation_space, action_space)?;
        let agent = swiftq::Agent::from_spec(spec, &convert::options(preset, options)?)?;
        Self::wrap(action_space.py(), agent, None, eval_env)
    }

    /// Learns for this many more steps, or else to the end of the budget, and returns the agent.
    ///
    /// `callback(agent)` is called after each row of `metrics`, and stops the run by returning
    /// False. `progress` shows a bar; by default only a notebook gets one.
    // Other keywords are taken only so that their refusal can give a cure.
    #[pyo3(signature = (steps=None, callback=None, progress=None, **others))]
    #[pyo3(text_signature = "($self, steps=None, callback=None, progress=None)")]
    fn learn<'py>(
        this: Bound<'py, Self>,
        steps: Option<Bound<'py, PyAny>>,
        callback: Option<&Bound<'py, PyAny>>,
        progress: Option<bool>,
        others: Option<&Bound<'py, PyDict>>,
    ) -> Result<Bound<'py, Self>> {
        convert::refuse_keywords("learn", others)?;
        if callback.is_some_and(|callback| !callback.is_callable()) {
            return Err(PyTypeError::new_err("`callback` must be a function of the agent").into());
        }
        let steps = steps.map(|steps| convert::count(&steps, "steps")).transpose()?;
        let _signals = Keeping::start(this.py())?;
        let own = this.get();
        let source = own.env.as_ref().and_then(|env| env.python.as_ref());
        learn::learn(this.as_any(), &own.agent, source, steps, callback, progress)?;
        own.warn_of_findings(this.py())?;
        Ok(this)
    }

    /// The best legal action, in the environment's own action space, or an array for a batch.
    #[pyo3(signature = (obs, mask=None))]
    fn predict<'py>(
        &self,
        obs: &Bound<'py, PyAny>,
        mask: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        policy::predict(&self.current(obs.py())?, &self.codec, obs, mask)
    }

    /// The value of each action, legal or not, in the environment's own reward units.
    fn q_values<'py>(&self, obs: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        policy::q_values(&self.current(obs.py())?, &self.codec, obs)
    }

    /// Chooses an action, exploring as the schedule says. Report its result with `observe`.
    #[pyo3(signature = (obs, mask=None))]
    fn act<'py>(
        &self,
        obs: &Bound<'py, PyAny>,
        mask: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, frame) = (obs.py(), policy::frame(&self.codec, "act", obs, mask)?);
        self.codec.actions.one(py, self.with(py, |agent| Ok(agent.act(&frame)?))?)
    }

    /// Takes in what `env.step` returned for the latest `act`, and does the learning that is due.
    #[pyo3(signature = (obs, reward, terminated, truncated=None, info=None, *, mask=None))]
    fn observe<'py>(
        &self,
        obs: &Bound<'py, PyAny>,
        reward: &Bound<'py, PyAny>,
        terminated: &Bound<'py, PyAny>,
        truncated: Option<&Bound<'py, PyAny>>,
        info: Option<&Bound<'py, PyAny>>,
        mask: Option<Bound<'py, PyAny>>,
    ) -> Result<()> {
        let read = || -> Result<_> {
            let step = Step {
                reward: convert::scalar(reward, "reward")?,
                terminated: convert::flag(terminated, "terminated")?,
                truncated: truncated.map_or(Ok(false), |flag| convert::flag(flag, "truncated"))?,
            };
            Ok((step, mask.or(info.map(Actions::mask_in).transpose()?.flatten())))
        };
        let (step, mask) = read().map_err(|failure| failure.given_to("observe"))?;
        let frame =
            policy::frame(&self.codec, "observe", obs, mask.as_ref().filter(|_| !step.terminated))?;
        self.detached(obs.py(), |agent| agent.observe(step, &frame))
    }

    /// Scores the greedy policy on `env`, or else on `eval_env`, or else on the agent's own.
    #[pyo3(signature = (episodes=None, *, env=None, seed=None, epsilon=None, max_steps=None))]
    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        episodes: Option<&Bound<'py, PyAny>>,
        env: Option<&Bound<'py, PyAny>>,
        seed: Option<&Bound<'py, PyAny>>,
        epsilon: Option<f64>,
        max_steps: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        if env.is_some() {
            return self.policy(py)?.evaluate(py, episodes, env, seed, epsilon, max_steps);
        }
        let evaluator = policy::evaluator(episodes, seed, epsilon, max_steps)?;
        let _signals = Keeping::start(py)?;
        let scores = self.detached(py, |agent| agent.evaluate_with(&evaluator))?;
        self.warn_of_findings(py)?;
        policy::evaluation(py, &scores, max_steps.is_some())
    }

    /// Writes the policy to a file. `checkpoint` saves the whole agent.
    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        self.policy(py)?.save(py, path)
    }

    /// Writes the policy as an ONNX model, from raw observations to Q-values and the action.
    fn export_onnx(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        self.policy(py)?.export_onnx(py, path)
    }

    /// Saves everything needed to go on learning into a folder, for `swiftq.resume`.
    fn checkpoint(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        self.detached(py, |agent| agent.checkpoint(path))
    }

    /// A player of the policy as it stands, which takes one frame at a time.
    fn player(&self, py: Python<'_>) -> Result<PyPlayer> {
        Ok(self.policy(py)?.player())
    }

    /// The greedy policy as it stands. It does not change with further learning.
    #[getter]
    fn policy(&self, py: Python<'_>) -> Result<PyPolicy> {
        Ok(PyPolicy { policy: self.current(py)?, codec: self.codec.clone() })
    }

    /// The best score of the evaluations that `eval_interval` asks for, and the policy that got it.
    #[getter]
    fn best(&self, py: Python<'_>) -> Result<Option<(f64, PyPolicy)>> {
        let best =
            self.with(py, |agent| Ok(agent.best().map(|(score, best)| (score, best.clone()))))?;
        Ok(best.map(|(score, policy)| (score, PyPolicy { policy, codec: self.codec.clone() })))
    }

    /// The steps taken so far, over all lanes.
    #[getter]
    fn steps(&self, py: Python<'_>) -> Result<u64> {
        self.with(py, |agent| Ok(agent.steps()))
    }

    /// The updates made so far.
    #[getter]
    fn updates(&self, py: Python<'_>) -> Result<u64> {
        self.with(py, |agent| Ok(agent.progress().updates))
    }

    /// How the run stood at regular steps, as a list of dicts.
    #[getter]
    fn metrics<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        convert::plain(py, &self.with(py, |agent| Ok(agent.metrics().to_vec()))?)
    }

    /// How the run stands now, with the keys of `metrics`.
    #[getter]
    fn progress<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let now = self.with(py, |agent| {
            let row = agent.metrics().last().filter(|row| row.steps == agent.steps());
            Ok(row.cloned().unwrap_or_else(|| agent.progress()))
        })?;
        convert::plain(py, &now)
    }

    /// What to know about the run so far, such as why it may not be learning.
    #[getter]
    fn findings(&self, py: Python<'_>) -> Result<Vec<String>> {
        self.with(py, |agent| Ok(agent.findings().iter().map(Finding::to_string).collect()))
    }

    /// The options in force. Where swiftq chooses, they are final once learning has begun.
    #[getter]
    fn settings<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyDict>> {
        let entries = self.with(py, |agent| Ok(agent.settings().entries(agent.env())))?;
        Ok(PyDict::from_sequence(&convert::plain(py, &entries)?)?)
    }

    /// The bytes that its memory of transitions takes.
    #[getter]
    fn memory_bytes(&self, py: Python<'_>) -> Result<usize> {
        self.with(py, |agent| Ok(agent.memory_bytes()))
    }

    #[classmethod]
    #[pyo3(signature = (bytes, env, eval_env=None))]
    fn _from_bytes<'py>(
        class: &Bound<'py, PyType>,
        bytes: &[u8],
        env: Option<&Bound<'py, PyAny>>,
        eval_env: Option<&Bound<'py, PyAny>>,
    ) -> Result<Self> {
        let py = class.py();
        let load = |env| py.import("pickle")?.call_method1("loads", (env,));
        let (env, eval_env) = (env.map(load).transpose()?, eval_env.map(load).transpose()?);
        let checkpoint = Checkpoint::from_bytes(bytes.to_vec())?;
        Self::resume(py, checkpoint, env.as_ref(), eval_env.as_ref(), &Options::new())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyAny>, Bound<'py, PyTuple>)> {
        let bytes = PyBytes::new(py, &self.detached(py, |agent| agent.to_bytes())?);
        let pickled = |env: Option<&Py<PyAny>>, name: &str| {
            env.map(|env| py.import("swiftq._sources")?.call_method1("pickled", (env, name)))
                .transpose()
        };
        let env = pickled(self.env.as_ref().and_then(|env| env.given.as_ref()), "env")?;
        let arguments = (bytes, env, pickled(self.eval_env.as_ref(), "eval_env")?);
        Ok((py.get_type::<Self>().getattr("_from_bytes")?, arguments.into_pyobject(py)?))
    }

    fn __repr__(&self, py: Python<'_>) -> Result<String> {
        self.with(py, |agent| {
            let env = agent.env();
            let spaces = format!("{} to {}", env.observation_space, env.action_space);
            let name = env.name.as_ref().unwrap_or(&spaces);
            Ok(format!("<swiftq.Agent for {name}, after {} steps>", agent.steps()))
        })
    }
}
