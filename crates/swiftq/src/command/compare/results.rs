//! The statistics of a comparison, read from its run folders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::{Serialize, Serializer};

use super::layout::{Condition, Replicate};
use crate::Protocol;
use crate::command::folder::Record;
use crate::monitor::{Finding, Metrics};
use crate::stats::{self, Bootstrap, Estimate};

/// Training has reached a threshold once this many of its latest episodes have, on average.
const WINDOW: u64 = 20;
/// With more variants than this, each is set against the first only.
const MOST_FOR_ALL_PAIRS: usize = 16;

/// The result of an [`Experiment`](super::Experiment), as in `comparison.json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// Its folder.
    #[serde(serialize_with = "as_text")]
    pub dir: PathBuf,
    /// Each variant on each environment, environment by environment.
    pub groups: Vec<Group>,
    /// Each variant against the earlier ones on the same environment.
    pub pairs: Vec<Pair>,
    /// How many runs were run this time, and not kept from before.
    pub ran: usize,
    /// How many runs have failed.
    pub failed: usize,
    /// How many finished runs of these settings the folder holds from before the environment or
    /// swiftq changed. They are left as they are, and not used.
    pub outdated: usize,
    /// The seconds that it took this time.
    pub seconds: f64,
}

/// The seeds of one variant on one environment.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// The environment.
    pub env: String,
    /// The variant's label.
    pub variant: String,
    /// Whether scores come from evaluating the final policy. With `eval_episodes = 0` they are the
    /// mean of the latest 100 training episodes.
    pub evaluated: bool,
    /// The conditions under which its policies learned and were scored.
    pub protocol: Option<Protocol>,
    /// The mean of the scores, if every run has one. The survivors alone would flatter it.
    pub mean: Option<Estimate>,
    /// The mean of their middle half.
    pub interquartile_mean: Option<Estimate>,
    /// The chance that one of its runs beats one of the first variant's. A failed run loses.
    pub beats_first: Option<Estimate>,
    /// The score that its runs are timed to.
    pub threshold: Option<f64>,
    /// The median cost of reaching that, or `None` unless more than half of its runs did.
    pub median_reached: Option<Reached>,
    /// Its runs, seed by seed.
    pub runs: Vec<Trial>,
}

/// One run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// Its seed.
    pub seed: u64,
    /// Its run folder.
    #[serde(serialize_with = "as_text")]
    pub run_dir: PathBuf,
    /// Its score, if it finished and has one.
    pub score: Option<f64>,
    /// Why it did not finish.
    pub error: Option<String>,
    /// The steps that it took.
    pub steps: u64,
    /// The seconds that it spent learning.
    pub seconds: f64,
    /// When it first reached the threshold.
    pub reached: Option<Reached>,
    /// How many of its evaluation's episodes were cut short at the cap on steps.
    pub capped: usize,
    /// What its user should know about it.
    pub findings: Vec<Finding>,
    #[serde(skip)]
    protocol: Option<Protocol>,
    #[serde(skip)]
    returns: Option<[f64; 2]>,
}

/// The cost of reaching a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Reached {
    /// In steps.
    pub steps: f64,
    /// In seconds of learning.
    pub seconds: f64,
}

/// The chance that a run of variant `a` beats one of `b`, with a tie counting half.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pair {
    /// The environment.
    pub env: String,
    /// The later variant.
    pub a: String,
    /// The earlier variant.
    pub b: String,
    /// The chance.
    pub probability: Estimate,
}

impl Comparison {
    pub(super) fn new(
        dir: &Path,
        mut groups: Vec<Group>,
        ran: usize,
        outdated: usize,
        start: Instant,
    ) -> Self {
        let mut pairs = Vec::new();
        for variants in groups.chunk_by_mut(|a, b| a.env == b.env) {
            for later in 1..variants.len() {
                let rivals = if variants.len() > MOST_FOR_ALL_PAIRS { 1 } else { later };
                for earlier in 0..rivals {
                    let (a, b) = (&variants[later], &variants[earlier]);
                    let chance = Bootstrap::default()
                        .probability_of_improvement(&outcomes(&a.runs), &outcomes(&b.runs));
                    let Some(probability) = chance else { continue };
                    pairs.push(Pair {
                        env: a.env.clone(),
                        a: a.variant.clone(),
                        b: b.variant.clone(),
                        probability,
                    });
                    if earlier == 0 {
                        variants[later].beats_first = chance;
                    }
                }
            }
        }
        let failed = groups.iter().map(|group| group.runs.len() - group.finished()).sum();
        Self {
            dir: dir.to_owned(),
            groups,
            pairs,
            ran,
            failed,
            outdated,
            seconds: start.elapsed().as_secs_f64(),
        }
    }
}

impl Group {
    /// `errors` says why the runs in some folders failed this time.
    pub(super) fn new(
        condition: &Condition,
        seeds: u64,
        errors: &HashMap<PathBuf, String>,
    ) -> Self {
        let runs: Vec<_> =
            (0..seeds).map(|nth| Trial::new(&condition.replicate(nth), errors)).collect();
        let (scores, bootstrap) = (outcomes(&runs), Bootstrap::default());
        let possible = stats::range(runs.iter().filter_map(|run| run.returns).flatten());
        let median_of = |cost: fn(Reached) -> f64| {
            median(runs.iter().map(|run| run.reached.map(cost)).collect())
        };
        let medians = median_of(|cost| cost.steps).zip(median_of(|cost| cost.seconds));
        Self {
            env: condition.env.clone(),
            variant: condition.label.clone(),
            evaluated: condition.settings.eval_episodes > 0,
            protocol: runs.iter().find_map(|run| run.protocol),
            mean: bootstrap.mean_within(&scores, possible),
            interquartile_mean: bootstrap.interquartile_mean_within(&scores, possible),
            beats_first: None,
            threshold: condition.threshold,
            median_reached: medians.map(|(steps, seconds)| Reached { steps, seconds }),
            runs,
        }
    }

    /// The scores of those of its runs that have one.
    pub fn scores(&self) -> Vec<f64> {
        self.runs.iter().filter_map(|run| run.score).collect()
    }

    /// How many of its runs finished.
    pub fn finished(&self) -> usize {
        self.runs.iter().filter(|run| run.error.is_none()).count()
    }

    /// How many of its runs reached the threshold.
    pub fn reached(&self) -> usize {
        self.runs.iter().filter(|run| run.reached.is_some()).count()
    }
}

impl Trial {
    fn new(replicate: &Replicate, errors: &HashMap<PathBuf, String>) -> Self {
        let mut trial =
            Self { seed: replicate.seed, run_dir: replicate.dir.clone(), ..Self::default() };
        let record = replicate.check().and_then(|()| Record::open(&replicate.dir));
        let summary = record.as_ref().ok().and_then(|record| record.summary.as_ref());
        if let Some(summary) = summary {
            (trial.steps, trial.seconds, trial.protocol) =
                (summary.steps, summary.seconds, summary.protocol);
            trial.findings.clone_from(&summary.findings);
        }
        match (&record, summary) {
            (Ok(record), Some(summary)) if record.finished() => {
                trial.score = summary.eval_mean.or(summary.recent_return);
                trial.returns = record.range_of_returns();
                trial.capped = record.evaluation().map_or(0, |evaluation| evaluation.capped);
                trial.reached = replicate
                    .condition
                    .threshold
                    .and_then(|threshold| reached(&record.metrics, threshold));
            }
            _ => {
                let recorded = summary.and_then(|summary| summary.error.clone());
                let unreadable = record.as_ref().err().map(ToString::to_string);
                let known = errors.get(&replicate.dir).cloned().or(recorded).or(unreadable);
                trial.error = Some(known.unwrap_or_else(|| "it did not finish".into()));
            }
        }
        trial
    }
}

/// Each run's score. One that finished with none can be ranked nowhere, and so allows no statistic.
fn outcomes(runs: &[Trial]) -> Vec<f64> {
    let missing = |run: &Trial| if run.error.is_some() { stats::FAILED } else { f64::NAN };
    runs.iter().map(|run| run.score.unwrap_or(missing(run))).collect()
}

/// The first row whose evaluation reaches `threshold` or, in a run with no evaluations along the
/// way, whose latest training episodes do.
fn reached(rows: &[Metrics], threshold: f64) -> Option<Reached> {
    let evaluated = rows.iter().any(|row| row.eval_return.is_some());
    let score =
        |end: usize| if evaluated { rows[end].eval_return } else { recent_mean(&rows[..=end]) };
    let row =
        &rows[(0..rows.len()).find(|&end| score(end).is_some_and(|score| score >= threshold))?];
    Some(Reached { steps: row.steps as f64, seconds: row.seconds })
}

/// The mean score in the fewest last rows that hold [`WINDOW`] episodes, if the last row has any.
fn recent_mean(rows: &[Metrics]) -> Option<f64> {
    rows.last()?.episode_return?;
    let (mut total, mut count) = (0.0, 0);
    for (index, row) in rows.iter().enumerate().rev() {
        let episodes =
            row.episodes.saturating_sub(rows[..index].last().map_or(0, |row| row.episodes));
        total += row.episode_return.unwrap_or(0.0) * episodes as f64;
        count += episodes;
        if count >= WINDOW {
            return Some(total / count as f64);
        }
    }
    None
}

/// A run that never got there counts as the slowest, so that failing cannot make a variant look fast.
fn median(costs: Vec<Option<f64>>) -> Option<f64> {
    let mut costs: Vec<_> = costs.into_iter().map(|cost| cost.unwrap_or(f64::INFINITY)).collect();
    costs.sort_by(f64::total_cmp);
    let middle = (costs.get(costs.len() / 2)? + costs[(costs.len() - 1) / 2]) / 2.0;
    middle.is_finite().then_some(middle)
}

fn as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(steps: u64, episodes: u64, score: f64) -> Metrics {
        Metrics {
            steps,
            episodes,
            episode_return: Some(score),
            seconds: steps as f64 / 100.0,
            ..Metrics::default()
        }
    }

    #[test]
    fn a_lucky_start_does_not_reach_a_threshold() {
        // The windows hold 2 episodes (too few), then 20 with mean 1, 28 with 3.57, and 20 with 10.
        let mut rows =
            vec![row(100, 2, 10.0), row(200, 20, 0.0), row(300, 30, 10.0), row(400, 40, 10.0)];
        let steps = |rows: &[Metrics], threshold| reached(rows, threshold).map(|cost| cost.steps);
        assert_eq!(
            [1.0, 3.5, 3.6, 10.5].map(|level| steps(&rows, level)),
            [Some(200.0), Some(300.0), Some(400.0), None]
        );
        rows[0].eval_return = Some(9.0);
        assert_eq!(reached(&rows, 9.0), Some(Reached { steps: 100.0, seconds: 1.0 }));
        assert_eq!(steps(&rows, 9.5), None);
    }

    #[test]
    fn runs_that_never_arrive_count_as_slowest() {
        assert_eq!(median(vec![Some(1.0), None, Some(5.0)]), Some(5.0));
        assert_eq!(median(vec![Some(1.0), Some(2.0), Some(4.0), None]), Some(3.0));
        assert_eq!((median(vec![Some(1.0), None]), median(Vec::new())), (None, None));
    }
}
