//! A single environment written in Rust, and the lanes made from it.

use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    EnvSource, EnvSpec, Frame, IntoEnvSource, LaneStep, Lanes, Observation, Purpose, Request,
    Space, Step,
};
use crate::error::refuse;
use crate::random::Stream;
use crate::{EnvError, Error, Result, Rng};

/// An environment. Draw all randomness from the `rng` given, and a seed repeats the whole run.
pub trait Env: Send + 'static {
    /// What [`observe`](Self::observe) writes.
    fn observation_space(&self) -> Space;

    /// What [`step`](Self::step) takes.
    fn action_space(&self) -> Space;

    /// Starts an episode.
    fn reset(&mut self, rng: &mut Rng) -> Result<(), EnvError>;

    /// Takes an action, counted from 0. [`Space::member`] gives its parts in a multiple space.
    fn step(&mut self, action: usize, rng: &mut Rng) -> Result<Step, EnvError>;

    /// Adds the current observation, and the legal actions if some are not, to an empty `obs`.
    fn observe(&self, obs: &mut Observation);

    /// The steps after which swiftq should truncate an episode.
    fn time_limit(&self) -> Option<u64> {
        None
    }

    /// A name for each action, for pictures.
    fn action_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// The reward of a step that `achieved` one goal while another was `desired`. If its
    /// observations are a Dict with the keys `achieved_goal` and `desired_goal`, this lets an agent
    /// learn from the goals that it reached by chance.
    fn goal_reward(&self, _achieved: &[f32], _desired: &[f32]) -> Option<f64> {
        None
    }

    /// Its whole state, which lets a checkpoint resume in the middle of an episode.
    fn snapshot(&self) -> Option<Vec<u8>> {
        None
    }

    /// Returns to a [`snapshot`](Self::snapshot).
    fn restore(&mut self, _snapshot: &[u8]) -> Result<(), EnvError> {
        Err("it has `snapshot` but no `restore`".into())
    }

    /// A picture of the current state.
    fn render(&self) -> Option<Frame> {
        None
    }
}

/// A source that calls `make` for each lane, for an environment that cannot be cloned.
pub fn from_fn<E: Env>(make: impl Fn() -> E + Send + Sync + 'static) -> Arc<dyn EnvSource> {
    Arc::new(Factory::new(make))
}

impl<E: Env + Clone> IntoEnvSource for E {
    fn into_source(self) -> Result<Arc<dyn EnvSource>> {
        let original = Mutex::new(self);
        Ok(from_fn(move || original.lock().unwrap_or_else(PoisonError::into_inner).clone()))
    }
}

pub(super) struct Factory<E> {
    pub(super) spec: EnvSpec,
    make: Box<dyn Fn() -> E + Send + Sync>,
}

impl<E: Env> Factory<E> {
    pub(super) fn new(make: impl Fn() -> E + Send + Sync + 'static) -> Self {
        let env = make();
        let spec = EnvSpec {
            action_names: env.action_names(),
            time_limit: env.time_limit(),
            ..EnvSpec::new(env.observation_space(), env.action_space())
        };
        Self { spec, make: Box::new(make) }
    }
}

impl<E: Env> EnvSource for Factory<E> {
    fn spec(&self) -> &EnvSpec {
        &self.spec
    }

    fn open(&self, request: Request) -> Result<Option<Box<dyn Lanes>>> {
        let lane = |index| Lane { env: (self.make)(), rng: Stream::Lane(index).rng(0), age: 0 };
        let time_limit = request.time_limit.or(self.spec.time_limit).unwrap_or(u64::MAX);
        let (lanes, restart_late) =
            ((0..request.lanes).map(lane).collect(), request.purpose == Purpose::Watch);
        Ok(Some(Box::new(EnvCopies { lanes, time_limit, restart_late })))
    }
}

#[derive(Serialize, Deserialize)]
struct Lane<E> {
    env: E,
    rng: Rng,
    age: u64,
}

impl<E: Env> Lane<E> {
    fn start(&mut self, out: &mut LaneStep) -> Result<()> {
        self.env.reset(&mut self.rng).map_err(Error::Env)?;
        self.age = 0;
        out.first_obs.clear();
        self.env.observe(&mut out.first_obs);
        Ok(())
    }
}

struct EnvCopies<E> {
    lanes: Vec<Lane<E>>,
    time_limit: u64,
    /// Leaves an episode's last state in place for a step, so that it can be drawn.
    restart_late: bool,
}

impl<E: Env> Lanes for EnvCopies<E> {
    fn count(&self) -> usize {
        self.lanes.len()
    }

    fn reset(&mut self, seed: u64, out: &mut [LaneStep]) -> Result<()> {
        for (index, (lane, out)) in self.lanes.iter_mut().zip(out).enumerate() {
            lane.rng = Stream::Lane(index).rng(seed);
            (out.step, out.started) = (None, true);
            lane.start(out)?;
        }
        Ok(())
    }

    fn step(&mut self, actions: &[usize], out: &mut [LaneStep]) -> Result<()> {
        for ((lane, &action), out) in self.lanes.iter_mut().zip(actions).zip(out) {
            if self.restart_late && out.step.is_some_and(|step| step.ended()) {
                (out.step, out.started) = (None, true);
                lane.start(out)?;
                continue;
            }
            let mut step = lane.env.step(action, &mut lane.rng).map_err(Error::Env)?;
            lane.age += 1;
            step.truncated |= lane.age >= self.time_limit;
            out.next_obs.clear();
            lane.env.observe(&mut out.next_obs);
            (out.step, out.started) = (Some(step), step.ended() && !self.restart_late);
            if out.started {
                lane.start(out)?;
            }
        }
        Ok(())
    }

    fn goal_rewards(
        &mut self,
        achieved: &[f32],
        desired: &[f32],
        rewards: &mut [f64],
    ) -> Result<bool> {
        let (env, width) = (&self.lanes[0].env, achieved.len() / rewards.len());
        let pairs = achieved.chunks_exact(width).zip(desired.chunks_exact(width));
        Ok(pairs.zip(rewards).all(|((achieved, desired), out)| {
            env.goal_reward(achieved, desired).map(|reward| *out = reward).is_some()
        }))
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        let saved = |lane: &Lane<E>| {
            Some(Lane {
                env: ByteBuf::from(lane.env.snapshot()?),
                rng: lane.rng.clone(),
                age: lane.age,
            })
        };
        let lanes: Vec<_> = self.lanes.iter().map(saved).collect::<Option<_>>()?;
        let mut bytes = Vec::new();
        ciborium::into_writer(&lanes, &mut bytes).ok()?;
        Some(bytes)
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<bool> {
        let saved: Vec<Lane<ByteBuf>> = ciborium::from_reader(snapshot).unwrap_or_default();
        if saved.len() != self.lanes.len() {
            refuse!("the checkpoint's environment state is not that of {} lanes", self.lanes.len());
        }
        for (lane, saved) in self.lanes.iter_mut().zip(saved) {
            lane.env.restore(&saved.env).map_err(Error::Env)?;
            (lane.rng, lane.age) = (saved.rng, saved.age.min(self.time_limit - 1));
        }
        Ok(true)
    }

    fn render(&mut self) -> Result<Option<Frame>> {
        Ok(self.lanes.first().and_then(|lane| lane.env.render()))
    }
}
