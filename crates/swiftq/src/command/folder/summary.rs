//! `summary.json`: how a run ended.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::monitor::{Evaluation, Finding};
use crate::{Agent, Error, Protocol, Result, file_io};

pub(super) const FILE_NAME: &str = "summary.json";
/// Room for the scores of the longest evaluation that is allowed.
const MAX_BYTES: u64 = 1 << 29;

/// Why a run is no longer running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It used its whole budget, and was saved and evaluated.
    Finished,
    /// The user stopped it.
    Interrupted,
    /// An error stopped it.
    Failed,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The release of swiftq that wrote it.
    pub swiftq: String,
    /// Why it ended.
    pub status: Status,
    /// What went wrong, if it failed.
    pub error: Option<String>,
    /// The environment's name.
    pub env: Option<String>,
    /// The named algorithm, or `default`.
    pub preset: String,
    /// Its seed.
    pub seed: u64,
    /// The steps that it took.
    pub steps: u64,
    /// The episodes that it finished.
    pub episodes: u64,
    /// The updates that it made.
    pub updates: u64,
    /// The seconds that it spent learning, over all resumes.
    pub seconds: f64,
    /// The mean score of its latest 100 episodes, exploration included.
    pub recent_return: Option<f64>,
    /// The mean score of the final policy.
    pub eval_mean: Option<f64>,
    /// The mean score of `best.safetensors`, in the evaluation that chose it.
    pub best_eval_mean: Option<f64>,
    /// The final policy's evaluation.
    pub evaluation: Option<Evaluation>,
    /// The conditions under which the policy learned.
    pub protocol: Option<Protocol>,
    /// The graphics adapter that it ran on.
    pub adapter: Option<String>,
    /// What its user should know.
    pub findings: Vec<Finding>,
}

impl Summary {
    pub(crate) fn new(
        agent: &Agent,
        evaluation: Option<Evaluation>,
        error: Option<&Error>,
    ) -> Self {
        let (progress, settings) = (agent.progress(), agent.settings());
        let status = match error {
            None => Status::Finished,
            Some(Error::Interrupted) => Status::Interrupted,
            Some(_) => Status::Failed,
        };
        Self {
            swiftq: env!("CARGO_PKG_VERSION").to_owned(),
            status,
            error: error.filter(|_| status == Status::Failed).map(Error::to_string),
            env: agent.env().name.clone(),
            preset: settings.preset.as_deref().unwrap_or("default").to_owned(),
            seed: settings.seed,
            steps: progress.steps,
            episodes: progress.episodes,
            updates: progress.updates,
            seconds: progress.seconds,
            recent_return: progress.recent_return,
            eval_mean: evaluation.as_ref().map(|evaluation| evaluation.mean),
            best_eval_mean: agent.best().map(|(score, _)| score),
            evaluation,
            protocol: agent.policy().ok().map(|policy| *policy.protocol()),
            adapter: agent.adapter(),
            findings: agent.findings(),
        }
    }

    /// The summary in a run folder. A run that is going on, or was killed, has none.
    pub(crate) fn read(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE_NAME);
        if !path.exists() {
            return Ok(None);
        }
        serde_json::from_slice(&file_io::read(&path, MAX_BYTES)?).map(Some).map_err(|error| {
            let cure = "delete it, and `swiftq resume` will write it again";
            Error::Input(format!("the summary is damaged ({error}); {cure}")).in_file(&path)
        })
    }

    pub(crate) fn write(&self, dir: &Path) -> Result<()> {
        file_io::replace(&dir.join(FILE_NAME), |file| {
            serde_json::to_writer_pretty(&mut *file, self)?;
            writeln!(file)
        })
    }
}
