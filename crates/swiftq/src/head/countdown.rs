//! What a constant reward adds to a value, where every episode ends after the same count of steps.
//!
//! The constant is taken off before learning, since it cannot change the best action. It is worth
//! `c (1 - γ^k) / (1 - γ)` with `k` steps left, and `k` is read from the inputs by a straight line.
//! That is exact for a table, a clock or a one-hot, and gives the middle if the time is not shown.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Countdown {
    pub(crate) constant: f32,
    pub(crate) gamma: f32,
    pub(crate) length: u64,
    /// `k` is the bias plus each float input times its weight, or plus the weight of a table's state.
    pub(crate) bias: f32,
    pub(crate) weights: Vec<f32>,
    /// It also has one of these for each embedded number: that of the number's row.
    pub(crate) labels: Vec<f32>,
    pub(crate) table: bool,
    seen: u64,
}

/// The discounted sum of this many rewards of 1.
pub(crate) fn annuity(gamma: f32, steps: f32) -> f32 {
    if gamma == 1.0 { steps } else { (1.0 - gamma.powf(steps)) / (1.0 - gamma) }
}

impl Countdown {
    /// For a Q-function with this many float inputs, or states, and rows of an embedding.
    pub(crate) fn new(
        constant: f32,
        gamma: f32,
        length: u64,
        sizes: [usize; 2],
        table: bool,
    ) -> Self {
        let (bias, [weights, labels]) =
            ((length + 1) as f32 / 2.0, sizes.map(|len| vec![0.0; len]));
        Self { constant, gamma, length, bias, weights, labels, table, seen: 0 }
    }

    fn steps_left(&self, row: &[f32], codes: &[u32]) -> f32 {
        let product = || row.iter().zip(&self.weights).map(|(x, weight)| x * weight).sum();
        let labels: f32 = codes.iter().map(|&code| self.labels[code as usize]).sum();
        self.bias + labels + if self.table { self.weights[row[0] as usize] } else { product() }
    }

    /// The constant's part of the values of this row of inputs.
    pub(crate) fn worth(&self, row: &[f32], codes: &[u32]) -> f32 {
        let left = self.steps_left(row, codes).min(self.length as f32).max(1.0);
        self.constant * annuity(self.gamma, left)
    }

    /// A step of normalised least mean squares, towards `left` steps for this row.
    pub(crate) fn learn(&mut self, row: &[f32], codes: &[u32], left: u64) {
        self.seen = self.seen.saturating_add(1);
        let count = self.weights.len() + self.labels.len();
        let rate = (100.0 * count as f32 / self.seen as f32).min(1.0);
        let change = rate * (left as f32 - self.steps_left(row, codes));
        if self.table {
            return self.weights[row[0] as usize] += change;
        }
        // With a full share, the bias would follow the time down each episode, and the rest learn nothing.
        let share = (self.length as f32).recip();
        let change = change / (share + codes.len() as f32 + row.iter().map(|x| x * x).sum::<f32>());
        self.bias += share * change;
        self.weights.iter_mut().zip(row).for_each(|(weight, x)| *weight += change * x);
        codes.iter().for_each(|&code| self.labels[code as usize] += change);
    }

    /// Whether one read from a file fits a Q-function of these sizes.
    pub(crate) fn is_sound(&self, sizes: [usize; 2], table: bool) -> bool {
        ([self.weights.len(), self.labels.len()], self.table) == (sizes, table)
            && (0.0..=1.0).contains(&self.gamma)
    }
}

#[test]
fn it_finds_a_clock_among_other_inputs() {
    let mut countdown = Countdown::new(8.0, 0.5, 4, [2, 0], false);
    for step in 0..1000u64 {
        countdown.learn(&[(step % 3) as f32, (step % 4) as f32 - 1.5], &[], 4 - step % 4);
    }
    // Three steps are left: 8 + 4 + 2.
    assert!((countdown.worth(&[2.0, -0.5], &[]) - 14.0).abs() < 1e-3);
}

#[test]
fn it_finds_a_long_clock_that_is_a_label_or_a_one_hot() {
    for sizes in [[0, 200], [200, 0]] {
        let inputs = |time: usize| {
            let row: Vec<f32> = (0..sizes[0]).map(|at| f32::from(at == time)).collect();
            (row, vec![time as u32; sizes[1].min(1)])
        };
        let mut countdown = Countdown::new(1.0, 1.0, 200, sizes, false);
        for time in (0..2000).map(|step| step % 200) {
            countdown.learn(&inputs(time).0, &inputs(time).1, 200 - time as u64);
        }
        for time in [0, 120, 195] {
            let worth = countdown.worth(&inputs(time).0, &inputs(time).1);
            assert!((worth - (200 - time) as f32).abs() < 0.5, "{worth} at {time}");
        }
    }
}
