//! Chooses the discount: a short one while steps are [independent](super::independence), and a
//! longer one when the present one is seen to prefer a worse score.
//!
//! The evidence for that is that the best episodes so far beat the latest ones by their scores, and yet lose
//! to them once rewards are discounted. Learning is then leading away from the score. A far horizon
//! makes values noisier and actions harder to tell apart, so it is never taken without that cause.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Trainer;
use super::independence::Independence;

/// The discounts that a run can move to. The last stands for the score itself.
const LADDER: [f64; 8] = [0.99, 0.995, 0.998, 0.999, 0.9995, 0.9998, 0.9999, 1.0];
const SCORE: usize = LADDER.len() - 1;
/// The discount for independent steps. Some of the future stays in it, in case they are not quite.
const SHORT: f64 = 0.3;
/// How many of the best episodes are kept, and of the latest.
const BEST: usize = 8;
const LATEST: usize = 32;
/// The best must lose by this many standard errors.
const SURE: f64 = 3.0;

/// An episode's return under each discount.
type Returns = [f64; LADDER.len()];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Horizon {
    /// Each lane's open episode, and the weights of its next reward.
    open: Vec<[Returns; 2]>,
    best: Vec<Returns>,
    latest: VecDeque<Returns>,
    pub(super) independence: Independence,
    /// The discount that it has moved to, if it has.
    pub(crate) gamma: Option<f64>,
    /// The one to go back to, if steps turn out not to be independent.
    before_short: f64,
}

/// The mean of one kind of return, and the square of its standard error.
fn mean<'a>(episodes: impl ExactSizeIterator<Item = &'a Returns> + Clone, rung: usize) -> [f64; 2] {
    let count = episodes.len() as f64;
    let mean = episodes.clone().map(|returns| returns[rung]).sum::<f64>() / count;
    let squares: f64 = episodes.map(|returns| (returns[rung] - mean).powi(2)).sum();
    [mean, squares / (count * (count - 1.0))]
}

impl Horizon {
    #[inline]
    fn add(&mut self, lane: usize, is_first: bool, reward: f32) {
        if is_first || self.open.len() <= lane {
            self.open.resize(self.open.len().max(lane + 1), Default::default());
            self.open[lane] = [[0.0; LADDER.len()], [1.0; LADDER.len()]];
        }
        let [returns, weights] = &mut self.open[lane];
        for ((total, weight), gamma) in returns.iter_mut().zip(weights).zip(LADDER) {
            *total += *weight * f64::from(reward);
            // Flushed, because it would otherwise decay into slow subnormal numbers.
            *weight = if *weight < 1e-30 { 0.0 } else { *weight * gamma };
        }
    }

    /// Ends a lane's episode. Gives a longer discount than `gamma`, if one is called for.
    fn end(&mut self, lane: usize, gamma: f32) -> Option<f64> {
        let returns = self.open[lane][0];
        // Of equal scores the quickest counts, so that dawdling is not taken for a need to wait.
        let place = self
            .best
            .partition_point(|best| (best[SCORE], best[0]) >= (returns[SCORE], returns[0]));
        self.best.insert(place, returns);
        self.best.truncate(BEST);
        self.latest.push_back(returns);
        if self.latest.len() <= LATEST {
            return None;
        }
        self.latest.pop_front();
        let lead = |rung: usize| {
            let (best, latest) = (mean(self.best.iter(), rung), mean(self.latest.iter(), rung));
            [best[0] - latest[0], SURE * (best[1] + latest[1]).sqrt()]
        };
        let now = LADDER[..SCORE].iter().rposition(|&rung| rung as f32 <= gamma).unwrap_or(0);
        let ([discounted, doubt], [scored, doubt_of_score]) = (lead(now), lead(SCORE));
        if discounted >= -doubt || scored <= doubt_of_score {
            return None;
        }
        let rung = (now + 1..SCORE).find(|&rung| lead(rung)[0] >= scored / 2.0);
        Some(LADDER[rung.unwrap_or(SCORE - 1)]).filter(|&longer| longer as f32 > gamma)
    }
}

impl Trainer {
    /// Takes in a step, which made its episode `length` long, and changes the discount if that calls for it.
    /// The [best episode](super::best_episode) may have `proven` a longer one to be needed.
    #[inline]
    pub(super) fn watch_horizon(
        &mut self,
        lane: usize,
        length: u64,
        (reward, ended): (f32, bool),
        proven: Option<f64>,
    ) {
        let (horizon, step) = (&mut self.state.horizon, self.state.clock.steps);
        horizon.add(lane, length == 1, reward);
        let is_short = horizon.gamma == Some(SHORT);
        let wanted = match (horizon.independence.holds(), is_short) {
            (true, _) => (!is_short).then_some(SHORT),
            (false, true) => Some(horizon.before_short.clamp(LADDER[0], 1.0)),
            (false, false) => ended
                .then(|| horizon.end(lane, self.plan.gamma))
                .flatten()
                .or(proven.filter(|&longer| longer as f32 > self.plan.gamma)),
        };
        if let Some(gamma) = wanted.filter(|_| !self.plan.schedule.is_settling(step)) {
            horizon.before_short = (f64::from(self.plan.gamma) * 1e6).round() / 1e6;
            (horizon.gamma, self.plan.gamma) = (Some(gamma), gamma as f32);
            self.q.scales.countdown.iter_mut().for_each(|countdown| countdown.gamma = gamma as f32);
            self.q.scales.average.restart(step);
        }
    }
}

#[test]
fn only_a_wait_that_pays_lengthens_the_horizon() {
    // Every fourth episode waits 150 steps for `late`, and the others take 1 at once.
    let chosen = |late: f32| {
        let mut horizon = Horizon::default();
        (0..100).find_map(|episode| {
            let rewards =
                if episode % 4 == 0 { [vec![0.0; 149], vec![late]].concat() } else { vec![1.0] };
            rewards
                .iter()
                .enumerate()
                .for_each(|(step, &reward)| horizon.add(0, step == 0, reward));
            horizon.end(0, 0.99)
        })
    };
    // At 0.995, 3 is worth 1.42, which keeps under half of its lead. At 0.998 it is worth 2.23.
    assert_eq!([3.0, 10.0, 0.9].map(chosen), [Some(0.998), None, None]);
}
