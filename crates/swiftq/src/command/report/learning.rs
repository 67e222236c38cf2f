//! Turns rows of metrics into the learning curves of one run, or of groups of runs.

use super::draw::{Curves, Series, Stroke};
use super::page::Page;
use crate::command::folder::Record;
use crate::monitor::Metrics;
use crate::stats::{self, Bootstrap};

/// The most points on a line. Rows beyond that are averaged into them.
const MOST_POINTS: usize = 200;
/// The places at which several runs are set side by side.
const SHARED_POINTS: usize = 80;
/// A smoothed point is the mean over this share of the points on each side.
const SMOOTHING: f64 = 0.02;
/// Enough for a band, whose edges are seen and not read.
pub(crate) const BAND: Bootstrap = Bootstrap { resamples: 1000, seed: 0 };

pub(super) type Measure = fn(&Metrics) -> Option<f64>;
type TimeAxis = (&'static str, fn(&Metrics) -> f64);
type Polyline = Vec<(f64, f64)>;

const STEPS: TimeAxis = ("steps", |row| row.steps as f64);
const SECONDS: TimeAxis = ("seconds of learning", |row| row.seconds);

/// Runs that differ only in their seeds.
pub(super) struct RunGroup {
    /// Empty for a report of one run.
    pub(super) name: String,
    pub(super) runs: Vec<Record>,
    /// How many more there were, which failed.
    pub(super) failed: usize,
}

/// Adds the plots that every report has. `prefix` begins their files' names.
pub(super) fn add_plots(page: &mut Page, groups: &[RunGroup], prefix: &str) {
    let runs = || groups.iter().flat_map(|group| &group.runs);
    let any =
        |measure: Measure| runs().flat_map(|run| &run.metrics).any(|row| measure(row).is_some());
    let all = |clock, measure| series(groups, clock, measure, true);
    let alone = groups.iter().all(|group| group.name.is_empty());
    let mut add = |name: &str, caption: &str, chart: Curves<'_>| {
        page.figure(&format!("{prefix}{name}"), chart.svg(), caption);
    };
    let by_step = |title, y, series| Curves { title, x: STEPS.0, y, series, ..Curves::default() };

    let (y, measure, caption): (_, Measure, _) = if any(|row| row.episode_return) {
        (
            "return",
            |row| row.episode_return,
            "The true score of training episodes, exploration included.",
        )
    } else {
        (
            "reward for a step",
            |row| row.step_reward,
            "No episode ended, so this is the mean reward.",
        )
    };
    add("return-by-step", caption, by_step("Learning, by step", y, all(STEPS, measure)));
    let by_second =
        Curves { x: SECONDS.0, ..by_step("Learning, by second", y, all(SECONDS, measure)) };
    add("return-by-second", "The same, against time. Evaluation is not counted.", by_second);
    if any(|row| row.eval_return) {
        let lines = series(groups, STEPS, |row| row.eval_return, false);
        let caption = "The mean score of each evaluation during training.";
        add("evaluation", caption, by_step("Evaluation", "return", lines));
    }

    let (mut predicted, mut real) =
        (all(STEPS, |row| row.predicted_return), all(STEPS, |row| row.discounted_return));
    let title = if alone {
        "Predicted and real return"
    } else {
        "Predicted (solid) and real (dashed) return"
    };
    if alone {
        predicted.iter_mut().chain(&mut real).for_each(|line| line.name.clear());
        real.iter_mut().for_each(|line| line.colour = 1);
        predicted.last_mut().into_iter().for_each(|line| line.name = "predicted Q".into());
        real.last_mut().into_iter().for_each(|line| line.name = "real return".into());
    } else {
        real.iter_mut().for_each(|line| (line.name, line.stroke) = (String::new(), Stroke::Dashed));
    }
    predicted.extend(real);
    let clipped = runs()
        .any(|run| run.setting("clip_rewards").is_some_and(|clip| clip.as_bool() == Some(true)));
    let caption = format!(
        "Q at the start of an episode, and the discounted return that followed. Q assumes greedy play and no time \
         limit, so the two can differ even where Q is right.{}",
        if clipped { " Where rewards were clipped, both are in clipped units." } else { "" }
    );
    add("values", &caption, by_step(title, "discounted return", predicted));
    let loss = Curves { log_y: true, ..by_step("Loss", "loss", all(STEPS, |row| row.loss)) };
    add(
        "loss",
        "In each model's own units. Targets move, so it need not fall as play improves.",
        loss,
    );
    let mut epsilon = series(groups, STEPS, |row| Some(row.epsilon), false);
    // Seeds agree on a schedule by design, so their agreement calls for no band.
    epsilon.iter_mut().flat_map(|line| &mut line.points).for_each(|(_, y)| y.interval = None);
    add(
        "epsilon",
        "The share of actions that are random.",
        by_step("Exploration", "epsilon", epsilon),
    );
}

fn series(groups: &[RunGroup], clock: TimeAxis, measure: Measure, smoothed: bool) -> Vec<Series> {
    let mut series = Vec::new();
    for (colour, RunGroup { name, runs, failed }) in groups.iter().enumerate() {
        let mut lines: Vec<_> = runs.iter().map(|run| line(&run.metrics, clock, measure)).collect();
        lines.retain(|line| !line.is_empty());
        if smoothed {
            let raw = lines.iter().filter(|_| name.is_empty());
            series.extend(raw.map(|raw| Series::plain("", colour, raw).stroke(Stroke::Faint)));
            lines = lines.iter().map(|line| smooth(line)).collect();
        }
        let name = match lines.len() {
            some if some == runs.len() + failed || name.is_empty() => name.clone(),
            some => format!("{name} ({some} of {} runs)", runs.len() + failed),
        };
        series.push(match lines.as_slice() {
            [only] => Series::plain(&name, colour, only),
            lines => Series::banded(&name, colour, band(lines)),
        });
    }
    series
}

fn line(rows: &[Metrics], (_, clock): TimeAxis, measure: Measure) -> Polyline {
    let points = rows.iter().filter_map(|row| Some((clock(row), measure(row)?)));
    let points: Polyline = points.filter(|(x, y)| x.is_finite() && y.is_finite()).collect();
    points.chunks(points.len().div_ceil(MOST_POINTS).max(1)).map(centre).collect()
}

fn centre(points: &[(f64, f64)]) -> (f64, f64) {
    let count = points.len() as f64;
    points.iter().fold((0.0, 0.0), |(xs, ys), (x, y)| (xs + x / count, ys + y / count))
}

/// The window narrows towards the ends, so that it stays centred and a trend is not shifted.
fn smooth(line: &[(f64, f64)]) -> Polyline {
    let widest = (line.len() as f64 * SMOOTHING).round() as usize;
    let smoothed = |at: usize| {
        let reach = widest.min(at).min(line.len() - 1 - at);
        (line[at].0, centre(&line[at - reach..=at + reach]).1)
    };
    (0..line.len()).map(smoothed).collect()
}

/// The mean of `lines` with its interval, over the stretch that all of them cover. Lines that share
/// no stretch, as a single row from each run does in seconds, give the mean of their last points.
fn band(lines: &[Polyline]) -> Vec<(f64, stats::Estimate)> {
    let start = lines.iter().map(|line| line[0].0).fold(f64::MIN, f64::max);
    let (ends, lasts): (Vec<_>, Vec<_>) = lines.iter().map(|line| line[line.len() - 1]).unzip();
    let end = ends.iter().copied().fold(f64::MAX, f64::min);
    if lines.is_empty() || start >= end {
        return stats::mean(&ends).zip(BAND.mean(&lasts)).into_iter().collect();
    }
    let possible = stats::range(lines.iter().flatten().map(|point| point.1));
    let point = |index: usize| {
        let x = start + (end - start) * index as f64 / (SHARED_POINTS - 1) as f64;
        let heights: Vec<_> = lines.iter().map(|line| height(line, x)).collect();
        Some((x, BAND.mean_within(&heights, possible)?))
    };
    (0..SHARED_POINTS).filter_map(point).collect()
}

fn height(line: &[(f64, f64)], x: f64) -> f64 {
    let after = line.partition_point(|point| point.0 < x).min(line.len() - 1);
    let ((x0, y0), (x1, y1)) = (line[after.saturating_sub(1)], line[after]);
    if x1 > x0 { y0 + (y1 - y0) * (x - x0) / (x1 - x0) } else { y1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn smoothing_keeps_a_trend_and_spreads_a_spike() {
        let line: Polyline =
            (0..100).map(|x| (x.into(), f64::from(if x == 50 { 60 } else { x }))).collect();
        for (x, y) in smooth(&line) {
            let spike = if (48.0..=52.0).contains(&x) { 2.0 } else { 0.0 };
            assert!((y - x - spike).abs() < 1e-9, "{x}: {y}");
        }
    }

    #[test]
    fn a_band_covers_only_what_every_run_reached() {
        let band =
            band(&[vec![(0.0, 0.0), (10.0, 10.0)], vec![(2.0, 4.0), (6.0, 8.0), (20.0, 36.0)]]);
        let ends = [band[0], band[band.len() - 1]].map(|(x, y)| (x, y.value));
        assert_eq!(ends, [(2.0, 3.0), (10.0, 13.0)]);
    }

    #[test]
    fn a_band_does_not_vanish_where_a_few_seeds_agree() {
        let band = band(&[vec![(0.0, 0.0), (1.0, 1.0)], vec![(0.0, 0.5), (1.0, 1.0)]]);
        // Two wins in two tries leave any chance above the square root of 2.5% open.
        assert_eq!(format!("{:.3}", band[band.len() - 1].1), "1.000 [0.158, 1.000]");
    }
}
