//! The whole agent in one file, as docs/formats.md describes it.

use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Agent, RunHistory};
use crate::env::{EnvSource, EnvSpec, IntoEnvSource};
use crate::error::refuse;
use crate::file_io::{self, raw};
use crate::options::Settings;
use crate::options::plan::Plan;
use crate::train::Scales;
use crate::train::stored::StoredLoop;
use crate::{Error, Options, Policy, Result, capacity};

const MAGIC: &[u8; 8] = b"SWIFTQCK";
const VERSION: u32 = 2;
/// The magic and the version.
const PREFIX: u64 = 12;
/// The length of all before it, and the CRC-32 of all before it.
const SUFFIX: u64 = 12;

#[derive(Serialize, Deserialize)]
struct StoredHeader {
    env: EnvSpec,
    /// As in `config.toml`.
    config: String,
    /// The user's options, if no step has fixed the budget yet.
    provisional: Option<String>,
    steps: u64,
}

/// Borrowed while writing, so that replay is not copied, and owned once read.
#[derive(Serialize, Deserialize)]
struct StoredBody<'a, History> {
    parts: Vec<Floats>,
    fits: u64,
    scales: Scales,
    state: StoredLoop<'a>,
    history: History,
    best: Option<(f64, ByteBuf)>,
    lanes: Option<ByteBuf>,
}

#[derive(Serialize, Deserialize)]
struct Floats(#[serde(with = "raw")] Vec<f32>);

impl Agent {
    /// Saves everything needed to go on learning into the folder `dir`. A kill at any moment leaves
    /// the previous checkpoint or this one, whole.
    pub fn checkpoint(&self, dir: impl AsRef<Path>) -> Result<()> {
        let (env, body) = (self.recorded_env()?, self.body()?);
        file_io::replace(&dir.as_ref().join(Checkpoint::FILE_NAME), |file| {
            self.write(&env, &body, file)
        })
    }

    /// The content of its checkpoint file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let cure = "use `checkpoint`, which makes no copy";
        capacity::require(3.0 * self.memory_bytes() as f64, "a copy of the agent", cure)?;
        let mut bytes = Vec::new();
        self.write(&self.recorded_env()?, &self.body()?, &mut bytes)
            .map_err(Error::io("write", Path::new("a checkpoint")))?;
        Ok(bytes)
    }

    /// Continues from a checkpoint, or from the one in a run folder. If the environment could not
    /// be restored, [`findings`](Self::findings) says so. [`Checkpoint`] has more choices.
    pub fn resume(dir: impl AsRef<Path>, env: impl IntoEnvSource) -> Result<Self> {
        Checkpoint::open(dir)?.resume(Some(env.into_source()?), &Options::new())
    }

    fn body(&self) -> Result<StoredBody<'_, &RunHistory>> {
        self.check_not_diverged()?;
        let q = &self.trainer.q;
        let parts = q.function.parts().into_iter().map(|part| q.function.read(part).map(Floats));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        if !(parts.iter().flat_map(|part| &part.0).all(|value| value.is_finite())
            && self.policy_is_sound()?)
        {
            return Err(Error::Diverged(
                "learning has diverged, so no checkpoint was written; lower `learning_rate`".into(),
            ));
        }
        Ok(StoredBody {
            parts,
            fits: q.function.fits(),
            scales: q.scales.clone(),
            state: self.trainer.stored(),
            history: &self.history,
            best: self.best.as_ref().map(|(score, policy)| (*score, policy.to_bytes().into())),
            lanes: self
                .lanes
                .as_ref()
                .filter(|_| self.in_step)
                .and_then(|lanes| lanes.snapshot())
                .map(ByteBuf::from),
        })
    }

    fn write(
        &self,
        env: &EnvSpec,
        body: &StoredBody<'_, &RunHistory>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let header = StoredHeader {
            env: env.clone(),
            config: self.settings.to_toml(&self.spec),
            provisional: self.provisional.as_ref().map(Options::to_toml),
            steps: self.steps(),
        };
        let mut summed = Summed::new(out);
        summed.write_all(MAGIC)?;
        summed.write_all(&VERSION.to_le_bytes())?;
        let written = ciborium::into_writer(&header, &mut summed)
            .and_then(|()| ciborium::into_writer(body, &mut summed));
        written.map_err(|error| match error {
            ciborium::ser::Error::Io(error) => error,
            ciborium::ser::Error::Value(reason) => io::Error::other(reason),
        })?;
        summed.write_all(&summed.length.to_le_bytes())?;
        summed.out.write_all(&summed.crc.finalize().to_le_bytes())
    }
}

trait ReadSeek: Read + Seek + Send {}
impl<T: Read + Seek + Send> ReadSeek for T {}

/// A checkpoint that has passed its checksum, and says which environment it needs.
pub struct Checkpoint {
    header: StoredHeader,
    rest: Box<dyn ReadSeek>,
    path: Option<PathBuf>,
}

impl Checkpoint {
    /// The checkpoint's folder inside a run folder.
    pub const FOLDER_NAME: &str = "checkpoint";
    /// The file inside a checkpoint's folder.
    pub const FILE_NAME: &str = "agent.swiftq";

    /// The checkpoint's file in a run folder.
    pub(crate) fn file_in(run: &Path) -> PathBuf {
        run.join(Self::FOLDER_NAME).join(Self::FILE_NAME)
    }

    /// Opens a checkpoint's folder or file, or the checkpoint of a run folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let places = [path.join(Self::FILE_NAME), Self::file_in(path), path.to_owned()];
        let Some(file) = places.into_iter().find(|place| place.is_file()) else {
            refuse!(
                "there is no checkpoint in {}; give a run folder (one trained with `checkpoint_seconds = 0` has \
                 none), or the folder that `checkpoint` wrote",
                path.display()
            );
        };
        let (reader, length) = file_io::open(&file)?;
        capacity::require(
            length as f64,
            &format!("the checkpoint {}", file.display()),
            "resume it with more memory",
        )?;
        let checkpoint = Self::read(Box::new(BufReader::with_capacity(1 << 18, reader)), length);
        Ok(Self { path: Some(file.clone()), ..checkpoint.map_err(|error| error.in_file(&file))? })
    }

    /// Opens the content of a checkpoint file.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let length = bytes.len() as u64;
        Self::read(Box::new(Cursor::new(bytes)), length)
    }

    fn read(mut source: Box<dyn ReadSeek>, length: u64) -> Result<Self> {
        verify(&mut *source, length).unwrap_or_else(|error| Err(damaged(&error)))?;
        Ok(Self { header: decode(&mut *source)?, rest: source, path: None })
    }

    /// The environment that the agent was learning.
    pub fn env(&self) -> &EnvSpec {
        &self.header.env
    }

    /// The steps that it had taken.
    pub fn steps(&self) -> u64 {
        self.header.steps
    }

    /// The agent, on `env` or with none. `changes` may set `steps` (the new total), `device`,
    /// `threads`, `eval_episodes` and `checkpoint_seconds`.
    pub fn resume(mut self, env: Option<Arc<dyn EnvSource>>, changes: &Options) -> Result<Agent> {
        let saved = self.header.env.clone();
        let env = env.map(|env| saved.fit(env, "checkpoint")).transpose()?;
        let mut settings =
            Settings::from_toml(&self.header.config).map_err(|error| damaged(&error))?;
        settings.adjust(changes)?;
        let provisional = self.header.provisional.as_deref().map(Options::parse).transpose()?;
        let provisional = provisional.map(|options| options.merge(changes));
        let spec = env.as_ref().map_or(&saved, |env| env.spec()).clone();
        let spec = EnvSpec { precise: saved.precise, ..spec };
        let (same_env, plan) = (spec == saved, Plan::new(&settings, &spec)?);
        let mut agent = Agent::assemble(spec, env, settings, plan, provisional)?;
        let restored = decode(&mut *self.rest).and_then(|body| agent.restore(body, same_env));
        restored.map_err(
            |error| if let Some(path) = &self.path { error.in_file(path) } else { error },
        )?;
        agent.trainer.check_memory(if changes.has("steps") {
            agent.settings.planned_steps()
        } else {
            0
        })?;
        if agent.source.is_some() && !saved.statistics.is_empty() {
            agent.open_lanes()?.set_statistics(&saved.statistics)?;
        }
        Ok(agent)
    }
}

impl Agent {
    fn restore(&mut self, body: StoredBody<'_, RunHistory>, same_env: bool) -> Result<()> {
        let (function, count) = (&mut self.trainer.q.function, self.trainer.plan.parameters());
        let parts = function.parts();
        let sized =
            body.parts.len() == parts.len() && body.parts.iter().all(|part| part.0.len() == count);
        let misfit = || damaged(&"its parts do not fit together");
        if !(sized && body.fits < 1 << 60 && body.history.restarts < 1 << 60) {
            return Err(misfit());
        }
        parts
            .into_iter()
            .zip(body.parts)
            .try_for_each(|(part, values)| function.write(part, &values.0))?;
        function.set_fits(body.fits);
        if self.trainer.restore(body.state, body.scales).is_none()
            || body.history.log.last_step() > self.steps()
        {
            return Err(misfit());
        }
        self.history = body.history;
        self.history.acted &= self.trainer.state.actors[0].age.is_some();
        self.best = body
            .best
            .map(|(score, bytes)| Policy::from_bytes(&bytes).map(|policy| (score, policy)))
            .transpose()?;
        if self.source.is_some() && self.steps() > 0 {
            if let Some(snapshot) = body.lanes.filter(|_| same_env) {
                self.in_step = self.open_lanes()?.restore(&snapshot)?;
            }
            if !self.in_step {
                self.history.episodes_closed_at = Some(self.steps());
            }
        }
        Ok(())
    }
}

fn damaged(reason: &dyn std::fmt::Display) -> Error {
    Error::Input(format!("the checkpoint is damaged ({reason}); use another copy"))
}

fn decode<T: DeserializeOwned>(source: &mut dyn ReadSeek) -> Result<T> {
    ciborium::from_reader_with_buffer(source, &mut vec![0; 1 << 16])
        .map_err(|error| damaged(&error))
}

/// Checks the file's frame and checksum, and leaves `source` at its header.
fn verify(source: &mut dyn ReadSeek, length: u64) -> io::Result<Result<()>> {
    let refuse = |reason: &str| Ok(Err(Error::Input(reason.to_owned())));
    let mut prefix = Vec::new();
    source.take(PREFIX).read_to_end(&mut prefix)?;
    if !MAGIC.starts_with(&prefix[..prefix.len().min(MAGIC.len())]) {
        let reason =
            "this is not a checkpoint, or its start is damaged; a policy alone cannot be resumed";
        return Ok(file_io::refuse_pickle(&prefix).and(Err(Error::Input(reason.into()))));
    } else if length < PREFIX + SUFFIX {
        return refuse("the checkpoint is empty or cut short; copy it again");
    }
    let mut suffix = [0; SUFFIX as usize];
    source.seek(SeekFrom::Start(length - SUFFIX))?;
    source.read_exact(&mut suffix)?;
    if suffix[..8] != (length - SUFFIX).to_le_bytes() {
        return refuse("the checkpoint is cut short, or its end is damaged; copy it again");
    }
    source.rewind()?;
    let mut summed = Summed::new(io::sink());
    io::copy(&mut source.take(length - 4), &mut summed)?;
    source.seek(SeekFrom::Start(PREFIX))?;
    let intact = suffix[8..] == summed.crc.finalize().to_le_bytes();
    Ok(file_io::check_seal(
        "checkpoint",
        bytemuck::pod_read_unaligned(&prefix[MAGIC.len()..]),
        VERSION,
        intact,
    ))
}

/// Counts and checksums what passes through.
struct Summed<W> {
    out: W,
    length: u64,
    crc: crc32fast::Hasher,
}

impl<W> Summed<W> {
    fn new(out: W) -> Self {
        Self { out, length: 0, crc: crc32fast::Hasher::new() }
    }
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.length += written as u64;
        self.crc.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
