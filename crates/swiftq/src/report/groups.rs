//! Sorts runs by environment, and then by their settings.

use std::path::PathBuf;

use super::Failure;
use super::learning::Group;
use crate::folder::{Record, Status};
use crate::options::{SCHEMA, Value};
use crate::{Options, Result};

pub(super) struct Sorted {
    pub(super) environments: Vec<Environment>,
    pub(super) left_out: Vec<Failure>,
}

pub(super) struct Environment {
    pub(super) name: String,
    /// Tells apart two maps of one name.
    map: Option<String>,
    /// None is empty.
    pub(super) groups: Vec<Group>,
}

impl Sorted {
    pub(super) fn read(runs: &[PathBuf], failed: &[Failure]) -> Result<Self> {
        let mut sorted = Self { environments: Vec::new(), left_out: failed.to_vec() };
        for dir in runs.iter().filter(|&dir| failed.iter().all(|failure| failure.dir != *dir)) {
            let run = Record::open(dir)?;
            let map = Options::load(dir.join(Record::CONFIG))?.map().map(str::to_owned);
            if let Some(reason) = why_unfinished(&run).or_else(|| sorted.add(run, map)) {
                sorted.left_out.push(Failure { dir: dir.clone(), reason });
            }
        }
        sorted.environments.iter_mut().for_each(Environment::name_groups);
        Ok(sorted)
    }

    /// Adds a run to its group, or says why not.
    fn add(&mut self, run: Record, map: Option<String>) -> Option<String> {
        let name = environment(&run);
        let known =
            self.environments.iter().position(|known| (&known.name, &known.map) == (&name, &map));
        let at = known.unwrap_or_else(|| {
            self.environments.push(Environment { name, map, groups: Vec::new() });
            self.environments.len() - 1
        });
        let groups = &mut self.environments[at].groups;
        let Some(group) =
            groups.iter_mut().find(|group| settings(&group.runs[0]).eq(settings(&run)))
        else {
            groups.push(Group { name: String::new(), runs: vec![run] });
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

impl Environment {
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
            |group: &Group| group.runs[0].setting("preset").map_or("default".into(), plain);
        let name = |group: &Group| {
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
