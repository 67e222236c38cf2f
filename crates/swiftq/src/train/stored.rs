//! The loop's state as a checkpoint holds it. The names here are the file format, so a field that
//! is added needs `#[serde(default)]`. A new field in the loop does not compile until this file
//! says where it comes from.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::best_episode::BestEpisode;
use super::deadline::Deadline;
use super::hindsight::Hindsight;
use super::horizon::Horizon;
use super::idling::Idling;
use super::pieces::Remainder;
use super::rollout::Rollout;
use super::scout::Scout;
use super::{LoopState, Scales, Tally, Trainer, collect};
use crate::Rng;
use crate::actor::{Actor, History};
use crate::clock::Clock;
use crate::env::Observation;
use crate::file_io::raw;
use crate::input::{Recall, is_state};
use crate::memory::{Bookmarks, StoredMemory, StoredPosition, StoredPriorities};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredLoop<'a> {
    #[serde(with = "StoredClock")]
    clock: Clock,
    actors: Vec<StoredActor>,
    memory: StoredMemory<'a>,
    tally: Tally,
    masked: Option<bool>,
    priorities: Option<StoredPriorities<'a>>,
    sampler: Rng,
    unused: Vec<StoredPosition>,
    rollout: StoredRollout,
    #[serde(default)]
    rewarded: u64,
    #[serde(default)]
    scout: Cow<'a, Scout>,
    #[serde(default)]
    deadline: Deadline,
    #[serde(default)]
    idling: Idling,
    #[serde(default)]
    best_episode: BestEpisode,
    #[serde(default)]
    horizon: Horizon,
    #[serde(default)]
    hindsight: Hindsight,
    #[serde(default)]
    bookmarks: Cow<'a, Bookmarks>,
    #[serde(default)]
    under_way: Vec<Option<Remainder>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Clock")]
pub(crate) struct StoredClock {
    steps: u64,
    episodes: u64,
    updates: u64,
    settled_steps: u64,
    settled_episodes: u64,
    last_round: u64,
    updates_owed: u64,
    blend_owed: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredActor {
    history: Observation,
    age: Option<u64>,
    action: usize,
    explored: bool,
    repeats: u64,
    #[serde(default)]
    kept: u64,
    #[serde(default)]
    expedition: bool,
    rng: Rng,
    #[serde(default)]
    recall: Recall,
    #[serde(default, with = "raw")]
    state: Vec<f32>,
}

#[derive(Serialize, Deserialize)]
struct StoredRollout {
    frozen: Vec<(StoredPosition, f32)>,
    taken: usize,
}

impl From<Actor> for StoredActor {
    fn from(
        Actor { history, age, action, explored, repeats, kept, expedition, rng, recall, state }: Actor,
    ) -> Self {
        Self {
            history: history.0,
            age,
            action,
            explored,
            repeats,
            kept,
            expedition,
            rng,
            recall,
            state,
        }
    }
}

impl From<StoredActor> for Actor {
    fn from(stored: StoredActor) -> Self {
        let StoredActor {
            history,
            age,
            action,
            explored,
            repeats,
            kept,
            expedition,
            rng,
            recall,
            state,
        } = stored;
        Self {
            history: History(history),
            age,
            action,
            explored,
            repeats,
            kept,
            expedition,
            rng,
            recall,
            state,
        }
    }
}

impl Trainer {
    pub(crate) fn stored(&self) -> StoredLoop<'_> {
        let state = &self.state;
        let frozen = state.rollout.frozen.iter().map(|&(at, frozen)| (at.into(), frozen)).collect();
        StoredLoop {
            clock: state.clock.clone(),
            actors: state.actors.iter().cloned().map(Into::into).collect(),
            memory: StoredMemory::of(&state.memory),
            tally: state.tally.clone(),
            masked: state.masked,
            priorities: state.priorities.as_ref().map(StoredPriorities::of),
            sampler: state.sampler.clone(),
            unused: state.unused.iter().copied().map(Into::into).collect(),
            rollout: StoredRollout { frozen, taken: state.rollout.taken },
            rewarded: state.rewarded,
            scout: Cow::Borrowed(&state.scout),
            deadline: state.deadline.clone(),
            idling: state.idling.clone(),
            best_episode: state.best_episode.clone(),
            horizon: state.horizon.clone(),
            hindsight: state.hindsight.clone(),
            bookmarks: Cow::Borrowed(&state.bookmarks),
            under_way: state.under_way.clone(),
        }
    }

    /// Goes on from a stored state, or gives `None` if no run of this plan could have reached it.
    pub(crate) fn restore(&mut self, stored: StoredLoop<'_>, scales: Scales) -> Option<()> {
        let actions = self.plan.head.actions;
        let mask = if stored.masked == Some(true) { actions } else { 0 };
        let memory = stored.memory.load(self.plan.memory, actions, mask)?;
        let frozen = stored.rollout.frozen.into_iter().map(|(at, frozen)| (at.into(), frozen));
        let state = LoopState {
            clock: stored.clock,
            actors: stored.actors.into_iter().map(Into::into).collect(),
            tally: stored.tally,
            masked: stored.masked,
            priorities: match stored.priorities {
                Some(priorities) => Some(priorities.load(&memory)?),
                None => None,
            },
            memory,
            sampler: stored.sampler,
            unused: stored.unused.into_iter().map(Into::into).collect(),
            rollout: Rollout { frozen: frozen.collect(), taken: stored.rollout.taken },
            rewarded: stored.rewarded.min(1 << 60),
            scout: stored.scout.into_owned().load(actions)?,
            deadline: stored.deadline,
            idling: stored.idling,
            best_episode: stored.best_episode,
            horizon: stored.horizon,
            hindsight: stored.hindsight,
            bookmarks: stored.bookmarks.into_owned(),
            under_way: stored.under_way,
        };
        self.could_reach(&state, &scales).then(|| (self.state, self.q.scales) = (state, scales))
    }

    fn could_reach(&self, state: &LoopState, scales: &Scales) -> bool {
        let (plan, encoder) = (&self.plan, &self.plan.encoder);
        let (actions, masked) = (plan.head.actions, state.masked == Some(true));
        let actor_is_sound = |(lane, actor): (usize, &Actor)| {
            let obs = actor.history.stacked();
            let has_obs = encoder.check(obs, encoder.stack).is_ok()
                && collect::check_mask(obs.mask, actions, masked).is_ok();
            actor.action < actions
                && actor.recall.is_sound(plan.cell)
                && (actor.state.is_empty()
                    || plan.cell.is_some_and(|cell| is_state(&actor.state, cell)))
                && actor.age.is_none_or(|age| {
                    has_obs && age < 1 << 60 && (age == 0 || state.memory.awaits_step(lane))
                })
        };
        state.clock.is_sound(plan.lanes)
            && state.memory.frames().all(|frame| encoder.check(frame.view(), 1).is_ok())
            && state.actors.len() == plan.lanes
            && state.actors.iter().enumerate().all(actor_is_sound)
            && state.bookmarks.is_sound(
                &state.memory,
                plan.cell,
                state.actors.iter().map(|actor| actor.age),
            )
            && state.under_way.iter().flatten().all(Remainder::is_sound)
            && state.tally.lanes() == plan.lanes
            && scales.is_sound(&self.q.scales, plan, state.clock.steps)
            && (plan.hindsight.is_none() || state.memory.keeps_endings())
            && state.rollout.is_sound(plan.lanes)
            && state.priorities.is_some() == (self.state.priorities.is_some() || scales.stretched)
    }
}
