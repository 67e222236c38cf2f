//! Runs on a cluster, which sends back each run folder's files.

use std::path::{Component, Path};

use super::layout::Replicate;
use super::pool::Listener;
use crate::command::folder::{Folder, Record};
use crate::command::host::{Files, Host};
use crate::command::report;
use crate::error::refuse;
use crate::{Error, Result, file_io};

pub(super) fn run(
    replicates: &[Replicate],
    address: &str,
    host: &dyn Host,
    report: Listener,
) -> Result<()> {
    let jobs: Vec<_> = replicates.iter().map(|replicate| replicate.job().to_line()).collect();
    host.run_remotely(address, &jobs, &mut |index, files| {
        let Some(replicate) = replicates.get(index) else {
            refuse!("the cluster answered for a run that it was not given")
        };
        report(Some((
            index,
            files.and_then(|files| store(&replicate.dir, files).map_err(|error| error.to_string())),
        )));
        Ok(())
    })
}

fn store(dir: &Path, mut files: Files) -> Result<()> {
    let is_inside =
        |name: &str| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    if let Some((name, _)) = files.iter().find(|(name, _)| !is_inside(name)) {
        refuse!("the cluster sent a file, {name:?}, that is outside the run folder");
    }
    std::fs::create_dir_all(dir).map_err(Error::io("write", dir))?;
    let folder = Folder::open(dir)?;
    folder.clear_saves()?;
    // The summary is what marks a run as finished, so it goes last. The lock must stay the one held.
    files.sort_by_key(|(name, _)| name == Record::SUMMARY);
    files.retain(|(name, _)| !name.starts_with('.'));
    files.iter().try_for_each(|(name, content)| {
        file_io::replace(&dir.join(name), |file| file.write_all(content))
    })?;
    // The report that came names the folder that the worker used.
    report::write_run(dir, dir).map(drop)
}
