//! One run of a comparison, described well enough for another process or machine to do it.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::command::folder::{Folder, Status, Summary};
use crate::command::host::{Host, map_env, named_env};
use crate::command::recording::Run;
use crate::env::EnvSource;
use crate::monitor::{Finding, Interrupt};
use crate::{Agent, Checkpoint, Error, Options, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    /// As the user typed it.
    pub(super) env: String,
    /// The text of its `config.toml`.
    pub(super) config: String,
}

impl Job {
    /// The line that `swiftq job` reads.
    pub(super) fn to_line(&self) -> String {
        serde_json::json!(self).to_string() + "\n"
    }

    pub(crate) fn make_env(&self, host: &dyn Host) -> Result<Arc<dyn EnvSource>> {
        let options = Options::parse(&self.config)?;
        options.map().map_or_else(|| named_env(&self.env, host), |map| map_env(options.env(), map))
    }

    /// Takes the run in `dir` to its end, from wherever it had got to.
    pub(crate) fn run(
        &self,
        env: Arc<dyn EnvSource>,
        dir: &Path,
        interrupt: Interrupt,
    ) -> Result<()> {
        std::fs::create_dir_all(dir).map_err(Error::io("write", dir))?;
        let folder = Folder::open(dir)?;
        if Summary::read(dir)?.is_some_and(|summary| summary.status == Status::Finished) {
            return Ok(());
        }
        let options = Options::parse(&self.config)?;
        let mut agent = match resume(&options, &env, dir)? {
            Some(agent) => agent,
            None => {
                folder.clear_saves()?;
                Agent::new(env, &options)?
            }
        };
        agent.set_interrupt(interrupt);
        Run::within(agent, folder)?.complete(|_| {}).into_result().map(drop)
    }
}

/// The saved agent, unless it is better to start again. A run whose environment cannot be restored
/// would no longer match an unbroken one, so it goes on only if it has more to lose than a kill costs.
fn resume(options: &Options, env: &Arc<dyn EnvSource>, dir: &Path) -> Result<Option<Agent>> {
    if !Checkpoint::file_in(dir).exists() {
        return Ok(None);
    }
    let seconds = options.resolve(env.spec())?.checkpoint_seconds;
    let agent = Checkpoint::open(dir)?
        .resume(Some(env.clone()), &Options::new().checkpoint_seconds(seconds))?;
    let exact =
        !agent.findings().iter().any(|finding| matches!(finding, Finding::EpisodesClosed { .. }));
    Ok((exact || agent.progress().seconds >= seconds).then_some(agent))
}
