//! Runs a lesson's agents, a seed on each core.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::results::Tracks;
use crate::command::host::quote;
use crate::env::IntoEnvSource;
use crate::env::builtin::Grid;
use crate::{Agent, Error, Options, Result, file_io};

/// How many times a run is measured as it learns.
pub(super) const CHECKS: u64 = 24;

pub(crate) struct Lab<'a> {
    pub(super) seeds: Range<u64>,
    /// The folder of the lesson's page.
    out: PathBuf,
    /// Cuts every run short, for tests.
    pub(super) most_steps: u64,
    /// Told how many of an experiment's runs are done, and of how many. Its error stops the lesson.
    /// Only the thread that made the lab calls it.
    tick: &'a dyn Fn(usize, usize) -> Result<()>,
}

/// What a thread needs in order to run one seed.
pub(super) struct Seed {
    pub(super) number: u64,
    most_steps: u64,
    stop: Arc<AtomicBool>,
}

impl<'a> Lab<'a> {
    pub(crate) fn new(
        seeds: Range<u64>,
        out: PathBuf,
        tick: &'a dyn Fn(usize, usize) -> Result<()>,
    ) -> Self {
        Self { seeds, out, most_steps: u64::MAX, tick }
    }

    /// Does `work` for each seed, and gives the results in the seeds' order.
    pub(super) fn each_seed<T: Send>(
        &self,
        work: impl Fn(&Seed) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (next, stop) = (AtomicU64::new(self.seeds.start), Arc::new(AtomicBool::new(false)));
        let (end, most_steps, total) =
            (self.seeds.end, self.most_steps, self.seeds.clone().count());
        let worker = |results: mpsc::Sender<_>| {
            while !stop.load(Ordering::Relaxed) {
                let seed = Seed {
                    number: next.fetch_add(1, Ordering::Relaxed),
                    most_steps,
                    stop: stop.clone(),
                };
                if seed.number >= end
                    || results.send(work(&seed).map(|result| (seed.number, result))).is_err()
                {
                    return;
                }
            }
        };
        let mut done = Vec::new();
        thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            let cores = thread::available_parallelism().map_or(1, usize::from);
            for sender in std::iter::repeat_n(sender, cores.min(total)) {
                scope.spawn(|| worker(sender));
            }
            let mut gather = || loop {
                (self.tick)(done.len(), total)?;
                match results.recv_timeout(Duration::from_millis(50)) {
                    Ok(result) => done.push(result?),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                }
            };
            gather().inspect_err(|_: &Error| stop.store(true, Ordering::Relaxed))
        })?;
        done.sort_by_key(|(seed, _)| *seed);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }

    /// Trains an agent for each seed, and takes `N` measures of it at regular steps.
    pub(super) fn track<const N: usize>(
        &self,
        name: &str,
        env: impl IntoEnvSource,
        flags: &str,
        measure: impl Fn(&mut Agent) -> Result<[f64; N]> + Sync,
    ) -> Result<Tracks<N>> {
        let (env, first) = (env.into_source()?, self.seeds.start);
        let runs = self.each_seed(|seed| {
            let (mut agent, mut points) = (seed.agent(env.clone(), flags)?, Vec::new());
            for check in 1..=CHECKS {
                agent.learn(agent.settings().steps * check / CHECKS - agent.steps())?;
                points.push((agent.steps(), measure(&mut agent)?));
            }
            Ok((points, agent.policy().ok().filter(|_| seed.number == first).cloned()))
        })?;
        Ok(Tracks::new(name, runs))
    }

    /// Saves a text map beside the page, and gives its world and its path as a shell needs it.
    pub(super) fn map(&self, name: &str, text: &str) -> Result<(Grid, String)> {
        let mut path = self.out.join(format!("{name}.txt"));
        // A student may have edited the one from an earlier run.
        for copy in 2.. {
            if !path.exists()
                || file_io::read(&path, 1 << 20).is_ok_and(|old| old == text.as_bytes())
            {
                break;
            }
            path.set_file_name(format!("{name}-{copy}.txt"));
        }
        file_io::replace(&path, |file| file.write_all(text.as_bytes()))?;
        Ok((Grid::parse(text)?, quote(&path.to_string_lossy())))
    }
}

impl Seed {
    /// An agent with this seed and one thread. `flags` are those of `swiftq train`, each with a
    /// value, so that a page can show the very words that it ran.
    pub(super) fn agent(&self, env: impl IntoEnvSource, flags: &str) -> Result<Agent> {
        let (env, mut options) = (env.into_source()?, Options::new().seed(self.number).threads(1));
        for flag in flags.split("--").skip(1) {
            let (name, value) = flag.split_once(' ').expect("a lesson's flag has a value");
            options.set(name, value.trim())?;
        }
        if self.most_steps < u64::MAX {
            options = options.steps(self.most_steps);
        }
        let (mut agent, stop) = (Agent::new(env, &options)?, self.stop.clone());
        agent.set_interrupt(Arc::new(move || {
            if stop.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
        }));
        Ok(agent)
    }
}
