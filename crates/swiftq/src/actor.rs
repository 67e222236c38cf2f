//! Each lane's recent frames, and epsilon-greedy choice among its legal actions.

use rand::RngExt;

use crate::Rng;
use crate::env::{Obs, Observation};
use crate::input::Recall;
use crate::target::{best_action, is_legal};

/// The latest frames of an episode, oldest first, with the newest one's mask.
#[derive(Clone, Debug, Default)]
pub(crate) struct History(pub(crate) Observation);

impl History {
    /// Begins an episode, with `stack` copies of its first frame.
    #[inline]
    pub(crate) fn start(&mut self, obs: Obs<'_>, stack: usize) {
        self.0.clear();
        self.0.append(obs);
        (1..stack).for_each(|_| self.0.append(Obs { mask: &[], ..obs }));
    }

    #[inline]
    pub(crate) fn push(&mut self, obs: Obs<'_>) {
        self.0.values.drain(..obs.values.len());
        self.0.bytes.drain(..obs.bytes.len());
        self.0.mask.clear();
        self.0.append(obs);
    }

    #[inline]
    pub(crate) fn stacked(&self) -> Obs<'_> {
        self.0.view()
    }

    /// Whether it would be the same after pushing `obs`.
    #[inline]
    pub(crate) fn would_stay(&self, obs: Obs<'_>) -> bool {
        fn repeats<T: PartialEq>(all: &[T], frame: &[T]) -> bool {
            all.chunks(frame.len().max(1)).all(|earlier| earlier == frame)
        }
        repeats(&self.0.values, obs.values)
            && repeats(&self.0.bytes, obs.bytes)
            && self.0.mask == obs.mask
    }

    /// The newest frame, given the values and bytes in one.
    #[inline]
    pub(crate) fn newest(&self, sizes: (usize, usize)) -> Obs<'_> {
        self.stacked().newest(sizes)
    }
}

/// One lane's player.
#[derive(Clone, Debug)]
pub(crate) struct Actor {
    pub(crate) history: History,
    /// The steps taken in the open episode, or `None` between episodes.
    pub(crate) age: Option<u64>,
    /// The latest action.
    pub(crate) action: usize,
    /// Whether that action was a random one.
    pub(crate) explored: bool,
    /// The further steps for which a random action is kept.
    pub(crate) repeats: u64,
    /// The steps for which the latest random action has been kept so far, beyond the first.
    pub(crate) kept: u64,
    /// Whether it has explored since the episode began, and is to go on.
    pub(crate) expedition: bool,
    pub(crate) rng: Rng,
    /// For a recurrent network: what it knew as it met the newest frame, and its state after that.
    pub(crate) recall: Recall,
    pub(crate) state: Vec<f32>,
}

impl Actor {
    pub(crate) fn new(rng: Rng) -> Self {
        Self {
            history: History::default(),
            age: None,
            action: 0,
            explored: false,
            repeats: 0,
            kept: 0,
            expedition: false,
            rng,
            recall: Recall::default(),
            state: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn start(&mut self, obs: Obs<'_>, stack: usize) {
        self.history.start(obs, stack);
        (self.age, self.repeats, self.expedition) = (Some(0), 0, false);
        self.recall.forget();
    }

    /// Takes in the frame that its action led to.
    #[inline]
    pub(crate) fn see(&mut self, obs: Obs<'_>) {
        self.history.push(obs);
        if !self.state.is_empty() {
            self.recall.advance(&self.state, self.action);
        }
    }

    /// Tosses this lane's coin. If it says to explore, takes a random legal action and returns true.
    ///
    /// The action is kept for at least n steps with chance 1/n, up to `max_repeat`. Long runs of
    /// one action reach places that dithering does not (Dabney et al. 2021). The wait for the
    /// next is longer in proportion, so `epsilon` is the share of all actions that are random.
    #[inline]
    pub(crate) fn explore(&mut self, epsilon: f64, max_repeat: u64, actions: usize) -> bool {
        let mask = self.history.stacked().mask;
        if self.repeats > 0 && is_legal(mask, self.action) {
            (self.repeats, self.kept) = (self.repeats - 1, self.kept + 1);
            return true;
        }
        self.repeats = 0;
        if !self.expedition
            && self.rng.random::<f64>() * (1.0 + self.kept as f64 * (1.0 - epsilon)) >= epsilon
        {
            return false;
        }
        self.kept = if self.expedition { self.kept + 1 } else { 0 };
        self.action = if mask.is_empty() {
            self.rng.random_range(0..actions as u32) as usize
        } else {
            any_of((0..actions).filter(|&action| mask[action]), &mut self.rng)
        };
        if max_repeat > 1 {
            self.repeats = ((1.0 - self.rng.random::<f64>()).recip() as u64).min(max_repeat) - 1;
        }
        true
    }

    /// Takes the legal action with the greatest of these finite values, breaking ties at random.
    #[inline]
    pub(crate) fn exploit(&mut self, values: &[f32]) {
        let mask = self.history.stacked().mask;
        let best = values[best_action(values, mask).unwrap_or(0)];
        let tied =
            (0..values.len()).filter(|&action| values[action] == best && is_legal(mask, action));
        self.action = any_of(tied, &mut self.rng);
    }
}

#[inline]
pub(crate) fn any_of(mut actions: impl Iterator<Item = usize> + Clone, rng: &mut Rng) -> usize {
    let count = actions.clone().count() as u32;
    actions.nth(if count > 1 { rng.random_range(0..count) as usize } else { 0 }).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn counts(mut choose: impl FnMut(&mut Actor)) -> [usize; 4] {
        let (mut actor, mut counts) = (Actor::new(Rng::seed_from_u64(0)), [0; 4]);
        actor.start(Obs { values: &[0.0], bytes: &[], mask: &[true, false, true, true] }, 1);
        for _ in 0..3000 {
            choose(&mut actor);
            counts[actor.action] += 1;
        }
        counts.map(|count: usize| (count + 125) / 250)
    }

    #[test]
    fn epsilon_is_the_share_of_random_actions_however_long_they_are_kept() {
        for (max_repeat, episode) in [(1, 1000), (100, 1000), (100, 7)] {
            let (mut actor, mut random) = (Actor::new(Rng::seed_from_u64(0)), 0.0_f64);
            for step in 0..400_000 {
                if step % episode == 0 {
                    actor.start(Obs::default(), 1);
                }
                random += f64::from(actor.explore(0.3, max_repeat, 4));
            }
            assert!((random / 400_000.0 - 0.3).abs() < 0.015, "{random}");
        }
    }

    #[test]
    fn random_actions_and_ties_are_spread_evenly_over_the_legal_ones() {
        assert_eq!(counts(|actor| assert!(actor.explore(1.0, 1, 4))), [4, 0, 4, 4]);
        assert_eq!(counts(|actor| actor.exploit(&[0.0; 4])), [4, 0, 4, 4]);
        assert_eq!(counts(|actor| actor.exploit(&[1.0, 9.0, 0.0, 1.0])), [6, 0, 0, 6]);
    }
}
