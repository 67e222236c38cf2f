//! A running mean of the weights, which stands for the policy (Polyak and Juditsky 1992).
//!
//! It removes the noise of the latest updates as a falling learning rate does, but at any step,
//! so a run can be stopped or extended anywhere.

use serde::{Deserialize, Serialize};

use crate::file_io::raw;

/// The fewest steps between looks at the weights.
const SHORTEST_INTERVAL: u64 = 128;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Average {
    /// Empty before the first look.
    #[serde(with = "raw")]
    pub(super) weights: Vec<f32>,
    /// The step at which it began, and the step of the latest look.
    start: u64,
    latest: u64,
}

impl Average {
    /// Forgets all weights before this step.
    pub(super) fn restart(&mut self, step: u64) {
        *self = Self { weights: Vec::new(), start: step, latest: step };
    }

    /// Whether to look at the weights. The looks thin out as the run grows, and a large table,
    /// which a step hardly changes, is looked at seldom.
    #[inline]
    pub(super) fn is_due(&self, step: u64, table_entries: usize) -> bool {
        step - self.latest >= SHORTEST_INTERVAL.max(step / 128).max(table_entries as u64 / 16)
    }

    /// The mean over about the latest `share` of the run, given the weights at this step.
    pub(super) fn with(&self, mut weights: Vec<f32>, step: u64, share: f64) -> Vec<f32> {
        let window = (share * step as f64).min((step - self.start) as f64);
        let newest = ((step - self.latest) as f64 / window).min(1.0) as f32;
        for (weight, mean) in weights.iter_mut().zip(&self.weights) {
            *weight = mean + newest * (*weight - mean);
        }
        weights
    }

    pub(super) fn look(&mut self, weights: Vec<f32>, step: u64, share: f64) {
        (self.weights, self.latest) = (self.with(weights, step, share), step);
    }

    /// Whether one read from a file fits a run of this many parameters and steps.
    pub(super) fn is_sound(&self, parameters: usize, step: u64) -> bool {
        [0, parameters].contains(&self.weights.len())
            && self.weights.iter().all(|weight| weight.is_finite())
            && [self.start, self.latest, step].is_sorted()
    }
}

#[test]
fn each_look_counts_for_its_share_of_the_window() {
    let mut average = Average::default();
    average.look(vec![8.0], 900, 0.5);
    assert_eq!(average.with(vec![0.0], 900, 0.5), [8.0]);
    // The newest weights stand for 100 steps of a window of 500.
    assert_eq!(average.with(vec![3.0], 1000, 0.5), [7.0]);
    average.restart(1000);
    assert_eq!(average.with(vec![3.0], 1001, 0.5), [3.0]);
}
