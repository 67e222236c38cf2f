//! `swiftq compare`.

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::output::{self, Facts, duration, grouped, score};
use super::progress::Progress;
use super::{Host, arguments, flags};
use crate::command::compare::{Comparison, Experiment, Group, Variant};
use crate::command::host::quote;
use crate::command::report;
use crate::error::refuse;
use crate::options::{Value, ambiguity, canonical};
use crate::stats::{self, Estimate};
use crate::{Error, Result};

pub(super) fn command() -> Command {
    let envs = Arg::new("envs").value_name("ENV").num_args(1..).required(true);
    let vary = "An option and its values, such as gamma=0.9,0.99 or 'net_arch=[64,64],[256]'. May be repeated";
    let threshold = "Time each run to this score. Give one, or one for each environment";
    Command::new("compare")
        .about("Run many seeds of several variants on every core, and compare them")
        .after_help("Finished runs are kept, so repeating a command does only what is missing.")
        .args([
            envs.help("Built-in environments, text maps or Gymnasium ids"),
            arguments::flag("presets", "A,B", "The named algorithms")
                .alias("preset")
                .value_delimiter(',')
                .action(ArgAction::Append),
            arguments::flag("vary", "KEY=V1,V2", vary).action(ArgAction::Append),
            arguments::count_flag("seeds", "How many seeds, counting up from --seed or 0")
                .required(true),
            arguments::path_flag("out", "DIR", "The folder for the runs and the results")
                .required(true),
            arguments::flag("threshold", "X", threshold)
                .allow_hyphen_values(true)
                .value_delimiter(',')
                .value_parser(value_parser!(f64)),
            arguments::count_flag(
                "jobs",
                "The most runs at once [default: one for each core, within memory]",
            ),
            arguments::flag("ray", "ADDRESS", "Run on this Ray cluster"),
            arguments::json(),
        ])
        .args(flags::all())
        .mut_arg("seed", |seed| seed.help("The first seed [default: 0]").long_help(None))
        .mut_arg("threads", |threads| {
            threads.help("The threads for each run [default: 1]").long_help(None)
        })
}

pub(super) fn run(matches: &ArgMatches, host: &dyn Host) -> Result<()> {
    let mut progress = None;
    let out = arguments::path(matches, "out").expect("the folder is required");
    let comparison = experiment(matches)?.run(out, host, move |ended, total| {
        let progress = progress.get_or_insert_with(|| Progress::new(0, total as u64, "runs"));
        progress.show(ended as u64, |_| String::new());
    });
    if matches!(comparison, Err(Error::Interrupted)) {
        output::note("Stopped. Finished runs are kept, and the same command does the rest.");
    }
    let comparison = comparison?;
    if matches.get_flag("json") {
        output::print(&serde_json::json!(comparison).to_string())?;
    } else {
        show(&comparison)?;
    }
    match comparison.failed {
        0 => Ok(()),
        failed => Err(Error::Resource(format!(
            "{failed} of the runs failed, and count as losses; the same command tries them again"
        ))),
    }
}

fn experiment(matches: &ArgMatches) -> Result<Experiment> {
    let all = |name| matches.get_many::<String>(name).into_iter().flatten().map(String::as_str);
    let vary = all("vary").map(parse_axis).collect::<Result<Vec<_>>>()?;
    let fixed = flags::given(matches)?;
    if let Some((name, _)) = vary.iter().find(|(name, _)| fixed.has(&canonical(name))) {
        refuse!("`{name}` is both set and varied; remove one");
    }
    let variants =
        Variant::grid(&flags::over_config(matches)?, &all("presets").collect::<Vec<_>>(), &vary)?;
    let count = |name| matches.get_one::<u64>(name).copied();
    Ok(Experiment {
        thresholds: matches.get_many("threshold").into_iter().flatten().copied().collect(),
        jobs: count("jobs").map(|jobs| jobs as usize),
        ray: arguments::text(matches, "ray").map(str::to_owned),
        command: Some(as_typed(matches)),
        ..Experiment::new(all("envs"), variants, count("seeds").unwrap_or_default())
    })
}

/// The command that was given, for a shell.
fn as_typed(matches: &ArgMatches) -> String {
    let (mut words, command) = (vec!["swiftq compare".to_owned()], command());
    for arg in command.get_arguments().filter(|arg| arg.get_id() != "json") {
        for values in matches.get_raw_occurrences(arg.get_id().as_str()).into_iter().flatten() {
            let values: Vec<_> = values.map(|value| value.to_string_lossy()).collect();
            match arg.get_long() {
                Some(flag) => words.push(format!("--{flag} {}", quote(&values.join(",")))),
                None => words.extend(values.iter().map(|env| quote(env))),
            }
        }
    }
    words.join(" ")
}

/// Reads `KEY=V1,V2`. A value is TOML, or else whatever the option's flag takes.
fn parse_axis(text: &str) -> Result<(&str, Vec<Value>)> {
    let Some((name, values)) = text.split_once('=') else {
        refuse!("--vary takes an option and its values, as in `gamma=0.9,0.99`, not `{text}`")
    };
    if let Some(doubt) = ambiguity::list_doubt(values, false) {
        refuse!("in `--vary {name}`, {doubt}");
    }
    let mut depth = 0;
    let between_values = |c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    };
    let values = values.split(between_values).map(str::trim).filter(|value| !value.is_empty());
    let read = |text: &str| text.parse().ok().filter(|_| !text.ends_with(".000"));
    Ok((name, values.map(|value| read(value).unwrap_or_else(|| value.into())).collect()))
}

fn show(comparison: &Comparison) -> Result<()> {
    for groups in comparison.groups.chunk_by(|a, b| a.env == b.env) {
        output::print(&table(groups))?;
    }
    let mut facts = Facts::default();
    facts.add("Intervals", "95%, over seeds");
    for group in &comparison.groups {
        add_remarks(&mut facts, group);
    }
    let kept =
        comparison.groups.iter().map(|group| group.runs.len()).sum::<usize>() - comparison.ran;
    facts.add(
        "Runs",
        format!(
            "{} run and {kept} kept from before, in {}",
            comparison.ran,
            duration(comparison.seconds)
        ),
    );
    if comparison.outdated > 0 {
        let unused = "from before the environment or swiftq changed, left in place and not used";
        facts.add("Outdated", format!("{} finished runs {unused}", comparison.outdated));
    }
    facts.add("Results", comparison.dir.display());
    facts.add("Report", comparison.dir.join(report::FILE_NAME).display());
    facts.print()
}

/// The table of one environment's variants.
fn table(groups: &[Group]) -> String {
    let first = &groups[0];
    let mut header =
        vec![first.env.clone(), "Seeds".into(), "Mean".into(), "Interquartile mean".into()];
    header.extend((groups.len() > 1).then(|| "Chance to beat first".into()));
    if let Some(threshold) = first.threshold {
        header.extend([
            format!("Reached {threshold}"),
            "Median steps".into(),
            "Median time".into(),
        ]);
    }
    let rows = groups.iter().map(|group| {
        let seeds = format!("{}/{}", group.scores().len(), group.runs.len());
        let mut row = vec![
            group.variant.clone(),
            seeds,
            interval(group.mean),
            interval(group.interquartile_mean),
        ];
        row.extend(
            (groups.len() > 1)
                .then(|| group.beats_first.map_or("-".into(), |chance| chance.to_string())),
        );
        if group.threshold.is_some() {
            row.push(format!("{}/{}", group.reached(), group.runs.len()));
            row.push(group.median_reached.map_or("-".into(), |cost| grouped(cost.steps as u64)));
            row.push(group.median_reached.map_or("-".into(), |cost| duration(cost.seconds)));
        }
        row
    });
    let rows: Vec<_> = [header].into_iter().chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:<width$}  ")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

fn interval(estimate: Option<Estimate>) -> String {
    match estimate {
        None => "-".into(),
        Some(Estimate { value, interval: None }) => score(value),
        Some(Estimate { value, interval: Some([low, high]) }) => {
            format!("{} [{}, {}]", score(value), score(low), score(high))
        }
    }
}

/// All that a group's row leaves unsaid. Runs with the same kind of remark share a line.
fn add_remarks(facts: &mut Facts, group: &Group) {
    let name = format!("{} on {}", group.variant, group.env);
    let mut remarks = BTreeMap::<_, (String, Vec<String>)>::new();
    for run in &group.runs {
        let mut add = |label: &'static str, kind: String, text: String| {
            remarks.entry((label, kind)).or_insert((text, Vec::new())).1.push(run.seed.to_string());
        };
        match &run.error {
            Some(error) => add("Failed", error.clone(), error.clone()),
            None if run.score.is_none() => {
                add("No score", String::new(), "no episode ended".into())
            }
            None if run.capped > 0 => {
                add("Capped", String::new(), "some evaluation episodes never ended".into())
            }
            None => {}
        }
        for finding in &run.findings {
            add("Finding", format!("{:?}", std::mem::discriminant(finding)), finding.to_string());
        }
    }
    for ((label, _), (text, seeds)) in remarks {
        facts.add(label, format!("{name}, seed {}: {text}", seeds.join(", ")));
    }
    if let (None, Some(mean)) = (group.mean, stats::mean(&group.scores())) {
        let mean = score(mean);
        facts.add(
            "No mean",
            format!("{name}: not every seed has a score. Those that do average {mean}"),
        );
    }
    if !group.evaluated {
        facts.add(
            "Scores",
            format!("{name}: the latest 100 training episodes, since evaluation is off"),
        );
    }
    if let Some(atari) = group.protocol.and_then(|protocol| protocol.atari) {
        facts.add("Atari", format!("{name}: {}", output::atari(atari)));
    }
}
