//! TensorBoard event files, under Stable-Baselines3's tags where they mean the same.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;

use super::learning::Measure;
use crate::monitor::Metrics;
use crate::{Error, Result};

const PREFIX: &str = "events.out.tfevents.";
const SUFFIX: &str = ".swiftq";

const TAGS: [(&str, Measure); 12] = [
    ("rollout/ep_rew_mean", |row| row.recent_return),
    ("rollout/ep_len_mean", |row| row.recent_length),
    ("rollout/exploration_rate", |row| Some(row.epsilon)),
    ("rollout/predicted_return", |row| row.predicted_return),
    ("rollout/discounted_return", |row| row.discounted_return),
    ("train/loss", |row| row.loss),
    ("train/learning_rate", |row| Some(row.learning_rate)),
    ("train/mean_q", |row| row.mean_q),
    ("train/td_error", |row| row.td_error),
    ("train/grad_norm", |row| row.grad_norm),
    ("time/fps", |row| (row.seconds > 0.0).then(|| row.steps as f64 / row.seconds)),
    ("eval/mean_reward", |row| row.eval_return),
];

/// The parts of TensorBoard's `event.proto` and `summary.proto` that scalars need.
#[derive(Message)]
struct EventProto {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<SummaryProto>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct SummaryProto {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

/// A run folder's one event file.
#[derive(Debug)]
pub(crate) struct Events {
    file: File,
    path: PathBuf,
    /// When the run would have begun had it never paused, in seconds since 1970.
    began: f64,
    written: usize,
}

impl Events {
    /// Starts a file with the `rows` so far, in place of any that swiftq wrote to `folder` before.
    /// So a resumed run has no step twice, even if it went past its checkpoint before it stopped.
    pub(crate) fn create(folder: &Path, rows: &[Metrics]) -> Result<Self> {
        for entry in fs::read_dir(folder).map_err(Error::io("read", folder))?.flatten() {
            if entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
            {
                fs::remove_file(entry.path()).map_err(Error::io("remove", &entry.path()))?;
            }
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let path =
            folder.join(format!("{PREFIX}{}.{:06}{SUFFIX}", now.as_secs(), now.subsec_micros()));
        let file = File::create(&path).map_err(Error::io("write", &path))?;
        let began = now.as_secs_f64() - rows.last().map_or(0.0, |row| row.seconds);
        let mut events = Self { file, path, began, written: 0 };
        let first = || EventProto { wall_time: began, ..EventProto::default() };
        // A start tells a TensorBoard that is already running to forget what it read before.
        let start = EventProto { session_log: Some(SessionLog { status: 1 }), ..first() };
        events.append([
            EventProto { file_version: Some("brain.Event:2".into()), ..first() },
            start,
        ])?;
        events.update(rows)?;
        Ok(events)
    }

    /// Takes all of a run's `rows`, and writes those that are new.
    pub(crate) fn update(&mut self, rows: &[Metrics]) -> Result<()> {
        let began = self.began;
        let event = |row: &Metrics| {
            let scalar = |(tag, measure): &(&str, Measure)| {
                measure(row)
                    .map(|value| Scalar { tag: (*tag).into(), simple_value: Some(value as f32) })
            };
            let summary = Some(SummaryProto { values: TAGS.iter().filter_map(scalar).collect() });
            EventProto {
                wall_time: began + row.seconds,
                step: row.steps,
                summary,
                ..EventProto::default()
            }
        };
        self.append(rows.iter().skip(self.written).map(event))?;
        self.written = rows.len();
        Ok(())
    }

    /// Writes TFRecords: a length, then a message, each followed by its masked checksum.
    fn append(&mut self, events: impl IntoIterator<Item = EventProto>) -> Result<()> {
        let mut bytes = Vec::new();
        for message in events.into_iter().map(|event| event.encode_to_vec()) {
            for part in [&(message.len() as u64).to_le_bytes()[..], &message] {
                bytes.extend(part);
                bytes.extend(
                    crc32c::crc32c(part).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes(),
                );
            }
        }
        self.file.write_all(&bytes).map_err(Error::io("write", &self.path))
    }
}
