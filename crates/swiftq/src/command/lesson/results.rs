//! What seeds measured, and what can be said of it.

use crate::command::report::BAND;
use crate::command::report::draw::{Curves, Series};
use crate::command::report::text::estimate;
use crate::stats::{self, Bootstrap, Estimate};
use crate::{Evaluation, Policy};

/// `N` measures of one run, at each of some steps.
pub(super) type Points<const N: usize> = Vec<(u64, [f64; N])>;

/// The measures of every seed of one variant.
pub(super) struct Tracks<const N: usize> {
    pub(super) name: String,
    runs: Vec<Points<N>>,
    /// The first seed's final policy.
    policy: Option<Policy>,
}

/// One number from each seed of a variant.
pub(super) struct Scores {
    name: String,
    pub(super) values: Vec<f64>,
}

impl<const N: usize> Tracks<N> {
    pub(super) fn new(name: &str, runs: Vec<(Points<N>, Option<Policy>)>) -> Self {
        let (runs, policies): (_, Vec<_>) = runs.into_iter().unzip();
        Self { name: name.into(), runs, policy: policies.into_iter().flatten().next() }
    }

    pub(super) fn policy(&self) -> &Policy {
        self.policy.as_ref().expect("a lab keeps the first seed's policy")
    }

    /// The steps in each run.
    pub(super) fn steps(&self) -> u64 {
        self.runs[0].last().map_or(0, |point| point.0)
    }

    /// A measure at the last check that is not after `step`, or at the first.
    pub(super) fn at(&self, measure: usize, step: u64) -> Scores {
        let check = self.runs[0].partition_point(|point| point.0 <= step).saturating_sub(1);
        Scores::new(&self.name, self.runs.iter().map(|run| run[check].1[measure]))
    }

    pub(super) fn last(&self, measure: usize) -> Scores {
        self.at(measure, u64::MAX)
    }

    /// A measure's mean over the checks after `step`.
    pub(super) fn after(&self, measure: usize, step: u64) -> Scores {
        let mean = |run: &Points<N>| {
            let late: Vec<_> =
                run.iter().filter(|point| point.0 > step).map(|point| point.1[measure]).collect();
            stats::mean(&late).unwrap_or(f64::NAN)
        };
        Scores::new(&self.name, self.runs.iter().map(mean))
    }

    pub(super) fn series(&self, measure: usize, colour: usize) -> Series {
        let point =
            |&(step, _): &(u64, _)| Some((step as f64, BAND.mean(&self.at(measure, step).values)?));
        Series::banded(&self.name, colour, self.runs[0].iter().filter_map(point).collect())
    }
}

/// A chart of one measure by step, with a line for each variant.
pub(super) fn curves<'a, const N: usize>(
    title: &'a str,
    y: &'a str,
    variants: &[Tracks<N>],
    measure: usize,
) -> Curves<'a> {
    let series = variants
        .iter()
        .enumerate()
        .map(|(colour, tracks)| tracks.series(measure, colour))
        .collect();
    Curves { title, x: "steps", y, series, ..Curves::default() }
}

impl Scores {
    pub(super) fn new(name: &str, values: impl IntoIterator<Item = f64>) -> Self {
        Self { name: name.into(), values: values.into_iter().collect() }
    }

    pub(super) fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The mean, with its interval.
    pub(super) fn mean(&self) -> String {
        Bootstrap::default().mean(&self.values).map_or("-".into(), estimate)
    }

    /// The same, where the usual three figures would hide the differences.
    pub(super) fn mean_to_hundredths(&self) -> String {
        Bootstrap::default().mean(&self.values).map_or("-".into(), |mean| format!("{mean:.2}"))
    }

    /// A sentence on how `what` differs between these and the `other` scores.
    pub(super) fn versus(&self, other: &Self, what: &str) -> String {
        let gap = Bootstrap::default().difference(&self.values, &other.values);
        verdict(what, &self.name, &format!("“{}”", other.name), gap)
    }

    /// A sentence on how `what` differs from a known `level`, which is called `truth`.
    pub(super) fn against(&self, level: f64, truth: &str, what: &str) -> String {
        let gaps: Vec<_> = self.values.iter().map(|value| value - level).collect();
        verdict(what, &self.name, truth, Bootstrap::default().mean(&gaps))
    }
}

fn verdict(what: &str, name: &str, other: &str, gap: Option<Estimate>) -> String {
    match gap {
        Some(gap) if gap.is_above(0.0) => {
            format!("{what}: “{name}” is above {other} by {}.", estimate(gap))
        }
        Some(gap) if gap.is_below(0.0) => {
            let size = Estimate {
                value: -gap.value,
                interval: gap.interval.map(|[low, high]| [-high, -low]),
            };
            format!("{what}: “{name}” is below {other} by {}.", estimate(size))
        }
        Some(gap) => format!(
            "{what}: the gap between “{name}” and {other}, {}, is within noise.",
            estimate(gap)
        ),
        None => format!("{what}: “{name}” and {other} could not be compared."),
    }
}

/// The percentage of Gridworld games that reached the goal: 10 for that move, and -1 for each other.
pub(super) fn wins(games: &Evaluation) -> f64 {
    let won = games
        .returns
        .iter()
        .zip(&games.lengths)
        .filter(|&(&score, &moves)| score == 11.0 - moves as f64);
    100.0 * won.count() as f64 / games.returns.len() as f64
}
