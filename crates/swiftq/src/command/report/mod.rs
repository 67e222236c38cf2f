//! Pictures of runs: offline pages with their plots, and TensorBoard events.

mod comparison;
pub(crate) mod draw;
mod groups;
mod learning;
pub(crate) mod page;
mod run;
mod tensorboard;
pub(crate) mod text;
pub(crate) mod watch;

use std::path::{Path, PathBuf};

pub(crate) use learning::BAND;
pub(crate) use run::grid_values;
pub(crate) use tensorboard::Events;

use crate::Result;
use crate::command::folder::Record;

/// The name of a report's page. Its pictures are also files, in `plots/` beside it.
pub const FILE_NAME: &str = "report.html";

/// A run that belongs to a comparison, and gave no result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedRun {
    /// Its folder, whether or not that exists.
    pub dir: PathBuf,
    /// What went wrong.
    pub reason: String,
}

/// Writes a report of the run folder `run` into the folder `out`, and gives the page's path.
pub fn write_run(out: &Path, run: &Path) -> Result<PathBuf> {
    run::page(&Record::open(run)?)?.save(out, FILE_NAME)
}

/// Writes one report of all these run folders into the folder `out`, and gives the page's path.
///
/// Runs are grouped by environment, and then by their settings, seed aside. The `failed` ones and
/// any that have not finished are listed, and left out of the statistics. `command` is the shell
/// command that repeats them all, if there is one.
pub fn write_comparison(
    out: &Path,
    runs: &[PathBuf],
    failed: &[FailedRun],
    command: Option<&str>,
) -> Result<PathBuf> {
    comparison::page(&groups::Sorted::read(runs, failed)?, command).save(out, FILE_NAME)
}
