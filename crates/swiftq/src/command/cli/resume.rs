//! `swiftq resume`.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Command, value_parser};

use super::{Host, arguments, flags, output, train};
use crate::command::folder::{Folder, Record, Status, Summary};
use crate::command::host::{configured_env, named_env, recorded_env};
use crate::command::recording::Run;
use crate::error::refuse;
use crate::monitor::Finding;
use crate::options::Settings;
use crate::{Agent, Checkpoint, Options, Policy, Result};

pub(super) fn command() -> Command {
    let dir = Arg::new("dir").value_name("DIR").required(true).value_parser(value_parser!(PathBuf));
    let out = "Continue in this new folder, and leave DIR as it is. DIR may then be any checkpoint";
    Command::new("resume")
        .about("Continue a run where it stopped, or extend a finished one")
        .arg(dir.help("The run folder"))
        .args([arguments::env(), arguments::path_flag("out", "DIR", out), arguments::json()])
        .args(flags::only(&Settings::CHANGEABLE))
        .mut_arg("steps", |steps| steps.help("The new total of steps").long_help(None))
        .mut_arg("minutes", |minutes| minutes.help("The new total of minutes").long_help(None))
}

pub(super) fn run(matches: &ArgMatches, host: &dyn Host) -> Result<()> {
    let dir = arguments::path(matches, "dir").expect("the folder is required");
    let (env, changes) = (arguments::text(matches, "env"), flags::given(matches)?);
    if let Some(out) = arguments::path(matches, "out") {
        let agent = from_checkpoint(dir, env, &changes, host)?;
        return train::complete(Run::start(agent, Some(out))?, matches);
    } else if !dir.join(Record::CONFIG).is_file() {
        refuse!(
            "{} is not a run folder: it has no {}; to continue a checkpoint alone, name a new folder with `--out`",
            dir.display(),
            Record::CONFIG
        );
    }
    let folder = Folder::open(dir)?;
    let finished = Summary::read(dir)?.filter(|summary| summary.status == Status::Finished);
    if let Some(summary) = finished.filter(|_| changes == Options::new()) {
        output::note("This run has finished. Give a larger total with --steps to extend it.");
        return train::show(&summary, dir, None, matches);
    }
    let agent = if Checkpoint::file_in(dir).exists() || dir.join(Policy::FILE_NAME).exists() {
        let config = Options::load(dir.join(Record::CONFIG))?;
        let agent =
            from_checkpoint(dir, env, &changeable(&config, &changes)?.merge(&changes), host)?;
        check_unedited(&config, &agent)?;
        agent
    } else {
        from_config(dir, env, &changes, host)?
    };
    train::complete(Run::within(agent, folder)?, matches)
}

/// The config has the latest word on these, even if the resume that changed them was killed before
/// its first checkpoint. Its budget does not count beside a new one, or if the run itself grows it.
fn changeable(config: &Options, changes: &Options) -> Result<Options> {
    const BUDGET: [&str; 2] = ["steps", "minutes"];
    let (mut options, entries) = (Options::new(), config.entries());
    let grows = entries.iter().any(|(name, value)| *name == "extend_to" && *value != 0.into());
    let has_budget = !grows && !BUDGET.iter().any(|name| changes.has(name));
    let counts =
        |name| Settings::CHANGEABLE.contains(name) && (has_budget || !BUDGET.contains(name));
    let mut entries = entries.iter().filter(|(name, _)| counts(name)).cloned();
    entries.try_for_each(|(name, value)| options.set(name, value))?;
    Ok(options)
}

/// Any other edit to the config would be ignored, and then overwritten.
fn check_unedited(config: &Options, agent: &Agent) -> Result<()> {
    let in_force = agent.settings().entries(agent.env());
    // The run itself changes these, and the config may be ahead of the checkpoint.
    let entry = |wanted| {
        config.entries().into_iter().find(|(name, _)| *name == wanted).map(|entry| entry.1)
    };
    let chooses_gamma =
        agent.settings().chosen_gamma > 0.0 && entry("gamma") == entry("chosen_gamma");
    let own = ["schedule_steps", "extend_to", "gamma", "chosen_gamma"];
    let own = &own[..if chooses_gamma { 4 } else { 2 }];
    let is_fixed = |name: &&str| !Settings::CHANGEABLE.contains(name) && !own.contains(name);
    for (name, value) in config.entries().into_iter().filter(|(name, _)| is_fixed(name)) {
        if let Some((_, own)) =
            in_force.iter().find(|(own_name, own)| *own_name == name && *own != value)
        {
            refuse!(
                "`{name}` is {value} in {}, but {own} in the checkpoint, and cannot change in the middle of a run; put it \
                 back, or start a new run with `swiftq train --config`",
                Record::CONFIG
            );
        }
    }
    Ok(())
}

fn from_checkpoint(
    dir: &Path,
    env: Option<&str>,
    changes: &Options,
    host: &dyn Host,
) -> Result<Agent> {
    let checkpoint = Checkpoint::open(dir)?;
    let env = recorded_env(env, checkpoint.env(), host)?;
    let mut agent = checkpoint.resume(Some(env), changes)?;
    let (taken, settings) = (agent.steps(), agent.settings());
    // The last step of all the lanes may pass the budget.
    if settings.steps + settings.n_envs as u64 <= taken {
        refuse!(
            "`steps` is the new total, and the run has taken {taken} already; give more than that"
        );
    }
    let closed = Finding::EpisodesClosed { step: taken };
    if agent.findings().contains(&closed) {
        output::note(&format!("note: {closed}"));
    }
    agent.set_interrupt(host.interrupt());
    Ok(agent)
}

/// For a run that was killed before it had saved anything.
fn from_config(dir: &Path, env: Option<&str>, changes: &Options, host: &dyn Host) -> Result<Agent> {
    let path = dir.join(Record::CONFIG);
    let config = Options::load(&path)?;
    let env = env.map_or_else(
        || configured_env(&config, &path, "--env ", host),
        |env| named_env(env, host),
    )?;
    let mut settings = config.resolve(env.spec())?;
    settings.adjust(changes)?;
    let options = Options::parse(&settings.to_toml(env.spec()))?;
    let mut agent = Agent::new(env, &options)?;
    output::note("note: this run saved no checkpoint, so it starts again from its config");
    agent.set_interrupt(host.interrupt());
    Ok(agent)
}
