//! Finds the moves that change nothing, and would change nothing however often they were made.
//!
//! A greedy policy that picks such a *dead* move is stuck, so its [target](crate::target::dead_target)
//! is lowered. Where trying again can work, as on ice or along a blank corridor, it is an ordinary move.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::env::Obs;

/// Moves are taken for dead only while fewer than one in this many second tries changes anything.
const SELDOM: u64 = 16;
/// An environment with more exceptions than this has no dead moves.
const MOST_EXCEPTIONS: usize = 1 << 14;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Idling {
    /// Each lane's latest action, if it seemed dead.
    latest: Vec<Option<usize>>,
    /// How often such an action was taken again at once.
    retries: u64,
    /// The digests of the observations, and the actions, for which that changed something.
    exceptions: BTreeSet<(u64, usize)>,
    /// The least reward of any step, or 0 if that is less.
    pub(super) least_reward: f32,
}

/// A step, as [`Idling`] needs to know it.
pub(super) struct Attempt<'a> {
    pub(super) obs: Obs<'a>,
    pub(super) action: usize,
    pub(super) reward: f32,
    pub(super) changed_nothing: bool,
    pub(super) ended: bool,
}

impl Idling {
    /// Takes in a lane's step, and says whether its move seems dead.
    #[inline]
    pub(super) fn watch(&mut self, lane: usize, step: Attempt<'_>) -> bool {
        self.least_reward = self.least_reward.min(step.reward);
        self.latest.resize(self.latest.len().max(lane + 1), None);
        let key = || (step.obs.digest(), step.action);
        if self.latest[lane] == Some(step.action) {
            self.retries = self.retries.saturating_add(1);
            if !step.changed_nothing && self.exceptions.len() < MOST_EXCEPTIONS {
                self.exceptions.insert(key());
            }
        }
        let is_dead = step.changed_nothing && !self.exceptions.contains(&key());
        self.latest[lane] = (is_dead && !step.ended).then_some(step.action);
        is_dead
    }

    /// Whether the moves that seem dead can be taken for dead.
    #[inline]
    pub(super) fn is_sure(&self) -> bool {
        self.exceptions.len() < MOST_EXCEPTIONS.min((self.retries / SELDOM) as usize)
    }
}
