//! Tests whether each step is a problem of its own, as in a contextual bandit.
//!
//! That is so if the next observation owes nothing to this one or to the action, and nor does the
//! next reward. All later rewards are then only noise in an action's value. The test leans towards
//! dependence, since a short horizon would be wrong there, and its first sign settles it for good.

use serde::{Deserialize, Serialize};

use crate::actor::Actor;
use crate::env::{Obs, Step};
use crate::file_io::raw;

/// Evidence is gathered apart for this many groups of actions, and for all together.
const GROUPS: usize = 8;
/// The steps that only find each number's mean, and those that it takes to believe in independence.
const WARM_UP: u64 = 64;
const ENOUGH: u64 = 1024;
/// A sum is a sign of dependence at this many standard errors.
const PLAIN: f32 = 5.0;
/// The moves whose latest outcomes are kept.
const MOVES: usize = 4096;
/// A larger observation is not tested.
const MOST_NUMBERS: usize = 4096;

/// A sum of terms whose mean is 0 under independence, and the sum of their squares.
type Sum = [f32; 2];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Independence {
    is_refuted: bool,
    steps: u64,
    /// The mean of each number of an observation, and its mean distance from that.
    #[serde(with = "raw")]
    moments: Vec<[f32; 2]>,
    /// For each number and group: its next value, and that times its present one.
    #[serde(with = "raw")]
    sums: Vec<[[Sum; 2]; GROUPS + 1]>,
    /// Each lane's latest group, if its action was random.
    latest: Vec<Option<usize>>,
    /// The mean and the count of each group's rewards when it is random.
    rewards: [[f32; 2]; GROUPS],
    /// For each group, what the random step after it earned beyond that.
    later: [Sum; GROUPS],
    /// Digests of some moves, and of the observation that each last led to.
    #[serde(with = "raw")]
    outcomes: Vec<[u64; 2]>,
    /// The digest of the observation before the present one.
    earlier: u64,
    /// How much more often a move leads where it did before than back to that observation.
    returns: Sum,
    /// The length of the episodes that have terminated.
    length: Option<u64>,
}

/// Adds a term, and says whether the sum is now a sign of dependence.
fn add([sum, squares]: &mut Sum, term: f32) -> bool {
    (*sum, *squares) = (*sum + term, *squares + term * term);
    *sum * *sum > PLAIN * PLAIN * *squares
}

fn numbers(obs: Obs<'_>) -> impl Iterator<Item = f32> {
    let bytes = obs.bytes.iter().map(|&byte| f32::from(byte));
    obs.values.iter().copied().chain(bytes).chain(obs.mask.iter().map(|&legal| f32::from(legal)))
}

impl Independence {
    /// Whether steps seem independent. An observation that never varies shows nothing.
    pub(super) fn holds(&self) -> bool {
        !self.is_refuted
            && self.steps >= ENOUGH
            && self.moments.iter().any(|&[_, spread]| spread > 0.0)
    }

    /// Takes in the step that a lane's `actor` made from `obs`.
    #[inline]
    pub(super) fn watch(
        &mut self,
        lane: usize,
        actor: &Actor,
        obs: Obs<'_>,
        (step, next): (Step, Obs<'_>),
    ) {
        if self.is_refuted {
            return;
        }
        let (group, age) = (actor.action % GROUPS, actor.age.unwrap_or(0));
        // Whatever decides when an episode ends may depend on the actions.
        let mut refutes = self.length.is_some_and(|length| step.terminated != (age + 1 == length));
        if step.terminated {
            self.length = Some(age + 1);
        } else {
            refutes |= self.add_observations(group, obs, next)
                || self.add_outcome(actor.action, obs, next);
        }
        self.latest.resize(self.latest.len().max(lane + 1), None);
        let earlier = std::mem::replace(&mut self.latest[lane], actor.explored.then_some(group));
        if actor.explored {
            let [mean, count] = &mut self.rewards[group];
            let excess = step.reward as f32 - *mean;
            (*mean, *count) = (*mean + excess / (*count + 1.0), *count + 1.0);
            if let Some(earlier) = earlier.filter(|_| age > 0 && *count > 1.0) {
                refutes |= add(&mut self.later[earlier % GROUPS], excess);
            }
        }
        if refutes {
            *self = Self { is_refuted: true, ..Self::default() };
        }
    }

    /// Labels have no order, so their sums show nothing. A move that keeps leading to the same one does.
    fn add_outcome(&mut self, action: usize, now: Obs<'_>, next: Obs<'_>) -> bool {
        self.outcomes.resize(MOVES, [0; 2]);
        let (key, next) =
            ((now.digest() ^ action as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15), next.digest());
        let slot = &mut self.outcomes[(key >> 32) as usize % MOVES];
        let [known, before] = std::mem::replace(slot, [key, next]);
        let earlier = std::mem::replace(&mut self.earlier, now.digest());
        known == key
            && add(&mut self.returns, f32::from(next == before) - f32::from(next == earlier))
    }

    fn add_observations(&mut self, group: usize, now: Obs<'_>, next: Obs<'_>) -> bool {
        let count = now.values.len() + now.bytes.len() + now.mask.len();
        if count > MOST_NUMBERS {
            return true;
        }
        self.moments.resize(count, [0.0; 2]);
        self.sums.resize(count, Default::default());
        self.steps = self.steps.saturating_add(1);
        let (rate, mut refutes) = ((self.steps as f32).recip(), false);
        let pairs = numbers(now).zip(numbers(next));
        for (([mean, spread], sums), (now, next)) in
            self.moments.iter_mut().zip(&mut self.sums).zip(pairs)
        {
            if self.steps > WARM_UP && *spread > 0.0 {
                let [now, next] = [now, next].map(|x| ((x - *mean) / *spread).clamp(-100.0, 100.0));
                for group in [group, GROUPS] {
                    refutes |=
                        add(&mut sums[group][0], next) | add(&mut sums[group][1], now * next);
                }
            }
            *mean += rate * (next - *mean);
            *spread += rate * ((next - *mean).abs() - *spread);
        }
        refutes
    }
}

#[test]
fn only_a_fresh_draw_at_each_step_is_independent() {
    use rand::{RngExt, SeedableRng};

    // From the observation, the action, the action before and a draw: the next observation and the reward.
    let holds = |rule: fn([f32; 4]) -> [f32; 2]| {
        let (mut test, mut rng) = (Independence::default(), crate::Rng::seed_from_u64(0));
        let (mut actor, mut x) = (Actor { explored: true, ..Actor::new(rng.clone()) }, 1.0);
        for age in 0..2000 {
            let before = actor.action as f32;
            (actor.action, actor.age) = (rng.random_range(0..2), Some(age));
            let [next, reward] =
                rule([x, actor.action as f32, before, rng.random_range(-1.0..1.0)]);
            test.watch(
                0,
                &actor,
                (&[x]).into(),
                (Step::new(reward.into(), false), (&[next]).into()),
            );
            x = next;
        }
        test.holds()
    };
    assert!(holds(|[x, action, _, draw]| [1e6 * draw, x * action]));
    assert!(!holds(|[x, action, _, draw]| [draw + 0.3 * action, x]));
    assert!(!holds(|[x, action, _, draw]| [draw + (action - 0.5) * x, x]));
    // Labels that are drawn afresh, and those of a graph with two ways on from each of 211 nodes.
    assert!(holds(|[_, action, _, draw]| [(5.0 * draw).round(), action]));
    assert!(!holds(|[x, action, _, draw]| [
        (x * 83.0 + action * 31.0 + draw.signum() + 5.0) % 211.0,
        0.0
    ]));
    assert!(!holds(|[x, _, before, draw]| [draw, x + 0.3 * before]));
}
