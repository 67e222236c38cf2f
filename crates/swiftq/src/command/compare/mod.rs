//! Many seeds of several variants, on every core, with sound statistics.
//!
//! ```no_run
//! use swiftq::compare::{Experiment, Variant};
//! use swiftq::{Options, cli::Builtins};
//!
//! let variants = Variant::grid(&Options::new().steps(20_000), &["dqn", "double-dqn"], &[])?;
//! let experiment = Experiment::new(["cartpole"], variants, 10);
//! for group in experiment.run("results", &Builtins, |_, _| {})?.groups {
//!     println!("{}: {:?}", group.variant, group.mean);
//! }
//! # Ok::<(), swiftq::Error>(())
//! ```

mod job;
mod layout;
mod pool;
mod remote;
mod results;
mod tables;
mod variant;

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

pub(crate) use job::Job;
pub use results::{Comparison, Group, Pair, Reached, Trial};
pub use variant::Variant;

use self::layout::Replicate;
use crate::Result;
use crate::command::host::Host;
use crate::command::report::{FailedRun, write_comparison};
use crate::error::refuse;

/// The most runs in one comparison.
const MAX_RUNS: usize = 100_000;

/// Environments × variants × seeds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Experiment {
    /// Built-in names, paths of text maps, or ids that the host knows.
    pub envs: Vec<String>,
    /// What is compared. The first is the baseline.
    pub variants: Vec<Variant>,
    /// How many seeds each gets. They count up from the `seed` option, or from 0.
    pub seeds: u64,
    /// The score to time each run to: none, one for all environments, or one for each.
    pub thresholds: Vec<f64>,
    /// The most runs at once. The default is one for each core, as far as memory allows.
    pub jobs: Option<usize>,
    /// The address of a Ray cluster to run on, in place of this machine.
    pub ray: Option<String>,
    /// The shell command that repeats it, for the report.
    pub command: Option<String>,
}

impl Experiment {
    /// An experiment on this machine, with no threshold.
    pub fn new(
        envs: impl IntoIterator<Item = impl Into<String>>,
        variants: Vec<Variant>,
        seeds: u64,
    ) -> Self {
        let envs = envs.into_iter().map(Into::into).collect();
        Self { envs, variants, seeds, thresholds: Vec::new(), jobs: None, ray: None, command: None }
    }

    /// Does each run that the folder `out` does not hold finished, and writes the results there.
    /// A failed run is in the result, and is not an error. `watch` is told now and then how many
    /// runs have ended, and how many there are to do.
    pub fn run(
        &self,
        out: impl AsRef<Path>,
        host: &dyn Host,
        mut watch: impl FnMut(usize, usize),
    ) -> Result<Comparison> {
        let (out, start) = (out.as_ref(), Instant::now());
        self.check()?;
        let conditions = layout::conditions(self, out, host)?;
        let folder = layout::claim(out)?;
        // Seed by seed, so that a comparison that is cut short has treated all alike.
        let replicates = (0..self.seeds)
            .flat_map(|nth| conditions.iter().map(move |condition| condition.replicate(nth)));
        let missing: Vec<Replicate> = replicates.filter(Replicate::needs_running).collect();
        let (mut errors, mut ended) = (HashMap::new(), 0);
        let mut report = |end: Option<(usize, Result<(), String>)>| {
            if let Some((index, result)) = end {
                ended += 1;
                errors.extend(result.err().map(|error| (missing[index].dir.clone(), error)));
            }
            watch(ended, missing.len());
        };
        let ran = match &self.ray {
            _ if missing.is_empty() => Ok(()),
            Some(address) => remote::run(&missing, address, host, &mut report),
            None => pool::run(&missing, self.jobs, host, &mut report),
        };
        if ran.is_err() && ended == 0 {
            layout::release_if_unused(&folder);
        }
        ran?;
        let groups =
            conditions.iter().map(|condition| Group::new(condition, self.seeds, &errors)).collect();
        let outdated = conditions.iter().map(|condition| condition.outdated).sum();
        let comparison = Comparison::new(out, groups, missing.len(), outdated, start);
        tables::write(&comparison, out)?;
        self.write_report(&comparison)?;
        Ok(comparison)
    }

    fn write_report(&self, comparison: &Comparison) -> Result<()> {
        let runs = || comparison.groups.iter().flat_map(|group| &group.runs);
        let failure =
            |run: &Trial| Some(FailedRun { dir: run.run_dir.clone(), reason: run.error.clone()? });
        let dirs: Vec<_> =
            runs().filter(|run| run.error.is_none()).map(|run| run.run_dir.clone()).collect();
        let failed: Vec<_> = runs().filter_map(failure).collect();
        write_comparison(&comparison.dir, &dirs, &failed, self.command.as_deref()).map(drop)
    }

    fn check(&self) -> Result<()> {
        let runs = self.envs.len() as f64 * self.variants.len() as f64 * self.seeds as f64;
        if runs == 0.0 {
            refuse!("a comparison needs at least one environment, one variant and one seed");
        } else if runs > MAX_RUNS as f64 {
            refuse!("this comparison has {runs} runs, and the limit is {MAX_RUNS}; split it up");
        } else if ![0, 1, self.envs.len()].contains(&self.thresholds.len())
            || !self.thresholds.iter().all(|threshold| threshold.is_finite())
        {
            refuse!(
                "give one finite `threshold`, or one for each of the {} environments",
                self.envs.len()
            );
        } else if self.jobs == Some(0) || self.jobs.is_some_and(|jobs| jobs > 1024) {
            refuse!("`jobs` must be from 1 to 1024");
        } else if self.jobs.is_some() && self.ray.is_some() {
            refuse!("Ray decides how many runs go at once; remove `jobs`");
        }
        Ok(())
    }
}
