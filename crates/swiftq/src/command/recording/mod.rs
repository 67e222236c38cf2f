//! Trains an agent into a run folder, saving it so that no way of stopping loses the run.

mod journal;

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use self::journal::Journal;
use crate::command::folder::{self, Folder, Record, Summary};
use crate::error::refuse;
use crate::monitor::Evaluation;
use crate::options::plan::Plan;
use crate::options::{Budget, Settings};
use crate::{Agent, Checkpoint, Error, Event, Policy, Result, file_io};

/// The default interval stretches so that checkpoints take at most this share of a run.
const CHECKPOINT_SHARE: f64 = 0.01;

/// An agent with a run folder, which it alone can write.
///
/// ```no_run
/// use swiftq::recording::Run;
///
/// let agent = swiftq::Agent::new("cartpole", &swiftq::Options::new().steps(50_000))?;
/// let summary = Run::start(agent, Some("runs/first".as_ref()))?.complete(|_| {}).into_result()?;
/// # Ok::<(), swiftq::Error>(())
/// ```
pub struct Run {
    agent: Agent,
    files: OpenFolder,
}

struct OpenFolder {
    folder: Folder,
    journal: Journal,
    /// What `config.toml` says.
    settings: Settings,
    saved_at: Instant,
    /// The seconds that the latest checkpoint took.
    checkpoint_cost: f64,
}

/// How [`Run::complete`] ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The run folder, or `None` if a new run failed before its first step and left nothing.
    pub dir: Option<PathBuf>,
    /// What `summary.json` holds.
    pub summary: Summary,
    /// What stopped the run, and then anything that went wrong in saving it.
    pub errors: Vec<Error>,
}

impl Outcome {
    /// The summary of a finished run, or the first error.
    pub fn into_result(self) -> Result<Summary> {
        self.errors.into_iter().next().map_or(Ok(self.summary), Err)
    }
}

impl Run {
    /// Gives `agent` the folder `dir`, which must be new or empty, or else a new one under `runs/`.
    pub fn start(agent: Agent, dir: Option<&Path>) -> Result<Self> {
        let name = agent.env().name.as_deref().unwrap_or_default();
        let name = match &agent.env().map {
            Some(_) => Path::new(name).file_stem().unwrap_or_default().to_string_lossy(),
            None => name.into(),
        };
        let folder = dir.map_or_else(|| Folder::create_numbered(&name), Folder::create)?;
        Self::within(agent, folder)
    }

    /// Makes `folder` agree with `agent`, and finds out whether it can hold the run.
    pub(crate) fn within(mut agent: Agent, folder: Folder) -> Result<Self> {
        match agent.settle(Budget::WholeRun).and_then(|()| prepare(&agent, folder.path())) {
            Ok(journal) => {
                let files = OpenFolder {
                    folder,
                    journal,
                    settings: agent.settings().clone(),
                    saved_at: Instant::now(),
                    checkpoint_cost: 0.0,
                };
                Ok(Self { agent, files })
            }
            Err(error) => {
                folder.discard();
                Err(error)
            }
        }
    }

    /// The agent.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// The run folder.
    pub fn dir(&self) -> &Path {
        self.files.folder.path()
    }

    /// Learns to the end of the budget, saves and evaluates. However learning stops, all that is
    /// sound is saved. `watch` is called about twenty times a second.
    pub fn complete(self, mut watch: impl FnMut(&Agent)) -> Outcome {
        let Self { mut agent, mut files } = self;
        let learned = agent.learn_to_end_with(|agent, event| {
            if event == Event::Tick {
                files.journal.extend(agent.metrics())?;
                files.save_if_due(agent)?;
                watch(agent);
            }
            Ok(ControlFlow::Continue(()))
        });
        watch(&agent);
        let mut errors = Vec::from_iter(learned.err());
        if agent.steps() == 0 && files.folder.discard() {
            return Outcome {
                dir: None,
                summary: Summary::new(&agent, None, errors.first()),
                errors,
            };
        }
        files.save_last(&agent, &mut errors);
        let episodes = agent.settings().eval_episodes;
        let evaluation = (errors.is_empty() && episodes > 0).then(|| agent.evaluate(episodes));
        let evaluation =
            evaluation.and_then(|result| result.map_err(|error| errors.push(error)).ok());
        files.finish(&agent, evaluation, errors)
    }
}

impl OpenFolder {
    fn update_config(&mut self, agent: &Agent) -> Result<()> {
        if self.settings != *agent.settings() {
            write_config(agent, self.folder.path())?;
            self.settings = agent.settings().clone();
        }
        Ok(())
    }

    fn save_if_due(&mut self, agent: &Agent) -> Result<()> {
        let seconds =
            checkpoint_interval(agent.settings().checkpoint_seconds, self.checkpoint_cost);
        if seconds > 0.0 && self.saved_at.elapsed().as_secs_f64() >= seconds {
            let start = Instant::now();
            self.update_config(agent)?;
            checkpoint(agent, self.folder.path())?;
            save_policies(agent, self.folder.path())?;
            (self.saved_at, self.checkpoint_cost) = (Instant::now(), start.elapsed().as_secs_f64());
        }
        Ok(())
    }

    /// Saves each thing whatever becomes of the others, the policy first, and adds to `errors`.
    fn save_last(&mut self, agent: &Agent, errors: &mut Vec<Error>) {
        let dir = &self.folder.path().to_owned();
        // After these, an update may be half made.
        let sound = !matches!(errors.first(), Some(Error::Diverged(_) | Error::Resource(_)));
        let results = [
            save_policies(agent, dir).map_err(|error| rescue_policy(agent, error)),
            self.journal.extend(agent.metrics()),
            self.update_config(agent),
            if sound { checkpoint(agent, dir) } else { Ok(()) },
        ];
        for error in results.into_iter().filter_map(Result::err) {
            if errors.iter().all(|known| known.to_string() != error.to_string()) {
                errors.push(error);
            }
        }
    }

    /// This is the one place where a run is finished, however it ended.
    fn finish(
        self,
        agent: &Agent,
        evaluation: Option<Evaluation>,
        mut errors: Vec<Error>,
    ) -> Outcome {
        let dir = self.folder.path();
        // A run that could not be saved has failed, even if it was the user who stopped it.
        errors.sort_by_key(|error| matches!(error, Error::Interrupted));
        let mut summary = Summary::new(agent, evaluation, errors.first());
        if let Err(error) = summary.write(dir) {
            errors.push(error);
            summary = Summary::new(agent, summary.evaluation, errors.first());
        }
        errors.extend(
            crate::command::report::write_run(dir, dir).err().filter(|_| errors.is_empty()),
        );
        Outcome { dir: Some(dir.to_owned()), summary, errors }
    }
}

fn prepare(agent: &Agent, dir: &Path) -> Result<Journal> {
    check_free_space(agent, dir)?;
    folder::remove(&dir.join(Record::SUMMARY))?;
    write_config(agent, dir)?;
    if !Checkpoint::file_in(dir).exists() {
        checkpoint(agent, dir)?;
    }
    Journal::start(dir, agent.metrics())
}

/// A budget of time, or one that grows, changes the settings as the run goes on.
fn write_config(agent: &Agent, dir: &Path) -> Result<()> {
    let text = agent.settings().to_toml(agent.env());
    file_io::replace(&dir.join(Record::CONFIG), |file| file.write_all(text.as_bytes()))
}

/// Refuses a disk that could not take the last checkpoint even if its frames compressed very well.
fn check_free_space(agent: &Agent, dir: &Path) -> Result<()> {
    let (settings, plan) = (agent.settings(), Plan::new(agent.settings(), agent.env())?);
    let weights = 4.0 * plan.parameters() as f64;
    let (needed, cure) = if settings.checkpoint_seconds > 0.0 {
        let replay = plan.memory.bytes_after(settings.planned_steps(), 0.01);
        (
            2.0 * weights + replay,
            "free some space, use another disk, or set `checkpoint_seconds = 0`",
        )
    } else {
        (weights, "free some space, or use another disk")
    };
    match fs4::available_space(dir) {
        // Some network and virtual file systems report no size at all.
        Ok(free)
            if (free as f64) < needed && fs4::total_space(dir).is_ok_and(|total| total > 0) =>
        {
            refuse!(
                "the run needs at least {:.2} MB in {}, but the disk has {:.2} MB free; {cure}",
                needed / 1e6,
                dir.display(),
                free as f64 / 1e6
            )
        }
        _ => Ok(()),
    }
}

/// The seconds until the next checkpoint, if the last one took `cost`.
fn checkpoint_interval(asked: f64, cost: f64) -> f64 {
    if asked == Settings::neutral().checkpoint_seconds {
        asked.max(cost / CHECKPOINT_SHARE)
    } else {
        asked
    }
}

fn checkpoint(agent: &Agent, dir: &Path) -> Result<()> {
    if agent.settings().checkpoint_seconds == 0.0 {
        return Ok(());
    }
    agent.checkpoint(dir.join(Checkpoint::FOLDER_NAME))
}

fn save_policies(agent: &Agent, dir: &Path) -> Result<()> {
    if agent.steps() == 0 {
        return Ok(());
    }
    agent.save(dir.join(Policy::FILE_NAME))?;
    agent.best().map_or(Ok(()), |(_, best)| best.save(dir.join(Record::BEST_POLICY)))
}

/// Puts a policy that its folder could not take among the temporary files, and adds where to `error`.
fn rescue_policy(agent: &Agent, error: Error) -> Error {
    let attempt = || {
        let file =
            tempfile::Builder::new().prefix("swiftq-").suffix(".safetensors").tempfile().ok()?;
        fs::write(&file, agent.policy().ok()?.to_bytes()).ok()?;
        Some(file.keep().ok()?.1)
    };
    match attempt() {
        Some(path) => {
            Error::Resource(format!("{error}; the policy was saved as {} instead", path.display()))
        }
        None => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_default_interval_stretches() {
        assert_eq!(checkpoint_interval(300.0, 1.0), 300.0);
        assert_eq!(checkpoint_interval(300.0, 8.0), 800.0);
        assert_eq!(checkpoint_interval(10.0, 8.0), 10.0);
    }
}
