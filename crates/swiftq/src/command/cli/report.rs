//! `swiftq report`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Command, value_parser};

use super::{Host, arguments, output};
use crate::command::folder::Record;
use crate::command::report;
use crate::error::refuse;
use crate::{Error, Result};

/// How many folders deep to look for runs.
const DEPTH: usize = 4;
/// Where the report of several runs goes. A comparison's own report knows more, and is left alone.
const DEFAULT_OUT: &str = "report";

pub(super) fn command() -> Command {
    let out = "The folder for report.html and its plots [default: a lone run's own, else report]";
    Command::new("report").about("Write one offline page of plots for any set of runs").args([
        Arg::new("dirs")
            .value_name("DIR")
            .required(true)
            .num_args(1..)
            .value_parser(value_parser!(PathBuf))
            .help("Run folders, or folders that hold them"),
        arguments::path_flag("out", "DIR", out),
    ])
}

pub(super) fn run(matches: &ArgMatches, _host: &dyn Host) -> Result<()> {
    let dirs: Vec<&PathBuf> = matches.get_many("dirs").into_iter().flatten().collect();
    let mut runs = Vec::new();
    for dir in &dirs {
        let found = find_runs(dir, DEPTH)?;
        if found.is_empty() {
            refuse!(
                "{} is not a run folder, and holds none; `swiftq train` makes one",
                dir.display()
            );
        }
        runs.extend(found);
    }
    let mut seen = HashSet::new();
    runs.retain(|run| seen.insert(run.canonicalize().unwrap_or_else(|_| run.clone())));
    let beside = if let [only] = &runs[..] { only } else { Path::new(DEFAULT_OUT) };
    let out = arguments::path(matches, "out").unwrap_or(beside);
    let page = match runs.as_slice() {
        [only] => report::write_run(out, only)?,
        runs => report::write_comparison(out, runs, &[], None)?,
    };
    output::print(&page.display().to_string())
}

/// The run folders at or under `dir`, with `seed-2` before `seed-10`.
fn find_runs(dir: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    if [Record::CONFIG, Record::METRICS].iter().all(|file| dir.join(file).is_file()) {
        return Ok(vec![dir.to_owned()]);
    } else if depth == 0 {
        return Ok(Vec::new());
    }
    let entries =
        dir.read_dir().map_err(Error::io("read", dir))?.flatten().map(|entry| entry.path());
    let mut folders: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    folders.sort_by_cached_key(|path| {
        let name = path.to_string_lossy();
        (
            name.trim_end_matches(|letter: char| letter.is_ascii_digit()).to_owned(),
            name.len(),
            path.clone(),
        )
    });
    Ok(folders
        .iter()
        .map(|folder| find_runs(folder, depth - 1))
        .collect::<Result<Vec<_>>>()?
        .concat())
}
