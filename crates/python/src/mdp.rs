//! `MDP`: a finite decision process that is both an environment and exactly solvable.

use numpy::PyArray1;
use numpy::prelude::*;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple, PyType};
use swiftq::Error;
use swiftq::env::{MdpDefinition, Solution, Transition};

use crate::convert::{count, describe, flag, scalar};
use crate::error::{Result, refuse};

/// A finite Markov decision process. An `Agent` can learn in it, and `solve` gives the exact answer.
///
/// Each transition is a `Transition`, or a tuple of its first four or more fields. An action with
/// none in a state is illegal there. `start` is a state, or a dict of states and their chances.
#[pyclass(frozen, name = "MDP", module = "swiftq")]
pub(crate) struct PyMdp {
    pub(crate) mdp: swiftq::env::Mdp,
    /// Kept for pickling.
    definition: MdpDefinition,
}

fn index(value: &Bound<'_, PyAny>, name: &str) -> Result<usize> {
    value.extract().or_else(|_| Ok(count(value, name)? as usize))
}

fn transition(given: &Bound<'_, PyAny>) -> Result<Transition> {
    let fields: Vec<Bound<'_, PyAny>> = given.extract().unwrap_or_default();
    let ([state, action, next_state, reward, rest @ ..], ..=7) = (&fields[..], fields.len()) else {
        refuse!(
            "{} is not `(state, action, next_state, reward)`, optionally followed by `probability, \
             terminated, reward_noise`",
            describe(given)
        );
    };
    let number =
        |at: usize, name, default| rest.get(at).map_or(Ok(default), |value| scalar(value, name));
    Ok(Transition {
        state: index(state, "state")?,
        action: index(action, "action")?,
        next_state: index(next_state, "next_state")?,
        reward: scalar(reward, "reward")?,
        probability: number(0, "probability", 1.0)?,
        terminated: rest.get(1).map_or(Ok(false), |value| flag(value, "terminated"))?,
        reward_noise: number(2, "reward_noise", 0.0)?,
    })
}

fn starts(given: &Bound<'_, PyAny>) -> Result<Vec<(usize, f64)>> {
    let Ok(chances) = given.cast::<PyDict>() else {
        return Ok(vec![(index(given, "start")?, 1.0)]);
    };
    let entry = |(state, chance): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
        Ok((
            index(&state, "start")?,
            scalar(&chance, "start").map_err(|failure| failure.given_to("MDP"))?,
        ))
    };
    chances.iter().map(entry).collect()
}

impl PyMdp {
    fn solution<'py>(&self, py: Python<'py>, solution: Solution) -> Result<Bound<'py, PyAny>> {
        let (states, actions) = (self.mdp.states(), self.mdp.actions());
        let q = (0..states * actions)
            .map(|pair| solution.q(pair / actions, pair % actions).unwrap_or(f64::NAN));
        let q = PyArray1::from_iter(py, q).reshape([states, actions])?;
        let policy = PyArray1::from_iter(py, solution.policy.iter().map(|&action| action as i64));
        let fields = (PyArray1::from_slice(py, &solution.values), q, policy, solution.start_value);
        Ok(py.import("swiftq._records")?.getattr("Solution")?.call1(fields)?)
    }
}

#[pymethods]
impl PyMdp {
    #[new]
    #[pyo3(signature = (states, actions, transitions, gamma, start=None, time_limit=None, action_names=Vec::new()))]
    fn new<'py>(
        states: &Bound<'py, PyAny>,
        actions: &Bound<'py, PyAny>,
        transitions: &Bound<'py, PyAny>,
        gamma: f64,
        start: Option<&Bound<'py, PyAny>>,
        time_limit: Option<&Bound<'py, PyAny>>,
        action_names: Vec<String>,
    ) -> Result<Self> {
        let py = states.py();
        let mut definition =
            MdpDefinition::new(index(states, "states")?, index(actions, "actions")?, gamma);
        for (at, given) in transitions.try_iter()?.enumerate() {
            let locate = |what| Error::Input(format!("transition {at}: {what}"));
            definition
                .transitions
                .push(transition(&given?).map_err(|failure| failure.reword(locate))?);
            py.check_signals()?;
        }
        if let Some(start) = start {
            definition.start = starts(start)?;
        }
        definition.time_limit = time_limit.map(|limit| count(limit, "time_limit")).transpose()?;
        definition.action_names = action_names;
        let kept = definition.clone();
        let mdp = py.detach(|| swiftq::env::Mdp::new(definition))?;
        Ok(Self { mdp, definition: kept })
    }

    /// The best values, and a policy that earns them, by value iteration.
    fn solve<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        self.solution(py, py.detach(|| self.mdp.solve())?)
    }

    /// The exact values of a policy, given as an action for each state.
    fn evaluate<'py>(&self, policy: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let (py, actions) =
            (policy.py(), policy.try_iter()?.map(|action| index(&action?, "policy")));
        let actions: Vec<_> = actions.collect::<Result<_>>()?;
        self.solution(py, py.detach(|| self.mdp.evaluate(&actions))?)
    }

    /// How many states it has.
    #[getter]
    fn states(&self) -> usize {
        self.mdp.states()
    }

    /// How many actions it has.
    #[getter]
    fn actions(&self) -> usize {
        self.mdp.actions()
    }

    /// The discount under which it is solved, and an agent's default on it.
    #[getter]
    fn gamma(&self) -> f64 {
        self.mdp.gamma()
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> Result<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        let MdpDefinition { states, actions, transitions, start, gamma, time_limit, action_names } =
            &self.definition;
        let fields = |t: &Transition| {
            (t.state, t.action, t.next_state, t.reward, t.probability, t.terminated, t.reward_noise)
        };
        let transitions: Vec<_> = transitions.iter().map(fields).collect();
        let arguments = (
            states,
            actions,
            transitions,
            gamma,
            start.into_py_dict(py)?,
            time_limit,
            action_names,
        );
        Ok((py.get_type::<Self>(), arguments.into_pyobject(py)?))
    }

    fn __repr__(&self) -> String {
        format!("<swiftq.MDP of {} states and {} actions>", self.mdp.states(), self.mdp.actions())
    }
}
