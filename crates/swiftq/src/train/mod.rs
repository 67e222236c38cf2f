//! The one loop, in the order of Algorithm 1 (Mnih et al. 2015).
//!
//! It starts with an empty memory, random weights `w` and target weights `w' = w`, and repeats:
//!
//! 1. **Act** epsilon-greedily.
//! 2. **Store** the transition.
//! 3. **Learn**: sample a minibatch, work out its targets, and take a gradient step on the loss.
//! 4. **Sync**: move `w'` towards `w`.
//!
//! The [clock](crate::clock) says when the last two are due, which is all that separates updating
//! by episode from updating by step. The loop can pause before any update, and does no I/O.

mod average;
mod best_episode;
mod census;
mod collect;
mod deadline;
mod estimate;
mod hidden_state;
mod hindsight;
mod horizon;
mod idling;
mod independence;
mod pieces;
mod rescale;
mod rewards;
mod rollout;
mod sample;
mod scout;
mod sequences;
mod sparsity;
pub(crate) mod stored;
mod tally;
mod update;

use std::collections::VecDeque;

pub(crate) use collect::check;
pub(crate) use estimate::{Estimator, Scales};
pub(crate) use tally::Tally;

use crate::actor::Actor;
use crate::clock::{Clock, Due};
use crate::env::{LaneStep, Lanes, Observation};
use crate::input::Pasts;
use crate::memory::{Bookmarks, Guard, Memory, Minibatch, Position, Priorities};
use crate::options::plan::{Plan, Sampling};
use crate::random::Stream;
use crate::{Result, Rng};

pub(crate) struct Trainer {
    pub(crate) plan: Plan,
    pub(crate) q: Estimator,
    pub(crate) state: LoopState,
    pub(crate) guard: Guard,
    actions: Vec<usize>,
    /// The lanes that need values in order to act, whether they are greedy, and what they see and recall.
    asking: Vec<(usize, bool)>,
    seen: Observation,
    pasts: Pasts,
    positions: Vec<Position>,
    /// For each position in a sequence, a number in proportion to that sequence's chance.
    chances: Vec<f32>,
    batch: Minibatch,
    picked: sequences::Picked,
}

/// All that changes during a run, but for the Q-function.
pub(crate) struct LoopState {
    pub(crate) clock: Clock,
    pub(crate) actors: Vec<Actor>,
    pub(crate) memory: Memory,
    pub(crate) tally: Tally,
    /// Whether the environment has masks, known from its first observation.
    pub(crate) masked: Option<bool>,
    priorities: Option<Priorities>,
    /// For a recurrent agent: where sequences can start, and those being replayed in pieces.
    bookmarks: Bookmarks,
    under_way: Vec<Option<pieces::Remainder>>,
    sampler: Rng,
    /// Transitions that an online or rollout agent has yet to learn from.
    unused: VecDeque<Position>,
    rollout: rollout::Rollout,
    /// The steps that have had a reward.
    rewarded: u64,
    scout: scout::Scout,
    deadline: deadline::Deadline,
    idling: idling::Idling,
    best_episode: best_episode::BestEpisode,
    pub(crate) horizon: horizon::Horizon,
    pub(crate) hindsight: hindsight::Hindsight,
}

impl Trainer {
    pub(crate) fn new(plan: Plan) -> Result<Self> {
        let prioritized =
            matches!(plan.experience, Sampling::Replay { priority_alpha: Some(_), .. });
        let state = LoopState {
            clock: Clock::default(),
            actors: (0..plan.lanes)
                .map(|lane| Actor::new(Stream::Actor(lane).rng(plan.seed)))
                .collect(),
            memory: Memory::new(plan.memory),
            tally: Tally::new(plan.lanes),
            masked: None,
            priorities: prioritized.then(Priorities::default),
            bookmarks: Bookmarks::default(),
            under_way: Vec::new(),
            sampler: Stream::Sampler.rng(plan.seed),
            unused: VecDeque::new(),
            rollout: rollout::Rollout::default(),
            rewarded: 0,
            scout: scout::Scout::default(),
            deadline: deadline::Deadline::default(),
            idling: idling::Idling::default(),
            best_episode: best_episode::BestEpisode::default(),
            horizon: horizon::Horizon::default(),
            hindsight: hindsight::Hindsight::default(),
        };
        let (actions, asking, seen, pasts, positions, chances, batch, picked) = Default::default();
        let (q, guard) =
            (Estimator::new(&plan)?, Guard::new(plan.parameters(), prioritized, plan.cell));
        Ok(Self {
            q,
            plan,
            state,
            guard,
            actions,
            asking,
            seen,
            pasts,
            positions,
            chances,
            batch,
            picked,
        })
    }

    /// The transitions stored so far, over all lanes.
    #[inline]
    pub(crate) fn steps(&self) -> u64 {
        self.state.clock.steps
    }

    /// The share of actions that explore. It stays high while there are few rewards to learn from.
    #[inline]
    pub(crate) fn epsilon(&self) -> f64 {
        let (patience, planned) =
            (self.plan.exploration_patience, self.state.clock.epsilon(&self.plan.schedule));
        planned.max(patience as f64 / patience.saturating_add(self.state.rewarded).max(1) as f64)
    }

    /// Refuses to go on to `steps` in all, if their replay could not fit in memory.
    pub(crate) fn check_memory(&mut self, steps: u64) -> Result<()> {
        self.guard.check_size(&self.state.memory, steps)
    }

    /// Plays and learns until the clock reads `until` and owes nothing, and then returns true.
    /// Returns false sooner if `pause` asks; the next call then goes on as if it had not.
    pub(crate) fn run(
        &mut self,
        env: &mut dyn Lanes,
        results: &mut [LaneStep],
        until: u64,
        mut pause: impl FnMut() -> bool,
    ) -> Result<bool> {
        // The last call may have paused in the middle of a round of updates.
        let mut caught_up = self.learn_and_sync(Some(env), self.steps(), &mut pause)?;
        while caught_up && self.steps() < until {
            self.act()?;
            self.step_lanes(env, results)?;
            self.store(results)?;
            caught_up = self.learn_and_sync(Some(env), self.steps(), &mut pause)?;
        }
        Ok(caught_up)
    }

    /// Does all the work that is due by this `step` and returns true, unless `pause` asks first.
    #[inline]
    pub(crate) fn learn_and_sync(
        &mut self,
        mut env: Option<&mut (dyn Lanes + '_)>,
        step: u64,
        mut pause: impl FnMut() -> bool,
    ) -> Result<bool> {
        while !pause() {
            match self.state.clock.next_due(&self.plan.schedule, step) {
                Some(Due::Update) => self.update(env.as_deref_mut())?,
                Some(Due::Sync) => self.q.function.blend_target(self.plan.tau)?,
                None => return Ok(true),
            }
        }
        Ok(false)
    }

    /// Has each lane take its action, and fills `results` with what came of it.
    #[inline]
    fn step_lanes(&mut self, env: &mut dyn Lanes, results: &mut [LaneStep]) -> Result<()> {
        let in_background = env.send(&self.actions)?;
        if in_background && self.can_learn_ahead() {
            self.learn_and_sync(Some(env), self.steps() + self.plan.lanes as u64, || false)?;
        }
        env.step(&self.actions, results).map_err(|error| error.at("step", self.steps() + 1))
    }

    /// While an emulator steps in the background, replay can supply that step's updates. Long
    /// rounds wait, because the loop cannot pause until the step is in.
    fn can_learn_ahead(&self) -> bool {
        matches!(self.plan.experience, Sampling::Replay { .. })
            && self.plan.schedule.updates.is_some_and(|updates| updates <= 4)
            && !self.state.memory.is_empty()
    }
}
