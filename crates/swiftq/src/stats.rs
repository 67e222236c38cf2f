//! Summaries of scores from several seeds, with intervals (Agarwal et al. 2021).
//!
//! Each function gives `None` if it has no scores, or one that is not finite.
//!
//! ```
//! use swiftq::stats::Bootstrap;
//!
//! let (new, old) = ([480.0, 500.0, 390.0, 500.0], [210.0, 500.0, 180.0, 260.0]);
//! let chance = Bootstrap::default().probability_of_improvement(&new, &old).unwrap();
//! assert_eq!(chance.value, 0.8125);
//! println!("{chance:.2}"); // The value, then its 95% interval in brackets.
//! ```

use std::fmt;

use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::Rng;

/// The share of the resampled statistics that an interval leaves out on each side.
const TAIL: f64 = 0.025;

/// A statistic with its uncertainty.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The statistic of the scores as given.
    pub value: f64,
    /// The ends of its 95% interval, or `None` for a single score, which says nothing of spread.
    pub interval: Option<[f64; 2]>,
}

impl Estimate {
    /// Whether the whole interval is above `level`.
    pub fn is_above(&self, level: f64) -> bool {
        self.interval.is_some_and(|[low, _]| low > level)
    }

    /// Whether the whole interval is below `level`.
    pub fn is_below(&self, level: f64) -> bool {
        self.interval.is_some_and(|[_, high]| high < level)
    }
}

/// Writes `value [low, high]`, with the precision asked for or 2 decimals.
impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = f.precision().unwrap_or(2);
        write!(f, "{:.decimals$}", self.value)?;
        self.interval
            .map_or(Ok(()), |[low, high]| write!(f, " [{low:.decimals$}, {high:.decimals$}]"))
    }
}

/// The mean.
pub fn mean(scores: &[f64]) -> Option<f64> {
    usable(scores).then(|| average(scores))
}

/// The mean without the lowest and the highest quarter, each rounded down to whole scores.
/// It equals SciPy's `trim_mean(scores, 0.25)`.
pub fn interquartile_mean(scores: &[f64]) -> Option<f64> {
    usable(scores).then(|| middle_average(&mut scores.to_vec()))
}

/// The chance that a score drawn from `a` beats one drawn from `b`, with a tie counting half.
pub fn probability_of_improvement(a: &[f64], b: &[f64]) -> Option<f64> {
    Bootstrap { resamples: 0, seed: 0 }.probability_of_improvement(a, b).map(|chance| chance.value)
}

/// Percentile bootstrap intervals, which are the same on every call.
///
/// With fewer than about ten scores they are too narrow, and miss the truth more than 5% of the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bootstrap {
    /// How many times the scores are drawn again with replacement. The default is 10,000.
    pub resamples: usize,
    /// Decides the draws. The default is 0.
    pub seed: u64,
}

impl Default for Bootstrap {
    fn default() -> Self {
        Self { resamples: 10_000, seed: 0 }
    }
}

impl Bootstrap {
    /// The [`mean`].
    pub fn mean(&self, scores: &[f64]) -> Option<Estimate> {
        self.estimate([scores], |[scores]| average(scores))
    }

    /// The [`interquartile_mean`].
    pub fn interquartile_mean(&self, scores: &[f64]) -> Option<Estimate> {
        self.estimate([scores], |[scores]| middle_average(scores))
    }

    /// The mean of `a` less the mean of `b`, where the two are independent.
    pub fn difference(&self, a: &[f64], b: &[f64]) -> Option<Estimate> {
        self.estimate([a, b], |[a, b]| average(a) - average(b))
    }

    /// The [`probability_of_improvement`] of `a` over `b`, where the two are independent.
    pub fn probability_of_improvement(&self, a: &[f64], b: &[f64]) -> Option<Estimate> {
        self.estimate([a, b], |[a, b]| {
            b.sort_unstable_by(f64::total_cmp);
            let half_wins = |score| {
                b.partition_point(|other| other < score) + b.partition_point(|other| other <= score)
            };
            a.iter().map(half_wins).sum::<usize>() as f64 / (2 * a.len() * b.len()) as f64
        })
    }

    /// Resamples each of `samples` apart. The statistic may reorder what it is given.
    fn estimate<const N: usize>(
        &self,
        samples: [&[f64]; N],
        statistic: impl Fn(&mut [Vec<f64>; N]) -> f64,
    ) -> Option<Estimate> {
        if !samples.into_iter().all(usable) {
            return None;
        }
        let mut drawn = samples.map(<[f64]>::to_vec);
        let value = statistic(&mut drawn);
        if self.resamples < 2 || samples.iter().any(|scores| scores.len() < 2) {
            return Some(Estimate { value, interval: None });
        }
        let mut rng = Rng::seed_from_u64(self.seed);
        let resample = |_| {
            for (drawn, scores) in drawn.iter_mut().zip(samples) {
                drawn.fill_with(|| scores[rng.random_range(0..scores.len())]);
            }
            statistic(&mut drawn)
        };
        let mut values: Vec<_> = (0..self.resamples).map(resample).collect();
        values.sort_unstable_by(f64::total_cmp);
        Some(Estimate {
            value,
            interval: Some([TAIL, 1.0 - TAIL].map(|share| quantile(&values, share))),
        })
    }
}

fn usable(scores: &[f64]) -> bool {
    !scores.is_empty() && scores.iter().all(|score| score.is_finite())
}

fn average(scores: &[f64]) -> f64 {
    scores.iter().sum::<f64>() / scores.len() as f64
}

fn middle_average(scores: &mut [f64]) -> f64 {
    scores.sort_unstable_by(f64::total_cmp);
    let cut = scores.len() / 4;
    average(&scores[cut..scores.len() - cut])
}

/// Interpolates between neighbours, as NumPy does by default.
fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interquartile_mean_drops_whole_quarters() {
        assert_eq!(mean(&[1.0, 2.0, 6.0]), Some(3.0));
        assert_eq!(interquartile_mean(&[1.0, 2.0, 6.0]), Some(3.0));
        assert_eq!(interquartile_mean(&[100.0, 2.0, -50.0, 4.0]), Some(3.0));
        assert_eq!(interquartile_mean(&[9.0, 1.0, 2.0, 3.0, 4.0, 900.0, 7.0]), Some(5.0));
        assert_eq!(interquartile_mean(&[8.0, 1.0, 2.0, 3.0, 4.0, 900.0, 7.0, 6.0]), Some(5.0));
    }

    #[test]
    fn a_tie_is_half_a_win() {
        // Of the six pairs, 2 beats 1 and ties 2, and 3 beats both.
        assert_eq!(probability_of_improvement(&[0.0, 2.0, 3.0], &[2.0, 1.0]), Some(3.5 / 6.0));
        assert_eq!(probability_of_improvement(&[2.0, 1.0], &[0.0, 2.0, 3.0]), Some(2.5 / 6.0));
        assert_eq!(probability_of_improvement(&[0.0, -0.0], &[-0.0]), Some(0.5));
    }

    #[test]
    fn intervals_match_the_binomial() {
        // Draws from ten ones and ten zeros have at most 5 ones with chance 2.1%, and 6 with 5.8%.
        let coins: Vec<_> = (0..20).map(|toss| f64::from(toss % 2)).collect();
        let bootstrap = Bootstrap { resamples: 40_000, seed: 0 };
        let interval = |estimate: Option<Estimate>| estimate.unwrap().interval.unwrap();
        assert_eq!(interval(bootstrap.mean(&coins)), [0.3, 0.7]);
        // Six ones leave one among the middle ten.
        assert_eq!(interval(bootstrap.interquartile_mean(&coins)), [0.1, 0.9]);
        assert_eq!(interval(bootstrap.difference(&[0.0; 2], &coins)), [-0.7, -0.3]);
        assert_eq!(interval(bootstrap.probability_of_improvement(&coins, &[0.0; 2])), [0.65, 0.85]);
        assert_eq!(quantile(&[10.0, 20.0, 40.0], 0.75), 30.0);
    }

    #[test]
    fn only_the_seed_changes_an_interval() {
        let scores = [0.3, 1.7, 2.9, 4.1, 8.3, 9.7];
        let with = |seed| Bootstrap { resamples: 200, seed }.mean(&scores);
        assert_eq!(with(1), with(1));
        assert_ne!(with(1), with(2));
    }

    #[test]
    fn too_little_data_claims_nothing() {
        let bootstrap = Bootstrap::default();
        assert_eq!((mean(&[]), interquartile_mean(&[1.0, f64::NAN])), (None, None));
        assert_eq!(bootstrap.difference(&[1.0, 2.0], &[]), None);
        let alone = bootstrap.difference(&[5.0], &[1.0, 2.0]).unwrap();
        assert!(!alone.is_above(0.0) && !alone.is_below(9.0));
        assert_eq!(alone.to_string(), "3.50");
        assert_eq!(format!("{:.1}", bootstrap.mean(&[1.0, 3.0]).unwrap()), "2.0 [1.0, 3.0]");
    }
}
