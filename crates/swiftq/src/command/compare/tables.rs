//! Writes a comparison's results as JSON and CSV.

use std::path::Path;

use super::{Comparison, Group, Reached, Trial};
use crate::stats::Estimate;
use crate::{Result, file_io};

const GROUP_COLUMNS: &str = "env,variant,seeds,finished,scored,mean,mean_low,mean_high,iqm,iqm_low,iqm_high,\
    beats_first,beats_first_low,beats_first_high,threshold,reached,steps_to_threshold,seconds_to_threshold";
const RUN_COLUMNS: &str =
    "env,variant,seed,score,steps,seconds,steps_to_threshold,seconds_to_threshold,error,run_dir";

pub(super) fn write(comparison: &Comparison, dir: &Path) -> Result<()> {
    let groups = || comparison.groups.iter();
    write_csv(&dir.join("comparison.csv"), GROUP_COLUMNS, groups().map(group_row))?;
    let runs = groups().flat_map(|group| group.runs.iter().map(move |run| run_row(group, run)));
    write_csv(&dir.join("runs.csv"), RUN_COLUMNS, runs)?;
    file_io::replace(&dir.join("comparison.json"), |file| {
        serde_json::to_writer_pretty(&mut *file, comparison)?;
        writeln!(file)
    })
}

fn write_csv(
    path: &Path,
    columns: &str,
    mut rows: impl Iterator<Item = Vec<String>>,
) -> Result<()> {
    file_io::replace(path, |file| {
        let mut writer = csv::Writer::from_writer(file);
        writer.write_record(columns.split(','))?;
        rows.try_for_each(|row| writer.write_record(row))?;
        writer.flush()
    })
}

fn group_row(group: &Group) -> Vec<String> {
    let mut row = vec![text(&group.env), text(&group.variant)];
    row.extend(
        [group.runs.len(), group.finished(), group.scores().len()].map(|count| count.to_string()),
    );
    row.extend(
        [group.mean, group.interquartile_mean, group.beats_first].into_iter().flat_map(estimate),
    );
    row.extend([group.threshold, group.threshold.map(|_| group.reached() as f64)].map(number));
    row.extend(cost(group.median_reached));
    row
}

fn run_row(group: &Group, run: &Trial) -> Vec<String> {
    let mut row =
        vec![text(&group.env), text(&group.variant), run.seed.to_string(), number(run.score)];
    row.extend([run.steps.to_string(), run.seconds.to_string()]);
    row.extend(cost(run.reached));
    row.extend([
        text(run.error.as_deref().unwrap_or_default()),
        text(&run.run_dir.to_string_lossy()),
    ]);
    row
}

fn estimate(estimate: Option<Estimate>) -> [String; 3] {
    let end = |side: usize| Some(estimate?.interval?[side]);
    [estimate.map(|estimate| estimate.value), end(0), end(1)].map(number)
}

fn cost(reached: Option<Reached>) -> [String; 2] {
    [reached.map(|cost| cost.steps), reached.map(|cost| cost.seconds)].map(number)
}

fn number(value: Option<f64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Text that a spreadsheet will not take for a formula.
fn text(text: &str) -> String {
    let quote = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{quote}{text}")
}
