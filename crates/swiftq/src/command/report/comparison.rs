//! The report of a set of runs.

use std::collections::BTreeMap;

use super::draw::{Whiskers, value_map};
use super::groups::{EnvRuns, Sorted, plain};
use super::learning::{RunGroup, add_plots};
use super::page::Page;
use super::run::{grid_and_policy, grid_values, notes};
use super::text::{estimate, number};
use crate::command::folder::Record;
use crate::options::Value;
use crate::stats::{self, Bootstrap};

pub(super) fn page(sorted: &Sorted, command: Option<&str>) -> Page {
    let Sorted { environments, left_out } = sorted;
    let groups = || environments.iter().flat_map(|environment| &environment.groups);
    let counted: usize = groups().map(|group| group.runs.len()).sum();
    let title = match environments.as_slice() {
        [only] => format!("Comparison on {}", only.name),
        _ => "Comparison".into(),
    };
    let mut page = Page::new(
        title,
        format!("Finished runs: {counted}. Brackets and bands are 95% intervals over seeds."),
    );
    if !left_out.is_empty() {
        page.note(format!(
            "Left out of the curves and scores: {} of the {} runs. They are listed at the end. One that \
             failed loses to every other, and leaves its variant with no mean.",
            left_out.len(),
            left_out.len() + counted
        ));
    }
    for (index, environment) in environments.iter().enumerate() {
        let prefix =
            if environments.len() > 1 { format!("env{}-", index + 1) } else { String::new() };
        page.heading(if environments.len() > 1 { &environment.name } else { "Results" });
        add_results(&mut page, &environment.groups, &prefix);
        add_plots(&mut page, &environment.groups, &prefix);
        add_grids(&mut page, &environment.groups, &prefix);
    }
    if !left_out.is_empty() {
        page.heading("Runs left out");
        left_out.iter().for_each(|run| page.note(format!("{}: {}", run.dir.display(), run.reason)));
    }
    page.heading("Repeat it");
    if let Some(command) = command {
        page.command(command);
    } else {
        page.text("Each line repeats one seed of one variant. Add --seed for the others.");
        page.command(groups().map(|group| group.runs[0].command()).collect::<Vec<_>>().join("\n"));
    }
    environments.iter().for_each(|environment| add_settings(&mut page, environment));
    page
}

fn add_results(page: &mut Page, groups: &[RunGroup], prefix: &str) {
    let evaluated =
        groups.iter().flat_map(|group| &group.runs).all(|run| run.evaluation().is_some());
    let score = |run: &Record| {
        run.summary
            .as_ref()
            .and_then(|end| if evaluated { end.eval_mean } else { end.recent_return })
    };
    let scores = |group: &RunGroup| {
        let finished = group.runs.iter().map(|run| score(run).unwrap_or(f64::NAN));
        finished.chain(vec![stats::FAILED; group.failed]).collect()
    };
    let scores: Vec<Vec<_>> = groups.iter().map(scores).collect();
    let x = if evaluated {
        "mean return of the final policy"
    } else {
        "mean return of the last training episodes"
    };
    let (bootstrap, show) =
        (Bootstrap::default(), |value: Option<_>| value.map_or("-".into(), estimate));
    let possible = |group: &RunGroup| {
        stats::range(group.runs.iter().filter_map(Record::range_of_returns).flatten())
    };
    let means =
        groups.iter().zip(&scores).map(|(group, own)| bootstrap.mean_within(own, possible(group)));
    let means: Vec<_> = means.collect();
    let row = |(index, (group, own)): (usize, (&RunGroup, &Vec<f64>))| {
        let seconds: Vec<_> =
            group.runs.iter().filter_map(|run| Some(run.summary.as_ref()?.seconds)).collect();
        let scored = own.iter().filter(|score| score.is_finite()).count();
        vec![
            group.name.clone(),
            if scored == own.len() {
                scored.to_string()
            } else {
                format!("{scored} of {}", own.len())
            },
            show(means[index]),
            show(bootstrap.interquartile_mean_within(own, possible(group))),
            show(bootstrap.probability_of_improvement(own, &scores[0]).filter(|_| index > 0)),
            stats::mean(&seconds).map_or("-".into(), number),
        ]
    };
    page.text(format!("A run's score is the {x}. Curves from training are smoothed."));
    let heading = [
        "Variant",
        "Seeds",
        "Mean",
        "Interquartile mean",
        "Chance of beating the first",
        "Seconds a run",
    ];
    page.table(&heading, groups.iter().zip(&scores).enumerate().map(row));
    groups.iter().for_each(|group| add_findings(page, group));
    let rows = groups
        .iter()
        .zip(&scores)
        .zip(means)
        .map(|((group, own), mean)| (group.name.as_str(), own.as_slice(), mean));
    let chart = Whiskers { title: "Final scores", x, rows: rows.collect() };
    page.figure(
        &format!("{prefix}scores"),
        chart.svg(),
        "A dot for each seed, and the mean with its interval.",
    );
}

/// Gives each kind of finding once, in the words of the first run that had it.
fn add_findings(page: &mut Page, group: &RunGroup) {
    let mut kinds = BTreeMap::new();
    for note in group.runs.iter().flat_map(notes) {
        let kind = note.replace(|letter: char| !letter.is_alphabetic(), "");
        kinds.entry(kind).or_insert((note, 0)).1 += 1;
    }
    for (note, runs) in kinds.into_values() {
        page.note(format!("{}, in {runs} of {} runs: {note}", group.name, group.runs.len()));
    }
}

fn add_grids(page: &mut Page, groups: &[RunGroup], prefix: &str) {
    for (index, RunGroup { name, runs, .. }) in groups.iter().enumerate() {
        let map = grid_and_policy(&runs[0]).and_then(|found| {
            found
                .map(|(grid, policy)| Ok(value_map(name, &grid, &grid_values(&grid, &policy)?)))
                .transpose()
        });
        let seed = runs[0].setting("seed").map_or("unknown".into(), plain);
        match map {
            Ok(None) => {}
            Ok(Some(map)) => page.figure(
                &format!("{prefix}grid{}", index + 1),
                map,
                format!("The best Q-value in each cell and its move, for seed {seed}."),
            ),
            Err(error) => page.note(format!("{name} has no map of its values: {error}")),
        }
    }
}

fn add_settings(page: &mut Page, environment: &EnvRuns) {
    page.heading(format!("Settings on {}", environment.name));
    let (shared, differing): (Vec<_>, Vec<_>) = environment
        .settings()
        .partition(|(_, values)| values.iter().all(|value| *value == values[0]));
    let show = |value: Option<&Value>| value.map_or("-".into(), plain);
    let names = environment.groups.iter().map(|group| group.name.as_str());
    let row = |(name, values): (&str, Vec<_>)| {
        [name.into()].into_iter().chain(values.into_iter().map(show)).collect()
    };
    let seeds = ["seeds".into()].into_iter().chain(environment.groups.iter().map(seeds)).collect();
    let heading: Vec<_> = ["Setting"].into_iter().chain(names).collect();
    page.table(&heading, differing.into_iter().map(row).chain([seeds]));
    page.settings(
        shared.into_iter().map(|(name, values)| (name.into(), show(values[0]))).collect(),
    );
}

/// A group's seeds, with those in a row written as a range.
fn seeds(group: &RunGroup) -> String {
    let mut seeds: Vec<_> =
        group.runs.iter().filter_map(|run| Some(run.summary.as_ref()?.seed)).collect();
    seeds.sort_unstable();
    let range = |row: &[u64]| match row {
        [first, .., last] => format!("{first} to {last}"),
        _ => row[0].to_string(),
    };
    seeds.chunk_by(|a, b| b - a == 1).map(range).collect::<Vec<_>>().join(", ")
}
