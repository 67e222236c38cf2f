//! Summaries of scores from several seeds, with intervals (Agarwal et al. 2021).
//!
//! Each function gives `None` if it has no scores, or one that is not finite. A run that failed is
//! given as [`FAILED`]: it loses to every other, and leaves its variant with no mean.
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
use rand_distr::Exp1;
use serde::{Deserialize, Serialize};

use crate::Rng;

/// The score of a run that failed.
pub const FAILED: f64 = f64::NEG_INFINITY;
/// The share of the resampled statistics that an interval leaves out on each side.
const TAIL: f64 = 0.025;
/// The normal deviate that leaves out that share.
const DEVIATE: f64 = 1.96;

/// A statistic with its uncertainty.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The statistic of the scores as given.
    pub value: f64,
    /// The ends of its 95% interval, or `None` where nothing is known of the spread, as for one score.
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
    usable(scores).then(|| {
        let cut = scores.len() / 4;
        average(&sorted(scores)[cut..scores.len() - cut])
    })
}

/// The chance that a score drawn from `a` beats one drawn from `b`, with a tie counting half.
pub fn probability_of_improvement(a: &[f64], b: &[f64]) -> Option<f64> {
    let ranks =
        |scores: &[f64]| !scores.is_empty() && scores.iter().all(|&score| score < f64::INFINITY);
    if !(ranks(a) && ranks(b)) {
        return None;
    }
    let b = sorted(b);
    let half_wins = |score| {
        b.partition_point(|other| other < score) + b.partition_point(|other| other <= score)
    };
    Some(a.iter().map(half_wins).sum::<usize>() as f64 / (2 * a.len() * b.len()) as f64)
}

/// The least and the greatest of the finite `values`.
pub fn range(values: impl IntoIterator<Item = f64>) -> Option<[f64; 2]> {
    let ends = values.into_iter().filter(|value| value.is_finite()).map(|value| [value; 2]);
    ends.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

/// 95% intervals that keep their promise from two scores up, and are the same on every call.
///
/// A plain bootstrap never looks past the scores that it has, and with five it misses the truth one
/// time in six. This one gives the scores random weights (Rubin 1981), together with one unseen score
/// beyond them on the side being bounded (as Learned-Miller and Thomas 2019 do with a known bound).
/// Equal scores give an interval of no width: see [`mean_within`](Self::mean_within).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bootstrap {
    /// How many times the weights are drawn. The default is 10,000.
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
        Some(Estimate { value: mean(scores)?, interval: self.interval(scores, 0.0) })
    }

    /// The [`interquartile_mean`].
    pub fn interquartile_mean(&self, scores: &[f64]) -> Option<Estimate> {
        Some(Estimate { value: interquartile_mean(scores)?, interval: self.interval(scores, 0.25) })
    }

    /// The [`mean`], with an interval that allows for unseen scores even if all these are equal. They
    /// may lie anywhere in the `possible` range. If that is unknown, equal scores have no interval.
    pub fn mean_within(&self, scores: &[f64], possible: Option<[f64; 2]>) -> Option<Estimate> {
        Some(allow_for_ties(self.mean(scores)?, scores, 0.0, possible))
    }

    /// The [`interquartile_mean`], with an interval like that of [`mean_within`](Self::mean_within).
    pub fn interquartile_mean_within(
        &self,
        scores: &[f64],
        possible: Option<[f64; 2]>,
    ) -> Option<Estimate> {
        Some(allow_for_ties(self.interquartile_mean(scores)?, scores, 0.25, possible))
    }

    /// The mean of `a` less the mean of `b`, where the two are independent, so that their errors add
    /// as squares.
    pub fn difference(&self, a: &[f64], b: &[f64]) -> Option<Estimate> {
        let (a, b) = (self.mean(a)?, self.mean(b)?);
        let value = a.value - b.value;
        let interval = a.interval.zip(b.interval).map(|([a_low, a_high], [b_low, b_high])| {
            let below = (a.value - a_low).hypot(b_high - b.value);
            [value - below, value + (a_high - a.value).hypot(b.value - b_low)]
        });
        Some(Estimate { value, interval })
    }

    /// The [`probability_of_improvement`] of `a` over `b`, where the two are independent.
    ///
    /// Its variance is at most that of a share of `n` coin tosses, `n` being the smaller count of
    /// scores. So it gets Wilson's interval for such a share, with a correction for the coarse steps.
    pub fn probability_of_improvement(&self, a: &[f64], b: &[f64]) -> Option<Estimate> {
        let (value, n) = (probability_of_improvement(a, b)?, a.len().min(b.len()) as f64);
        let end = |side: f64| {
            let (p, pull) = ((value + side * 0.3 / n).clamp(0.0, 1.0), DEVIATE * DEVIATE / n);
            let reach = (pull * p * (1.0 - p) + pull * pull / 4.0).sqrt();
            ((p + pull / 2.0 + side * reach) / (1.0 + pull)).clamp(0.0, 1.0)
        };
        let interval = (n > 1.0).then(|| [end(-1.0).min(value), end(1.0).max(value)]);
        Some(Estimate { value, interval })
    }

    /// The interval of the mean that leaves out a share `trim` of the weight at each end.
    fn interval(&self, scores: &[f64], trim: f64) -> Option<[f64; 2]> {
        if self.resamples < 2 || scores.len() < 2 {
            return None;
        }
        let (scores, centre) = (sorted(scores), average(scores));
        let (least, most) = (scores[0], scores[scores.len() - 1]);
        if least == most {
            return Some([least; 2]);
        }
        // How far the unseen score lies, in distances from the mean to the last score. The constants
        // are about the least that cover log-normal scores in the simulation among the tests.
        let freedom = (scores.len() - 1) as f64;
        let reach = 11.0 / freedom + 20.0 / freedom.powi(4);
        let rising =
            [&[least - reach * (centre - least)], &scores[..], &[most + reach * (most - centre)]]
                .concat();
        let (mut rng, mut weights) = (Rng::seed_from_u64(self.seed), vec![0.0; scores.len() + 1]);
        let draw = |_| {
            weights.fill_with(|| rng.sample(Exp1));
            [&rising[..weights.len()], &rising[1..]]
                .map(|scores| trimmed(scores, &weights, trim))
                .into()
        };
        let (lows, highs): (Vec<f64>, Vec<f64>) = (0..self.resamples).map(draw).unzip();
        let [low, high] = [quantile(&sorted(&lows), TAIL), quantile(&sorted(&highs), 1.0 - TAIL)];
        // Trimming can leave only equal scores, whose sum then differs from theirs by rounding.
        let is_tied = high - low < 1e-12 * (most - least);
        Some(if is_tied { [scores[scores.len() / 2]; 2] } else { [low, high] })
    }
}

/// After `n` equal scores, a share `1 - 0.025^(1/n)` of all seeds could still score otherwise (Clopper
/// and Pearson 1934). What `trim` leaves of that share is placed at each end of the `possible` scores.
fn allow_for_ties(
    estimate: Estimate,
    scores: &[f64],
    trim: f64,
    possible: Option<[f64; 2]>,
) -> Estimate {
    if scores.len() < 2 || scores.iter().any(|&score| score != scores[0]) {
        return estimate;
    }
    let (value, unseen) = (estimate.value, 1.0 - TAIL.powf(1.0 / scores.len() as f64));
    let share = ((unseen - trim) / (1.0 - 2.0 * trim)).clamp(0.0, 1.0);
    let ends = possible.filter(|[low, high]| low < high);
    let ends = ends.map(|[low, high]| [low.min(value), high.max(value)]);
    Estimate { value, interval: ends.map(|ends| ends.map(|end| value + share * (end - value))) }
}

/// The weighted mean of rising `scores`, without a share `trim` of the weight at each end.
fn trimmed(scores: &[f64], weights: &[f64], trim: f64) -> f64 {
    let total: f64 = weights.iter().sum();
    let (mut passed, mut sum) = (0.0, 0.0);
    for (score, weight) in scores.iter().zip(weights) {
        let [start, end] =
            [passed, passed + weight / total].map(|at: f64| at.clamp(trim, 1.0 - trim));
        passed += weight / total;
        sum += (end - start) * score;
    }
    sum / (1.0 - 2.0 * trim)
}

fn sorted(scores: &[f64]) -> Vec<f64> {
    let mut scores = scores.to_vec();
    scores.sort_unstable_by(f64::total_cmp);
    scores
}

fn usable(scores: &[f64]) -> bool {
    !scores.is_empty() && scores.iter().all(|score| score.is_finite())
}

fn average(scores: &[f64]) -> f64 {
    scores.iter().sum::<f64>() / scores.len() as f64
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
    fn intervals_of_coin_tosses_match_the_exact_ones() {
        // With many scores the unseen one lies at the last, and this is Clopper and Pearson's interval.
        let coins: Vec<_> = (0..200).map(|toss| f64::from(toss % 2)).collect();
        let [low, high] = Bootstrap::default().mean(&coins).unwrap().interval.unwrap();
        assert!((low - 0.4287).abs() < 0.003 && (high - 0.5713).abs() < 0.003, "{low} {high}");
        let all_won = |possible| Bootstrap::default().mean_within(&[1.0; 10], possible).unwrap();
        assert_eq!(format!("{:.4}", all_won(Some([0.0, 1.0]))), "1.0000 [0.6915, 1.0000]");
        assert_eq!(all_won(Some([1.0; 2])).interval, None);
        assert_eq!(quantile(&[10.0, 20.0, 40.0], 0.75), 30.0);
    }

    #[test]
    fn a_failed_run_loses_and_leaves_no_mean() {
        let (flaky, steady) = ([9.0, FAILED, FAILED], [1.0, 2.0, FAILED]);
        assert_eq!(probability_of_improvement(&flaky, &steady), Some(4.0 / 9.0));
        assert_eq!((mean(&flaky), interquartile_mean(&flaky)), (None, None));
    }

    /// Each kind of score, by its quantile function. The true figures come from a fine grid over that.
    #[test]
    fn intervals_hold_the_truth_at_least_92_times_in_100() {
        type Kind = (&'static str, fn(f64) -> f64);
        // Tukey's lambda distribution, which is within 1% of the normal.
        fn normal(p: f64) -> f64 {
            4.91 * (p.powf(0.14) - (1.0 - p).powf(0.14))
        }
        let kinds: [Kind; 6] = [
            ("normal", normal),
            ("exponential", |p| -(1.0 - p).ln()),
            ("log-normal", |p| normal(p).exp()),
            ("capped", |p| normal(p).min(0.0)),
            ("even two-point", |p| f64::from(p > 0.5)),
            ("uneven two-point", |p| f64::from(p > 0.2)),
        ];
        const TRIALS: usize = 1000;
        let (bootstrap, mut rng) = (Bootstrap { resamples: 400, seed: 0 }, Rng::seed_from_u64(0));
        for (name, score) in kinds {
            let all: Vec<_> =
                (0..20_000).map(|at| score((f64::from(at) + 0.5) / 20_000.0)).collect();
            let possible = range(all.iter().copied());
            let better: Vec<_> = all.iter().map(|score| score + 0.5).collect();
            let truths =
                [mean(&all), interquartile_mean(&all), probability_of_improvement(&better, &all)];
            for seeds in [2, 3, 5, 10] {
                let mut held = [0; 3];
                for seed in 0..TRIALS as u64 {
                    let bootstrap = Bootstrap { seed, ..bootstrap };
                    let [a, b] = [&better, &all].map(|all| {
                        (0..seeds).map(|_| all[rng.random_range(0..all.len())]).collect::<Vec<_>>()
                    });
                    let estimates = [
                        bootstrap.mean_within(&b, possible),
                        bootstrap.interquartile_mean_within(&b, possible),
                        bootstrap.probability_of_improvement(&a, &b),
                    ];
                    for ((estimate, truth), held) in
                        estimates.into_iter().zip(truths).zip(&mut held)
                    {
                        let ([low, high], truth) =
                            (estimate.unwrap().interval.unwrap(), truth.unwrap());
                        *held += usize::from(low <= truth + 1e-9 && truth - 1e-9 <= high);
                    }
                }
                println!("{name}, {seeds} seeds: {held:?} of {TRIALS}");
                assert!(
                    held.iter().all(|&held| held >= 92 * TRIALS / 100),
                    "{name}, {seeds} seeds"
                );
            }
        }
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
        let chance =
            |seeds| bootstrap.probability_of_improvement(&vec![1.0; seeds], &vec![0.0; seeds]);
        // By luck alone, all of three seeds beat all of three others one time in twenty.
        assert!(!chance(3).unwrap().is_above(0.5) && chance(5).unwrap().is_above(0.5));
    }
}
