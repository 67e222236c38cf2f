//! The files that grow with a run, one row of metrics at a time.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::command::folder::Record;
use crate::command::report::Events;
use crate::monitor::Metrics;
use crate::{Error, Result, file_io};

pub(super) struct Journal {
    path: PathBuf,
    file: File,
    events: Events,
    /// How many rows have been written.
    rows: usize,
}

impl Journal {
    /// Starts again from an agent's own `rows`, which drops any that were written after its
    /// checkpoint and are about to be made again.
    pub(super) fn start(dir: &Path, rows: &[Metrics]) -> Result<Self> {
        let path = dir.join(Record::METRICS);
        file_io::replace(&path, |file| {
            file.write_all(&header()?)?;
            write_csv(rows, file)
        })?;
        let file = File::options().append(true).open(&path).map_err(Error::io("write", &path))?;
        Ok(Self { path, file, events: Events::create(dir, rows)?, rows: rows.len() })
    }

    /// Adds those of an agent's `rows` that it has not seen. This is the one place where a new row is written.
    pub(super) fn extend(&mut self, rows: &[Metrics]) -> Result<()> {
        let new = &rows[std::mem::replace(&mut self.rows, rows.len())..];
        write_csv(new, &mut self.file).map_err(Error::io("write", &self.path))?;
        self.events.update(rows)
    }
}

fn header() -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    csv::Writer::from_writer(&mut text).serialize(Metrics::default())?;
    Ok(text.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default().to_vec())
}

fn write_csv(rows: &[Metrics], out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    rows.iter().try_for_each(|row| writer.serialize(row))?;
    writer.flush()
}
