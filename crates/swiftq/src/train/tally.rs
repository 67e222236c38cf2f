//! Running sums from which metrics and findings are made. Learning never reads them, so a
//! checkpoint holds them as they are, and any that it lacks start afresh.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::env::Step;
use crate::head::Errors;

/// How many of the latest episodes are remembered.
const RECENT: usize = 100;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Mean {
    total: f64,
    count: u64,
}

impl Mean {
    #[inline]
    fn add(&mut self, value: f64) {
        self.total += value;
        self.count += 1;
    }

    pub(crate) fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.total / self.count as f64)
    }
}

/// Means since the last row of metrics.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Interval {
    pub(crate) reward: Mean,
    pub(crate) episode_return: Mean,
    pub(crate) episode_length: Mean,
    pub(crate) predicted_return: Mean,
    pub(crate) discounted_return: Mean,
    pub(crate) q: Mean,
    pub(crate) td_error: Mean,
    pub(crate) loss: Mean,
    pub(crate) grad_norm: Mean,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
struct Episode {
    score: f64,
    length: u64,
    predicted: f32,
    /// The return from the first step, and the discount that has built up since then.
    discounted: f64,
    discount: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    open: Vec<Episode>,
    pub(crate) interval: Interval,
    /// The true score and length of the latest episodes.
    pub(crate) recent: VecDeque<(f64, u64)>,
    /// The best score of an episode that terminated.
    pub(crate) best_ending: Option<f64>,
    /// The best score of any episode.
    pub(crate) best_score: Option<f64>,
    /// The least and greatest reward learned from, and the same for episodes' discounted returns.
    pub(crate) rewards: [f32; 2],
    pub(crate) returns: [f32; 2],
}

impl Tally {
    pub(super) fn new(lanes: usize) -> Self {
        Self { open: vec![Episode::default(); lanes], ..Self::default() }
    }

    /// Whether no episode of training has scored more than this.
    pub(crate) fn is_unbeaten(&self, score: f64) -> bool {
        self.best_score.is_some_and(|best| score >= best)
    }

    pub(super) fn lanes(&self) -> usize {
        self.open.len()
    }

    pub(super) fn start_episode(&mut self, lane: usize, predicted: f32) {
        self.open[lane] = Episode { predicted, discount: 1.0, ..Episode::default() };
    }

    /// Counts a step whose reward was learned as `reward`.
    #[inline]
    pub(super) fn count_step(&mut self, lane: usize, step: Step, reward: f32, discount: f32) {
        let episode = &mut self.open[lane];
        episode.score += step.reward;
        episode.length += 1;
        episode.discounted += episode.discount * f64::from(reward);
        // Flushed, because it would otherwise decay into slow subnormal numbers.
        episode.discount =
            if episode.discount < 1e-30 { 0.0 } else { episode.discount * f64::from(discount) };
        self.interval.reward.add(step.reward);
        widen(&mut self.rewards, reward);
        if step.ended() {
            self.interval.episode_return.add(episode.score);
            self.interval.episode_length.add(episode.length as f64);
            self.interval.predicted_return.add(episode.predicted.into());
            self.interval.discounted_return.add(episode.discounted);
            widen(&mut self.returns, episode.discounted as f32);
            if step.terminated && self.best_ending.is_none_or(|best| episode.score > best) {
                self.best_ending = Some(episode.score);
            }
            self.best_score = Some(episode.score.max(self.best_score.unwrap_or(f64::MIN)));
            if self.recent.len() >= RECENT {
                self.recent.pop_front();
            }
            self.recent.push_back((episode.score, episode.length));
        }
    }

    #[inline]
    pub(super) fn count_update(
        &mut self,
        errors: &Errors,
        [unit, level]: [f32; 2],
        grad_norm: f32,
    ) {
        let share = 1.0 / errors.surprises.len() as f64;
        self.interval.q.add(f64::from(level) + f64::from(errors.value * unit) * share);
        self.interval.td_error.add(f64::from(errors.error * unit) * share);
        self.interval.loss.add(f64::from(errors.loss) * share);
        self.interval.grad_norm.add(grad_norm.into());
    }
}

#[inline]
fn widen(range: &mut [f32; 2], value: f32) {
    *range = [range[0].min(value), range[1].max(value)];
}
