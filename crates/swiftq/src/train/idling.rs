//! Finds the moves that change nothing, and would change nothing however often they were made.
//!
//! A greedy policy that picks such a *dead* move is stuck, so its [target](crate::target::dead_target)
//! is lowered. An action whose second try has ever turned out otherwise, as on ice, along a blank
//! corridor or while waiting for an offer, is never taken for dead.

use serde::{Deserialize, Serialize};

/// The second tries of an action that must all have been alike.
const ENOUGH: u32 = 32;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Idling {
    /// Each lane's latest action and its reward, if it changed nothing.
    latest: Vec<Option<(usize, f32)>>,
    /// For each action, how often it has then been taken again, or `None` once that has differed.
    retries: Vec<Option<u32>>,
    /// The least reward of any step, or 0 if that is less.
    pub(super) least_reward: f32,
}

/// A step, as [`Idling`] needs to know it.
pub(super) struct Attempt {
    pub(super) action: usize,
    pub(super) reward: f32,
    pub(super) changed_nothing: bool,
    pub(super) is_first: bool,
}

impl Idling {
    /// Takes in a lane's step, and says whether its move may be dead.
    #[inline]
    pub(super) fn watch(&mut self, lane: usize, step: Attempt) -> bool {
        self.least_reward = self.least_reward.min(step.reward);
        self.latest.resize(self.latest.len().max(lane + 1), None);
        self.retries.resize(self.retries.len().max(step.action + 1), Some(0));
        let now = step.changed_nothing.then_some((step.action, step.reward));
        let (before, retries) =
            (std::mem::replace(&mut self.latest[lane], now), &mut self.retries[step.action]);
        if !step.is_first && before.is_some_and(|(action, _)| action == step.action) {
            *retries = retries.filter(|_| now == before).map(|count| count.saturating_add(1));
        }
        step.changed_nothing && retries.is_some()
    }

    /// Whether this action is dead wherever it changes nothing.
    #[inline]
    pub(super) fn is_sure(&self, action: usize) -> bool {
        self.retries.get(action).is_some_and(|&retries| retries >= Some(ENOUGH))
    }
}

#[test]
fn an_action_is_dead_only_while_every_second_try_is_alike() {
    let is_sure = |outcome: fn(u32) -> (bool, f32)| {
        let mut idling = Idling::default();
        for step in 0..500 {
            let (changed_nothing, reward) = outcome(step);
            idling.watch(0, Attempt { action: 1, reward, changed_nothing, is_first: step == 0 });
        }
        assert!(!idling.is_sure(0));
        idling.is_sure(1)
    };
    assert!(is_sure(|step| (step > 100, -1.0)));
    assert!(!is_sure(|step| (step != 400, 0.0)) && !is_sure(|step| (true, step as f32)));
}
