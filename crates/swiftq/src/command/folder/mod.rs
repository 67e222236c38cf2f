//! Run folders: claiming one, and reading it back.

mod record;
mod summary;

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub use record::Record;
pub use summary::{Status, Summary};

use crate::error::refuse;
use crate::file_io::UNFINISHED;
use crate::{Checkpoint, Error, Policy, Result};

const LOCK: &str = ".lock";
/// Where runs go that are given no folder.
const RUNS: &str = "runs";

/// A folder that no other process can write while this exists.
#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    lock: File,
    /// The folders that were made for it, innermost first, or `None` if it held something already.
    made: Option<Vec<PathBuf>>,
}

impl Folder {
    /// Claims a folder that is new or empty.
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let made = missing_folders(path);
        let occupied = || {
            let cure = if path.join(Record::CONFIG).is_file() {
                "continue that run with `swiftq resume`, or choose another `--out`"
            } else {
                "choose another `--out`"
            };
            Error::Input(format!(
                "{} is not empty, and a run never overwrites anything; {cure}",
                path.display()
            ))
        };
        let is_vacant = || is_vacant(path).map_err(unwritable(path));
        fs::create_dir_all(path).map_err(unwritable(path))?;
        // Asked before locking so as to leave nothing in a stranger's folder, and after in case of a race.
        let mut folder = is_vacant()?.then(|| Self::open(path)).ok_or_else(occupied)??;
        folder.made = Some(is_vacant()?.then_some(made).ok_or_else(occupied)?);
        Ok(folder)
    }

    /// Claims `runs/NAME-N`, with a number above any there.
    pub(crate) fn create_numbered(name: &str) -> Result<Self> {
        let (runs, prefix) = (Path::new(RUNS), format!("{}-", Self::name_for(name)));
        let made = missing_folders(runs);
        let number_of = |entry: fs::DirEntry| {
            entry.file_name().to_str()?.strip_prefix(&prefix)?.parse::<u32>().ok()
        };
        let latest = fs::read_dir(runs).into_iter().flatten().flatten().filter_map(number_of).max();
        let mut number = u64::from(latest.unwrap_or(0));
        loop {
            number += 1;
            let path = runs.join(format!("{prefix}{number}"));
            fs::create_dir_all(runs).map_err(unwritable(runs))?;
            match fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                created => created.map_err(unwritable(&path))?,
            }
            let mut folder = Self::open(&path)?;
            folder.made = Some([path].into_iter().chain(made).collect());
            return Ok(folder);
        }
    }

    /// Claims an existing folder, and clears away what killed writers left in it.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let lock = File::options().create(true).append(true).read(true).open(path.join(LOCK));
        let lock = lock.map_err(unwritable(path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                refuse!(
                    "another process is writing {}; wait for it to end, or stop it",
                    path.display()
                )
            }
            Err(TryLockError::Error(error)) => {
                refuse!("cannot lock {}: {error}; use a file system that has locks", path.display())
            }
        }
        for folder in [path.to_owned(), path.join(Checkpoint::FOLDER_NAME)] {
            for leftover in fs::read_dir(folder).into_iter().flatten().flatten().filter(is_leftover)
            {
                fs::remove_file(leftover.path()).map_err(unwritable(path))?;
            }
        }
        Ok(Self { path: path.to_owned(), lock, made: None })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Removes what an earlier attempt saved, before a run starts again from nothing.
    pub(crate) fn clear_saves(&self) -> Result<()> {
        let files = [Record::SUMMARY, Policy::FILE_NAME, Record::BEST_POLICY]
            .map(|name| self.path.join(name));
        let events = fs::read_dir(&self.path).into_iter().flatten().flatten().filter(is_events);
        let others = events.map(|entry| entry.path()).chain([Checkpoint::file_in(&self.path)]);
        files.into_iter().chain(others).try_for_each(|file| remove(&file))
    }

    /// Takes back all that was written, if the folder was new or empty, and says whether it was.
    pub(crate) fn discard(&self) -> bool {
        let Some(made) = &self.made else { return false };
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            // Anything else was put there by someone else, such as the environment.
            if [LOCK, Record::CONFIG, Record::METRICS].contains(&name.as_str()) || is_events(&entry)
            {
                let _ = fs::remove_file(entry.path());
            } else if name == Checkpoint::FOLDER_NAME {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let _ = made.iter().try_for_each(fs::remove_dir);
        true
    }

    /// `text` with only what any file system allows in a name.
    pub(crate) fn name_for(text: &str) -> String {
        let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || "._=".contains(c)));
        let words: Vec<_> = words.filter(|word| !word.trim_matches('.').is_empty()).collect();
        let name: String = words.join("-").chars().take(100).collect();
        Some(name.trim_matches('.')).filter(|name| !name.is_empty()).unwrap_or("run").to_owned()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing alone would leave it held by any process that an environment has forked.
        let _ = self.lock.unlock();
    }
}

pub(crate) fn remove(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(Error::io("replace", file)),
    }
}

fn missing_folders(path: &Path) -> Vec<PathBuf> {
    let missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
    path.ancestors().take_while(missing).map(Path::to_owned).collect()
}

fn is_leftover(entry: &fs::DirEntry) -> bool {
    entry.file_name().to_string_lossy().starts_with(UNFINISHED)
        && entry.file_type().is_ok_and(|kind| kind.is_file())
}

fn is_events(entry: &fs::DirEntry) -> bool {
    entry.file_name().to_string_lossy().starts_with("events.out.")
}

fn is_vacant(path: &Path) -> io::Result<bool> {
    Ok(fs::read_dir(path)?.flatten().all(|entry| entry.file_name() == LOCK || is_leftover(&entry)))
}

fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| {
        Error::Input(format!(
            "cannot write the folder {}: {error}; use one that can be written",
            path.display()
        ))
    }
}
