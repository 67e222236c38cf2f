//! `Policy`, `Player` and `load`.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArrayDyn, PyReadonlyArrayDyn, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyType};
use swiftq::{Error, Evaluation, Evaluator, Obs, Observation};

use crate::convert::{self, Codec};
use crate::error::{Result, refuse, warn};
use crate::gym::Environment;
use crate::signals::{Keeping, check_signals};

/// An observation of more numbers than this is worth letting go of the GIL for.
const LARGE: usize = 2048;

thread_local!(static SPARE: Cell<Observation> = Cell::default());

/// Observations that have been read, ready for a policy.
struct Given<'py> {
    /// `None` for one observation with no batch axis.
    batch: Option<usize>,
    owned: Observation,
    /// A batch that is used where it lies.
    values: Option<PyReadonlyArrayDyn<'py, f32>>,
    bytes: Option<PyReadonlyArrayDyn<'py, u8>>,
}

impl<'py> Given<'py> {
    #[inline]
    fn read(
        codec: &Codec,
        stack: usize,
        obs: &Bound<'py, PyAny>,
        mask: Option<&Bound<'py, PyAny>>,
    ) -> Result<Self> {
        let mut given = Self { batch: None, owned: SPARE.take(), values: None, bytes: None };
        given.owned.clear();
        given.read_observations(codec, stack, obs).map_err(|failure| match stack {
            1 => failure,
            _ => failure.reword(|what| {
                Error::Input(format!(
                    "{what} (it takes stacks of {stack} frames; `player()` keeps them for you)"
                ))
            }),
        })?;
        match (mask, given.batch) {
            (None, _) => {}
            (Some(mask), None) => codec.actions.read_mask(mask, &mut given.owned.mask)?,
            (Some(masks), Some(rows)) => {
                codec.actions.read_masks(masks, rows, &mut given.owned.mask)?
            }
        }
        Ok(given)
    }

    #[inline]
    fn read_observations(
        &mut self,
        codec: &Codec,
        stack: usize,
        obs: &Bound<'py, PyAny>,
    ) -> Result<()> {
        let (layout, stack_axes) = (&codec.layout, usize::from(stack > 1));
        if let Some(list) = layout.as_list(obs)? {
            let mut rows = 0;
            for obs in list {
                layout.append(&obs, &[stack][..stack_axes], &mut self.owned)?;
                rows += 1;
            }
            self.batch = Some(rows);
            return Ok(());
        }
        self.batch = layout.batch_size(obs, &[stack][..stack_axes])?;
        let Some(rows) = self.batch else {
            return layout.append(obs, &[stack][..stack_axes], &mut self.owned);
        };
        let leading = &[rows, stack][..=stack_axes];
        match layout.plain_array() {
            Some((shape, false)) => self.values = borrow(obs, &[leading, shape].concat()),
            Some((shape, true)) => self.bytes = borrow(obs, &[leading, shape].concat()),
            None => {}
        }
        if self.values.is_some() || self.bytes.is_some() {
            return Ok(());
        }
        layout.append(obs, leading, &mut self.owned)
    }

    /// Runs `work` on the observations, without the GIL if it may take a while.
    #[inline]
    fn run<T: Send>(&self, py: Python<'_>, work: impl FnOnce(Obs<'_>) -> T + Send) -> T {
        let owned = self.owned.view();
        let obs = Obs {
            values: self
                .values
                .as_ref()
                .and_then(|all| all.as_slice().ok())
                .unwrap_or(owned.values),
            bytes: self.bytes.as_ref().and_then(|all| all.as_slice().ok()).unwrap_or(owned.bytes),
            ..owned
        };
        let large =
            obs.values.len() + obs.bytes.len() > LARGE || self.batch.is_some_and(|rows| rows > 64);
        if large { py.detach(|| work(obs)) } else { work(obs) }
    }
}

impl Drop for Given<'_> {
    #[inline]
    fn drop(&mut self) {
        // A large batch's buffer is not worth keeping.
        if self.batch.is_none() {
            SPARE.set(std::mem::take(&mut self.owned));
        }
    }
}

fn borrow<'py, T: Element>(
    obs: &Bound<'py, PyAny>,
    shape: &[usize],
) -> Option<PyReadonlyArrayDyn<'py, T>> {
    // A subclass may be a masked array.
    let array = obs.cast_exact::<PyUntypedArray>().ok()?.cast::<PyArrayDyn<T>>().ok()?;
    let usable = array.shape() == shape && array.is_c_contiguous() && array.is_aligned();
    usable.then(|| array.try_readonly().ok()).flatten()
}

#[inline]
pub(crate) fn predict<'py>(
    policy: &swiftq::Policy,
    codec: &Codec,
    obs: &Bound<'py, PyAny>,
    mask: Option<&Bound<'py, PyAny>>,
) -> Result<Bound<'py, PyAny>> {
    let py = obs.py();
    let given = Given::read(codec, policy.frame_stack(), obs, mask)
        .map_err(|failure| failure.given_to("predict"))?;
    let Some(rows) = given.batch else {
        return codec.actions.one(py, given.run(py, |obs| policy.predict(obs))?);
    };
    let mut actions = vec![0; rows];
    given.run(py, |obs| policy.predict_batch(obs, &mut actions))?;
    codec.actions.many(py, &actions)
}

pub(crate) fn q_values<'py>(
    policy: &swiftq::Policy,
    codec: &Codec,
    obs: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyAny>> {
    let py = obs.py();
    let given = Given::read(codec, policy.frame_stack(), obs, None)
        .map_err(|failure| failure.given_to("q_values"))?;
    let mut values = vec![0.0; given.batch.unwrap_or(1) * policy.actions()];
    given.run(py, |obs| policy.q_values_batch(obs, &mut values))?;
    let values = PyArray1::from_vec(py, values);
    Ok(match given.batch {
        Some(rows) => values.reshape([rows, policy.actions()])?.into_any(),
        None => values.into_any(),
    })
}

/// One frame and its mask, for the method of this name.
pub(crate) fn frame(
    codec: &Codec,
    method: &str,
    obs: &Bound<'_, PyAny>,
    mask: Option<&Bound<'_, PyAny>>,
) -> Result<Observation> {
    let mut frame = Observation::default();
    let read = codec.layout.read(obs, &[], &mut frame);
    read.and_then(|()| mask.map_or(Ok(()), |mask| codec.actions.read_mask(mask, &mut frame.mask)))
        .map_err(|failure| failure.given_to(method))?;
    Ok(frame)
}

pub(crate) fn evaluator(
    episodes: Option<&Bound<'_, PyAny>>,
    seed: Option<&Bound<'_, PyAny>>,
    epsilon: Option<f64>,
    max_steps: Option<&Bound<'_, PyAny>>,
) -> Result<Evaluator> {
    let episodes = episodes.map_or(Ok(10), |episodes| convert::count(episodes, "episodes"))?;
    let mut evaluator = Evaluator::new(episodes as usize).interrupt(Arc::new(check_signals));
    if let Some(seed) = seed {
        evaluator = evaluator.seed(convert::count(seed, "seed")?);
    }
    if let Some(epsilon) = epsilon {
        evaluator = evaluator.epsilon(epsilon);
    }
    if let Some(steps) = max_steps {
        evaluator = evaluator.step_cap(convert::count(steps, "max_steps")?);
    }
    Ok(evaluator)
}

/// A `swiftq.Evaluation`, with a warning if it cut episodes short unasked.
pub(crate) fn evaluation<'py>(
    py: Python<'py>,
    scores: &Evaluation,
    asked_for_cap: bool,
) -> Result<Bound<'py, PyAny>> {
    let Evaluation { capped, step_cap, .. } = *scores;
    if capped > 0 && !asked_for_cap {
        let note = format!(
            "{capped} of the episodes had not ended after {step_cap} steps, and are scored up to \
             there. `max_steps` sets that cap."
        );
        warn(py, &note)?;
    }
    let fields = convert::plain(py, scores)?.cast_into::<PyDict>()?;
    Ok(py.import("swiftq._records")?.getattr("Evaluation")?.call((), Some(&fields))?)
}

/// A frozen greedy policy: everything between a raw observation and an action.
#[pyclass(frozen, name = "Policy", module = "swiftq")]
pub(crate) struct PyPolicy {
    pub(crate) policy: swiftq::Policy,
    pub(crate) codec: Arc<Codec>,
}

impl PyPolicy {
    fn new(py: Python<'_>, policy: swiftq::Policy) -> Result<Self> {
        Ok(Self { codec: Arc::new(Codec::new(py, policy.env())?), policy })
    }
}

/// Reads a policy file, or the final policy of a run folder.
#[pyfunction]
pub(crate) fn load(py: Python<'_>, path: PathBuf) -> Result<PyPolicy> {
    PyPolicy::new(py, py.detach(|| swiftq::Policy::load(path))?)
}

#[pymethods]
impl PyPolicy {
    /// The best legal action, in the environment's own action space, or an array for a batch.
    #[pyo3(signature = (obs, mask=None))]
    fn predict<'py>(
        &self,
        obs: &Bound<'py, PyAny>,
        mask: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        predict(&self.policy, &self.codec, obs, mask)
    }

    /// The value of each action, legal or not, in the environment's own reward units.
    fn q_values<'py>(&self, obs: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        q_values(&self.policy, &self.codec, obs)
    }

    /// Whether it remembers, and so must be used through `player()`.
    #[getter]
    fn recurrent(&self) -> bool {
        self.policy.is_recurrent()
    }

    /// Scores it on `env`, or on the environment that it names.
    #[pyo3(signature = (episodes=None, *, env=None, seed=None, epsilon=None, max_steps=None))]
    pub(crate) fn evaluate<'py>(
        &self,
        py: Python<'py>,
        episodes: Option<&Bound<'py, PyAny>>,
        env: Option<&Bound<'py, PyAny>>,
        seed: Option<&Bound<'py, PyAny>>,
        epsilon: Option<f64>,
        max_steps: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        let evaluator = evaluator(episodes, seed, epsilon, max_steps)?;
        let env = match env {
            Some(env) => Some(Environment::new(env, Some(self.policy.env()))?),
            None => Environment::from_spec(py, self.policy.env())?,
        };
        let Some(Environment { source, .. }) = env else {
            refuse!("this policy learned on an environment that has no name; pass it as `env`");
        };
        let _signals = Keeping::start(py)?;
        evaluation(py, &py.detach(|| evaluator.run(&self.policy, source))?, max_steps.is_some())
    }

    /// A player that takes one frame at a time.
    pub(crate) fn player(&self) -> PyPlayer {
        PyPlayer { player: Mutex::new(self.policy.player()), codec: self.codec.clone() }
    }

    /// Writes it to a file. A kill at any moment leaves the old file or the new one, whole.
    pub(crate) fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| self.policy.save(path))?)
    }

    /// Writes it as an ONNX model, from raw observations to Q-values and the action.
    pub(crate) fn export_onnx(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| self.policy.export_onnx(path))?)
    }

    /// How many frames make one of its observations.
    #[getter]
    fn frame_stack(&self) -> usize {
        self.policy.frame_stack()
    }

    /// Whether it learned with action masks, and so must be given one.
    #[getter]
    fn needs_mask(&self) -> bool {
        self.policy.needs_mask()
    }

    /// The conditions under which it learned.
    #[getter]
    fn protocol<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        convert::plain(py, self.policy.protocol())
    }

    #[classmethod]
    fn _from_bytes(class: &Bound<'_, PyType>, bytes: &[u8]) -> Result<Self> {
        Self::new(class.py(), swiftq::Policy::from_bytes(bytes)?)
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> Result<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        let bytes = PyBytes::new(py, &self.policy.to_bytes());
        Ok((py.get_type::<Self>().getattr("_from_bytes")?, (bytes,)))
    }

    fn __repr__(&self) -> String {
        let (env, steps) = (self.policy.env(), self.policy.protocol().steps);
        format!(
            "<swiftq.Policy from {} to {}, after {steps} steps>",
            env.observation_space, env.action_space
        )
    }
}

/// A policy with what it keeps of one episode: recent frames, and any recurrent state.
#[pyclass(frozen, name = "Player", module = "swiftq")]
pub(crate) struct PyPlayer {
    player: Mutex<swiftq::Player>,
    codec: Arc<Codec>,
}

impl PyPlayer {
    fn with<T>(&self, work: impl FnOnce(&mut swiftq::Player) -> T) -> T {
        work(&mut self.player.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[pymethods]
impl PyPlayer {
    /// Takes in the next frame, and gives the best legal action.
    #[pyo3(signature = (obs, mask=None))]
    fn predict<'py>(
        &self,
        obs: &Bound<'py, PyAny>,
        mask: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        let frame = frame(&self.codec, "predict", obs, mask)?;
        self.codec.actions.one(obs.py(), self.with(|player| player.predict(&frame))?)
    }

    /// The value of each action after the latest frame.
    fn q_values<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyArray1<f32>>> {
        Ok(PyArray1::from_vec(py, self.with(|player| player.q_values())?))
    }

    /// Tells it that `action` was taken in place of the one that it gave.
    fn took(&self, action: &Bound<'_, PyAny>) -> Result<()> {
        let action = self.codec.actions.index(action)?;
        Ok(self.with(|player| player.took(action))?)
    }

    /// Forgets the episode. Call it before each new one.
    fn reset(&self) {
        self.with(swiftq::Player::reset);
    }
}
