//! Drives an agent one step at a time, for lessons that look at single transitions.

use rand::SeedableRng;

use crate::{Agent, Env, Error, Observation, Result, Rng, Step};

pub(super) struct Walk<E> {
    env: E,
    rng: Rng,
    /// The steps so far in the open episode.
    age: u64,
}

/// What an agent has just learned from.
pub(super) struct Move {
    pub(super) obs: Observation,
    pub(super) action: usize,
    pub(super) step: Step,
    pub(super) next_obs: Observation,
}

impl<E: Env> Walk<E> {
    pub(super) fn new(env: E, seed: u64) -> Self {
        Self { env, rng: Rng::seed_from_u64(seed), age: 0 }
    }

    pub(super) fn step(&mut self, agent: &mut Agent) -> Result<Move> {
        if self.age == 0 {
            self.env.reset(&mut self.rng).map_err(Error::Env)?;
        }
        let obs = self.look();
        let action = agent.act(&obs)?;
        let mut step = self.env.step(action, &mut self.rng).map_err(Error::Env)?;
        step.truncated |= self.env.time_limit() == Some(self.age + 1);
        self.age = if step.ended() { 0 } else { self.age + 1 };
        let next_obs = self.look();
        agent.observe(step, &next_obs)?;
        Ok(Move { obs, action, step, next_obs })
    }

    fn look(&self) -> Observation {
        let mut obs = Observation::default();
        self.env.observe(&mut obs);
        obs
    }
}
