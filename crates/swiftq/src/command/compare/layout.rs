//! Where each run lives: `OUT/ENV/VARIANT-DIGEST/seed-N`.
//!
//! The first half of the digest covers the spaces and every setting. The second is the run's origin:
//! the code and data of the environment, and of swiftq. A change to either gets a new folder.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Experiment, Job, Variant};
use crate::command::folder::{Folder, Record, Status, Summary};
use crate::command::host::{Host, Origin};
use crate::env::{EnvSource, builtin};
use crate::error::refuse;
use crate::memory::{Guard, Memory};
use crate::options::Settings;
use crate::options::plan::Plan;
use crate::{Agent, Error, Options, Result};

/// Marks a folder as a comparison's, whose results may be replaced.
const MARKER: &str = ".comparison";
/// About what an interpreter with a loaded environment takes.
const PROCESS_BYTES: f64 = 300e6;
/// Frames are counted at this share of their size. Most compress further.
const COMPRESSED_SHARE: f64 = 0.25;

/// One variant on one environment.
pub(super) struct Condition {
    pub(super) env: String,
    pub(super) label: String,
    pub(super) threshold: Option<f64>,
    /// Those of its first seed.
    pub(super) settings: Settings,
    /// The memory that one of its runs is likely to need.
    pub(super) bytes: f64,
    pub(super) source: Arc<dyn EnvSource>,
    /// Whether the environment is the host's, and so runs in a process of its own.
    pub(super) hosted: bool,
    /// How many finished runs have its settings and another origin.
    pub(super) outdated: usize,
    /// The files of the environment's code, each with its checksum when the comparison began.
    code: Arc<[(PathBuf, Option<u32>)]>,
    dir: PathBuf,
}

/// One run.
pub(super) struct Replicate<'a> {
    pub(super) condition: &'a Condition,
    pub(super) seed: u64,
    pub(super) dir: PathBuf,
}

/// Resolves every variant on every environment, so that bad input is refused before any work.
pub(super) fn conditions(
    experiment: &Experiment,
    out: &Path,
    host: &dyn Host,
) -> Result<Vec<Condition>> {
    let (mut conditions, mut labels) = (Vec::new(), HashMap::new());
    for (index, env) in experiment.envs.iter().enumerate() {
        if experiment.envs[..index].contains(env) {
            refuse!("`{env}` is given twice; remove one");
        }
        let built_in = builtin::find(env)?;
        let hosted = built_in.is_none();
        let source = built_in.map_or_else(|| host.env(env), Ok)?;
        let Origin { digest: origin, code } =
            if hosted { host.origin(env)? } else { Origin::default() };
        let origin = crc32fast::hash(format!("{} {origin}", env!("SWIFTQ_SOURCE")).as_bytes());
        let code: Arc<[_]> = code.iter().map(|path| (path.clone(), checksum(path))).collect();
        let env_dir = out.join(Folder::name_for(env));
        let existing: Vec<_> = fs::read_dir(&env_dir)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        for variant in &experiment.variants {
            let label = variant.label.clone();
            let (settings, bytes) =
                resolve(variant, &source, experiment.seeds).map_err(|error| match error {
                    Error::Input(reason) => Error::Input(format!("{label} on {env}: {reason}")),
                    other => other,
                })?;
            let digest = format!("{:08x}", digest(&settings, env, &*source));
            let ending = format!("{digest}{origin:08x}");
            if let Some(twin) = labels.insert((index, ending.clone()), label.clone()) {
                refuse!("`{twin}` and `{label}` have the same settings on {env}; remove one");
            }
            // The same settings may have been run under another label.
            let kin = existing
                .iter()
                .filter(|dir| Record::digest_of(dir).is_some_and(|own| own.starts_with(&digest)));
            let (known, others): (Vec<_>, Vec<_>) =
                kin.partition(|dir| Record::digest_of(dir) == Some(&ending));
            let new = || env_dir.join(format!("{}-{ending}", Folder::name_for(&label)));
            conditions.push(Condition {
                env: env.clone(),
                dir: known.first().map_or_else(new, |&dir| dir.clone()),
                outdated: others.into_iter().map(|dir| finished_runs(dir)).sum(),
                code: code.clone(),
                label,
                threshold: experiment
                    .thresholds
                    .get(index)
                    .or(experiment.thresholds.first())
                    .copied(),
                settings,
                bytes: bytes + if hosted { PROCESS_BYTES } else { 0.0 },
                source: source.clone(),
                hosted,
            });
        }
    }
    Ok(conditions)
}

/// A variant's settings, and the memory that they need.
fn resolve(variant: &Variant, env: &Arc<dyn EnvSource>, seeds: u64) -> Result<(Settings, f64)> {
    let options = Options::new().seed(0).merge(&variant.options);
    let mut settings = options.resolve(env.spec())?;
    if settings.minutes > 0.0 || settings.extend_to > 0 {
        refuse!("compared runs share the cores and need one fixed budget; give `steps` alone");
    } else if settings.guesses(&options, env.spec()).contains(&true) {
        let mut agent = Agent::new(env.clone(), &options)?;
        settings = agent.look_first(options)?.resolve(env.spec())?;
    }
    // Where swiftq chooses, the cores go to other runs.
    settings.threads = settings.threads.max(1);
    if i64::try_from(settings.seed + (seeds - 1)).is_err() {
        refuse!("the last seed would be too large; lower `seed`");
    }
    let plan = Plan::new(&settings, env.spec())?;
    Guard::new(plan.parameters(), settings.prioritized, plan.cell)
        .check_size(&Memory::new(plan.memory), settings.steps)?;
    let replay = plan.memory.bytes_after(settings.steps, COMPRESSED_SHARE);
    // Weights, target, gradient, optimizer, policies, and their copies in a checkpoint.
    Ok((settings, replay + 16.0 * 4.0 * plan.parameters() as f64))
}

fn digest(settings: &Settings, env: &str, source: &dyn EnvSource) -> u32 {
    let config =
        Settings { seed: 0, checkpoint_seconds: 0.0, ..settings.clone() }.to_toml(source.spec());
    crc32fast::hash(serde_json::json!([env, source.spec(), config]).to_string().as_bytes())
}

fn checksum(path: &Path) -> Option<u32> {
    fs::read(path).ok().map(|bytes| crc32fast::hash(&bytes))
}

fn finished_runs(dir: &Path) -> usize {
    let runs = fs::read_dir(dir).into_iter().flatten().flatten();
    let summaries = runs.filter_map(|run| Summary::read(&run.path()).ok()?);
    summaries.filter(|summary| summary.status == Status::Finished).count()
}

impl Condition {
    /// Refuses to start a run from code that is no longer what the other runs had.
    pub(super) fn check_code(&self) -> Result<(), String> {
        self.code.iter().find(|(path, sum)| checksum(path) != *sum).map_or(Ok(()), |(path, _)| {
            Err(format!("{} changed during the comparison; give the command again", path.display()))
        })
    }

    /// The run of its `nth` seed.
    pub(super) fn replicate(&self, nth: u64) -> Replicate<'_> {
        let seed = self.settings.seed + nth;
        Replicate { condition: self, seed, dir: self.dir.join(format!("seed-{seed}")) }
    }
}

impl Replicate<'_> {
    pub(super) fn job(&self) -> Job {
        let Condition { env, settings, source, .. } = self.condition;
        Job {
            env: env.clone(),
            config: Settings { seed: self.seed, ..settings.clone() }.to_toml(source.spec()),
        }
    }

    /// Refuses a folder that holds some other run, such as one that has since been extended.
    pub(super) fn check(&self) -> Result<()> {
        let path = self.dir.join(Record::CONFIG);
        // A run may have chosen another discount than it began with.
        let is_chosen = self.condition.settings.chosen_gamma > 0.0;
        let essence = |options: Options| {
            if is_chosen { options.gamma(1.0).chosen_gamma(1.0) } else { options }
                .checkpoint_seconds(0.0)
        };
        if path.exists()
            && essence(Options::load(&path)?) != essence(Options::parse(&self.job().config)?)
        {
            refuse!(
                "{} holds a run with other settings; move it away, and it will be run again",
                self.dir.display()
            );
        }
        Ok(())
    }

    pub(super) fn needs_running(&self) -> bool {
        let unfinished = |summary: Option<Summary>| {
            summary.is_none_or(|summary| summary.status != Status::Finished)
        };
        self.check().is_ok() && Summary::read(&self.dir).is_ok_and(unfinished)
    }
}

/// Claims a folder that is new, empty or a comparison's.
pub(super) fn claim(out: &Path) -> Result<Folder> {
    let marker = out.join(MARKER);
    if marker.exists() {
        return Folder::open(out);
    }
    let folder = Folder::create(out)?;
    fs::write(&marker, "").map_err(Error::io("write", &marker))?;
    Ok(folder)
}

/// Takes back a claim on a folder in which no run has begun.
pub(super) fn release_if_unused(folder: &Folder) {
    let mut entries = fs::read_dir(folder.path()).into_iter().flatten().flatten();
    if !entries.any(|entry| entry.path().is_dir())
        && fs::remove_file(folder.path().join(MARKER)).is_ok()
    {
        folder.discard();
    }
}
