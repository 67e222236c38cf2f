//! A process as an environment.

use std::sync::Arc;

use rand_distr::{Distribution, StandardNormal};

use super::dynamics::Dynamics;
use crate::env::snapshot;
use crate::random::draw;
use crate::{Env, EnvError, Observation, Rng, Space, Step};

/// A finite Markov decision process. It is an [`Env`] that observes its state's number, and
/// [`solve`](Self::solve) gives the values that an agent with the same `gamma` should learn.
/// Clones share their tables.
///
/// ```
/// use swiftq::env::{Mdp, MdpDefinition, Transition};
///
/// let mut bet = MdpDefinition::new(1, 2, 0.9);
/// bet.transitions = vec![
///     Transition::new(0, 0, 0, 1.0).ending(),
///     Transition::new(0, 1, 0, 2.2).with_probability(0.5),
///     Transition::new(0, 1, 0, 0.0).with_probability(0.5).ending(),
/// ];
/// let solution = Mdp::new(bet)?.solve()?;
/// assert_eq!(solution.policy, [1]);
/// assert!((solution.values[0] - 2.0).abs() < 1e-9);
/// # Ok::<(), swiftq::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mdp {
    pub(super) dynamics: Arc<Dynamics>,
    pub(super) state: usize,
}

impl Mdp {
    /// How many states it has.
    pub fn states(&self) -> usize {
        self.dynamics.states
    }

    /// How many actions it has.
    pub fn actions(&self) -> usize {
        self.dynamics.actions
    }

    /// The discount under which it is solved.
    pub fn gamma(&self) -> f64 {
        self.dynamics.gamma
    }

    /// What the agent sees in `state`, or `None` if there is no such state or no action in it.
    pub fn observation_at(&self, state: usize) -> Option<Observation> {
        (state < self.states() && self.dynamics.has_actions(state)).then(|| {
            let mut obs = Observation::default();
            Self { state, ..self.clone() }.observe(&mut obs);
            obs
        })
    }
}

impl Env for Mdp {
    fn observation_space(&self) -> Space {
        Space::discrete(self.states())
    }

    fn action_space(&self) -> Space {
        Space::discrete(self.actions())
    }

    fn reset(&mut self, rng: &mut Rng) -> Result<(), EnvError> {
        let Dynamics { start, start_totals, .. } = &*self.dynamics;
        let point: f64 = rand::RngExt::random(rng);
        let index = start_totals.partition_point(|&total| total <= point);
        self.state = start[index.min(start.len() - 1)].0;
        Ok(())
    }

    fn step(&mut self, action: usize, rng: &mut Rng) -> Result<Step, EnvError> {
        let successors = if action < self.actions() {
            self.dynamics.successors(self.state, action)
        } else {
            &[]
        };
        let Some(successor) = draw(successors.iter().map(|one| (one, one.probability)), rng) else {
            return Err(format!("action {action} is not legal in state {}", self.state).into());
        };
        let noise = if successor.reward_noise > 0.0 { StandardNormal.sample(rng) } else { 0.0 };
        self.state = successor.next_state as usize;
        Ok(Step::new(successor.reward + noise * successor.reward_noise, successor.terminated))
    }

    fn observe(&self, obs: &mut Observation) {
        obs.values.push(self.state as f32);
        if self.dynamics.masked {
            let is_legal = |action| self.dynamics.is_legal(self.state, action);
            obs.mask.extend((0..self.actions()).map(is_legal));
        }
    }

    fn time_limit(&self) -> Option<u64> {
        self.dynamics.time_limit
    }

    fn action_names(&self) -> Vec<String> {
        self.dynamics.action_names.clone()
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        snapshot::encode(&self.state)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<(), EnvError> {
        let Dynamics { states, successors, .. } = &*self.dynamics;
        self.state = snapshot::decode(saved, |&state: &usize| {
            let is_an_end =
                || successors.iter().any(|successor| successor.next_state as usize == state);
            state < *states && (self.dynamics.has_actions(state) || is_an_end())
        })?;
        Ok(())
    }
}
