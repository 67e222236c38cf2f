//! Reads a run folder.

use std::path::{Path, PathBuf};

use super::{Status, Summary, summary};
use crate::command::host::{names_module, quote};
use crate::error::refuse;
use crate::monitor::{Evaluation, Finding, Metrics};
use crate::options::Value;
use crate::{Error, Options, Result, file_io};

const MAX_METRICS_BYTES: u64 = 1 << 31;

/// What a run folder says of its run, which may still be going on.
/// [`Policy::load`](crate::Policy::load) reads the policy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// The folder, as it was given.
    pub dir: PathBuf,
    /// The environment's name.
    pub env: Option<String>,
    /// The preset, and then each option that applied, with its value.
    pub config: Vec<(&'static str, Value)>,
    /// The rows of metrics.
    pub metrics: Vec<Metrics>,
    /// How it ended, or `None` if it is running or was killed.
    pub summary: Option<Summary>,
    imports_module: bool,
}

impl Record {
    /// The file that repeats the run.
    pub const CONFIG: &str = "config.toml";
    /// The file of [`Metrics`].
    pub const METRICS: &str = "metrics.csv";
    /// The file of the [`Summary`].
    pub const SUMMARY: &str = summary::FILE_NAME;
    /// The policy that scored best, if `eval_interval` asked for evaluations.
    pub const BEST_POLICY: &str = "best.safetensors";

    /// Reads the run folder `dir`.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref();
        if !dir.join(Self::CONFIG).is_file() {
            refuse!("{} is not a run folder: it has no {}", dir.display(), Self::CONFIG);
        }
        let config = Options::load(dir.join(Self::CONFIG))?;
        Ok(Self {
            dir: dir.to_owned(),
            env: config.env().map(str::to_owned),
            config: config.entries(),
            metrics: read_metrics(&dir.join(Self::METRICS))?,
            summary: Summary::read(dir)?,
            imports_module: config.map().is_none() && config.env().is_some_and(names_module),
        })
    }

    /// The value of an option or of `preset`, if it applied.
    pub fn setting(&self, name: &str) -> Option<&Value> {
        self.config.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// Whether the run used its whole budget and ended well.
    pub fn finished(&self) -> bool {
        self.summary.as_ref().is_some_and(|summary| summary.status == Status::Finished)
    }

    /// What its user should know about the run.
    pub fn findings(&self) -> &[Finding] {
        self.summary.as_ref().map_or(&[], |summary| &summary.findings)
    }

    /// The evaluation of its final policy.
    pub fn evaluation(&self) -> Option<&Evaluation> {
        self.summary.as_ref()?.evaluation.as_ref()
    }

    /// The digest that ends the name of a comparison's folder of seeds. It has 16 digits, or 8 in
    /// folders that record no origin.
    pub(crate) fn digest_of(seeds: &Path) -> Option<&str> {
        let (_, digest) = seeds.file_name()?.to_str()?.rsplit_once('-')?;
        let is_hex = digest.bytes().all(|digit| digit.is_ascii_hexdigit());
        (is_hex && matches!(digest.len(), 8 | 16)).then_some(digest)
    }

    /// The lowest and highest returns among those that it recorded, from training and evaluation.
    pub(crate) fn range_of_returns(&self) -> Option<[f64; 2]> {
        let training = self.metrics.iter().filter_map(|row| row.episode_return);
        let last = self.evaluation().into_iter().flat_map(|last| last.returns.iter().copied());
        crate::stats::range(training.chain(last))
    }

    /// The shell command that repeats the run.
    pub fn command(&self) -> String {
        let env = self.env.iter().filter(|_| self.imports_module);
        let env: String = env.map(|id| quote(id) + " ").collect();
        format!(
            "swiftq train {env}--config {}",
            quote(&self.dir.join(Self::CONFIG).to_string_lossy())
        )
    }
}

fn read_metrics(path: &Path) -> Result<Vec<Metrics>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let text = file_io::read(path, MAX_METRICS_BYTES)?;
    // A kill or a full disk can leave half a row at the end.
    let whole = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let damaged = |reason: String| {
        Error::Input(format!("the metrics are damaged ({reason}); use another copy")).in_file(path)
    };
    let mut reader = csv::Reader::from_reader(&text[..whole]);
    if !reader.headers().is_ok_and(|names| names.iter().any(|name| name == "steps")) {
        return Err(damaged("no column is called `steps`".into()));
    }
    reader.deserialize().collect::<Result<_, _>>().map_err(|error| damaged(error.to_string()))
}
