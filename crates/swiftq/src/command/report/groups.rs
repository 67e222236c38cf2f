//! Sorts runs by environment, and then by their settings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::FailedRun;
use super::learning::RunGroup;
use crate::command::folder::{Record, Status};
use crate::options::{SCHEMA, Value};
use crate::{Options, Result};

pub(super) struct Sorted {
    pub(super) environments: Vec<EnvRuns>,
    pub(super) left_out: Vec<FailedRun>,
}

pub(super) struct EnvRuns {
    pub(super) name: String,
    /// Tells apart two maps of one name.
    map: Option<String>,
    /// Tells apart the runs of comparisons from before and after the environment or swiftq changed.
    origin: Option<String>,
    /// None is empty.
    pub(super) groups: Vec<RunGroup>,
}

impl Sorted {
    pub(super) fn read(runs: &[PathBuf], failed: &[FailedRun]) -> Result<Self> {
        let mut sorted = Self { environments: Vec::new(), left_out: failed.to_vec() };
        for dir in runs.iter().filter(|&dir| failed.iter().all(|failure| failure.dir != *dir)) {
            let run = Record::open(dir)?;
            let map = Options::load(dir.join(Record::CONFIG))?.map().map(str::to_owned);
            if let Some(reason) = why_unfinished(&run).or_else(|| sorted.add(run, map)) {
                sorted.left_out.push(FailedRun { dir: dir.clone(), reason });
            }
        }
        for dir in
            runs.iter().chain(failed.iter().map(|failure| &failure.dir)).collect::<BTreeSet<_>>()
        {
            sorted.count_if_failed(dir, failed.iter().any(|failure| failure.dir == *dir));
        }
        let names: Vec<_> = sorted.environments.iter().map(|known| known.name.clone()).collect();
        for (index, environment) in sorted.environments.iter_mut().enumerate() {
            environment.name_groups();
            let own = &names[index];
            let among = |names: &[String]| names.iter().filter(|&name| name == own).count();
            if among(&names) > 1 {
                environment.name += &format!(" (version {})", among(&names[..=index]));
            }
        }
        Ok(sorted)
    }

    /// Counts a run that failed against the group that it would have joined. One that left no files
    /// is `known` to have failed only by its comparison.
    fn count_if_failed(&mut self, dir: &Path, known: bool) {
        let is_left_out = self.left_out.iter().any(|run| run.dir == dir);
        let run = is_left_out.then(|| Record::open(dir).ok()).flatten();
        let status = run.as_ref().and_then(|run| Some(run.summary.as_ref()?.status));
        if !known && status != Some(Status::Failed) {
            return;
        }
        let belongs = |group: &&mut RunGroup| match &run {
            Some(run) if !known => {
                let own = &group.runs[0];
                own.env == run.env
                    && agree(origin(&own.dir), origin(dir))
                    && settings(own).eq(settings(run))
                    && group.runs.iter().all(|own| own.setting("seed") != run.setting("seed"))
            }
            _ => group.runs[0].dir.parent() == dir.parent(),
        };
        let mut groups = self.environments.iter_mut().flat_map(|known| &mut known.groups);
        groups.find(belongs).into_iter().for_each(|group| group.failed += 1);
    }

    /// Adds a run to its group, or says why not.
    fn add(&mut self, run: Record, map: Option<String>) -> Option<String> {
        let (name, origin) = (environment(&run), origin(&run.dir));
        let known = self.environments.iter().position(|known| {
            (&known.name, &known.map) == (&name, &map) && agree(known.origin.as_deref(), origin)
        });
        let at = known.unwrap_or_else(|| {
            self.environments.push(EnvRuns { name, map, origin: None, groups: Vec::new() });
            self.environments.len() - 1
        });
        if let Some(origin) = origin {
            self.environments[at].origin = Some(origin.to_owned());
        }
        let groups = &mut self.environments[at].groups;
        let Some(group) =
            groups.iter_mut().find(|group| settings(&group.runs[0]).eq(settings(&run)))
        else {
            groups.push(RunGroup { name: String::new(), runs: vec![run], failed: 0 });
            return None;
        };
        // Counted twice, it would make the intervals narrower than they are.
        if let Some(twin) =
            group.runs.iter().find(|other| other.setting("seed") == run.setting("seed"))
        {
            return Some(format!("it has the settings and the seed of {}", twin.dir.display()));
        }
        group.runs.push(run);
        None
    }
}

impl EnvRuns {
    /// Each setting that any group has, in the order of a config file, with its value in each group.
    pub(super) fn settings(&self) -> impl Iterator<Item = (&'static str, Vec<Option<&Value>>)> {
        let names = SCHEMA.iter().map(|option| option.name).filter(|&name| name != "seed");
        let values =
            |name| self.groups.iter().map(|group| group.runs[0].setting(name)).collect::<Vec<_>>();
        let all = ["preset"].into_iter().chain(names).map(move |name| (name, values(name)));
        all.filter(|(_, values)| values.iter().any(Option::is_some))
    }

    /// Names each group by its preset, and by what sets it apart from the others of that preset.
    fn name_groups(&mut self) {
        let preset =
            |group: &RunGroup| group.runs[0].setting("preset").map_or("default".into(), plain);
        let name = |group: &RunGroup| {
            let kin: Vec<_> =
                self.groups.iter().filter(|other| preset(other) == preset(group)).collect();
            let varies = |(name, value): &&(&str, Value)| {
                kin.iter()
                    .any(|other| other.runs[0].setting(name).is_some_and(|theirs| theirs != value))
            };
            let own = settings(&group.runs[0])
                .filter(varies)
                .map(|(name, value)| format!("{name}={}", plain(value)));
            let needs_preset = kin.len() == 1 || kin.len() < self.groups.len();
            needs_preset
                .then(|| preset(group))
                .into_iter()
                .chain(own)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let names: Vec<_> = self.groups.iter().map(name).collect();
        self.groups.iter_mut().zip(names).for_each(|(group, name)| group.name = name);
    }
}

/// The second half of the digest of a comparison's run. A run made by itself has none.
fn origin(run: &Path) -> Option<&str> {
    Record::digest_of(run.parent()?).map(|digest| &digest[8..])
}

/// Runs made by themselves are taken to be of the same environment as any others of its name.
fn agree(a: Option<&str>, b: Option<&str>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a == b)
}

fn settings(run: &Record) -> impl Iterator<Item = &(&'static str, Value)> {
    run.config.iter().filter(|(name, _)| *name != "seed")
}

pub(super) fn environment(run: &Record) -> String {
    run.env.clone().unwrap_or("An environment with no id".into())
}

pub(super) fn why_unfinished(run: &Record) -> Option<String> {
    let Some(summary) = &run.summary else {
        return Some("it is still running, or was killed".into());
    };
    match summary.status {
        Status::Finished => None,
        Status::Interrupted => Some(format!("it was stopped at step {}", summary.steps)),
        Status::Failed => Some(summary.error.clone().unwrap_or("it failed".into())),
    }
}

/// A setting's value as a flag would take it.
pub(super) fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(plain).collect::<Vec<_>>().join(",")
        }
        Value::Float(number) if *number != 0.0 && number.abs() < 1e-4 => format!("{number:e}"),
        other => other.to_string(),
    }
}
