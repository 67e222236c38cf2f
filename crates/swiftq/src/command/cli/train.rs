//! `swiftq train`.

use std::path::Path;

use clap::{Arg, ArgMatches, Command};
use serde_json::json;

use super::output::{self, Facts, grouped, score};
use super::progress::Progress;
use super::{Host, arguments, flags};
use crate::command::folder::{Record, Status, Summary};
use crate::command::host::{configured_env, named_env, names_module, quote};
use crate::command::recording::{Outcome, Run};
use crate::error::refuse;
use crate::{Agent, Checkpoint, Error, Result};

pub(super) fn command() -> Command {
    let env =
        "A built-in environment, a text map or a Gymnasium id. It may come from --config instead";
    Command::new("train")
        .about("Train an agent into a new run folder")
        .after_help("With no --preset, swiftq chooses each option that you leave out, and writes it in config.toml.")
        .arg(Arg::new("env").value_name("ENV").help(env))
        .arg(arguments::flag("preset", "NAME", "A named algorithm from `swiftq list`"))
        .arg(arguments::path_flag("out", "DIR", "The run folder, new or empty [default: runs/ENV-N]"))
        .arg(arguments::json())
        .args(flags::all())
}

pub(super) fn run(matches: &ArgMatches, host: &dyn Host) -> Result<()> {
    let mut options = flags::over_config(matches)?;
    if let Some(preset) = arguments::text(matches, "preset") {
        options.set("preset", preset)?;
    }
    let env = match (arguments::text(matches, "env"), arguments::path(matches, "config")) {
        (Some(name), _) => named_env(name, host)?,
        (None, Some(config)) => configured_env(&options, config, "", host)?,
        (None, None) => {
            refuse!("name an environment, as in `swiftq train cartpole`; `swiftq list` shows them")
        }
    };
    let mut agent = Agent::new(env, &options)?;
    agent.set_interrupt(host.interrupt());
    complete(Run::start(agent, arguments::path(matches, "out"))?, matches)
}

/// Takes a run to its end, showing its progress and then its summary.
pub(super) fn complete(run: Run, matches: &ArgMatches) -> Result<()> {
    let (agent, settings) = (run.agent(), run.agent().settings());
    let env = agent.env().name.as_deref().unwrap_or("a map").to_owned();
    let needs_env = agent.env().map.is_none() && names_module(&env);
    let end = match (settings.minutes, settings.extend_to > settings.steps) {
        (0.0, false) => format!("to {}", grouped(settings.steps)),
        (0.0, true) => {
            let [first, last] = [settings.steps, settings.extend_to].map(grouped);
            format!("to {first}, or up to {last} while it improves")
        }
        (minutes, _) => format!("until {} have been spent", output::duration(60.0 * minutes)),
    };
    output::note(&format!(
        "Training on {env} from step {} {end}, with preset {} and seed {}, in {}",
        grouped(agent.steps()),
        settings.preset.as_deref().unwrap_or("default"),
        settings.seed,
        run.dir().display()
    ));
    let mut progress = Progress::new(agent.steps(), agent.expected_steps(), "steps");
    let Outcome { dir, summary, errors } = run.complete(move |agent| {
        progress.set_total(agent.expected_steps());
        progress.show(agent.steps(), |rate| {
            let recent =
                agent.progress().recent_return.map(|recent| format!(", return {}", score(recent)));
            format!(", {} steps/s{}", grouped(rate as u64), recent.unwrap_or_default())
        });
    });
    let mut errors = errors.into_iter();
    let first = errors.next();
    for error in errors.filter(|error| !matches!(error, Error::Interrupted)) {
        output::note(&format!("error: {error}"));
    }
    let shown = dir.map_or(Ok(()), |dir| show(&summary, &dir, needs_env.then_some(&env), matches));
    first.map_or(shown, Err)
}

/// Prints a summary. `env` is the id that `resume` would have to be given.
pub(super) fn show(
    summary: &Summary,
    dir: &Path,
    env: Option<&str>,
    matches: &ArgMatches,
) -> Result<()> {
    if matches.get_flag("json") {
        let mut object = json!(summary);
        object["run_dir"] = json!(dir.to_string_lossy());
        for (index, finding) in summary.findings.iter().enumerate() {
            object["findings"][index]["message"] = json!(finding.to_string());
        }
        return output::print(&object.to_string());
    }
    let mut facts = Facts::default();
    let label = match summary.status {
        Status::Finished => "Trained",
        Status::Interrupted => "Stopped at",
        Status::Failed => "Failed at",
    };
    let [steps, episodes, updates] =
        [summary.steps, summary.episodes, summary.updates].map(grouped);
    let rate = grouped((summary.steps as f64 / summary.seconds.max(1e-9)) as u64);
    let time = output::duration(summary.seconds);
    facts.add(
        label,
        format!("{steps} steps, {episodes} episodes, {updates} updates in {time} ({rate} steps/s)"),
    );
    if let Some(recent) = summary.recent_return {
        facts.add("Return", format!("{} in the latest episodes, with exploration", score(recent)));
    }
    if let Some(evaluation) = &summary.evaluation {
        facts.add_evaluation(
            evaluation,
            summary.protocol.map_or(0.0, |protocol| protocol.eval_epsilon),
        );
    }
    if let Some(best) = summary.best_eval_mean {
        facts
            .add("Best", format!("{} along the way, kept as {}", score(best), Record::BEST_POLICY));
    }
    summary.protocol.iter().for_each(|protocol| facts.add_protocol(protocol));
    summary.adapter.iter().for_each(|adapter| facts.add("Adapter", adapter));
    summary.findings.iter().for_each(|finding| facts.add("Finding", finding));
    facts.add("Run folder", dir.display());
    if summary.status != Status::Finished && Checkpoint::file_in(dir).exists() {
        let env = env.map(|id| format!(" --env {}", quote(id))).unwrap_or_default();
        facts.add("Continue", format!("swiftq resume {}{env}", quote(&dir.to_string_lossy())));
    }
    facts.print()
}
