//! The `swiftq` command, as a function that a [`Host`] calls.

mod arguments;
mod compare;
mod eval;
mod export;
mod flags;
mod job;
mod lesson;
mod list;
mod output;
mod progress;
mod report;
mod resume;
mod train;
mod watch;

use std::ffi::OsString;

use clap::{ArgMatches, Command};

pub use crate::command::host::{Builtins, Files, Host, Origin};
use crate::{Error, Result};

/// A subcommand's arguments, and its work.
type Subcommand = (fn() -> Command, fn(&ArgMatches, &dyn Host) -> Result<()>);

/// In the order of `--help`.
const SUBCOMMANDS: &[Subcommand] = &[
    (train::command, train::run),
    (resume::command, resume::run),
    (eval::command, eval::run),
    (watch::command, watch::run),
    (report::command, report::run),
    (export::command, export::run),
    (compare::command, compare::run),
    (job::command, job::run),
    (lesson::command, lesson::run),
    (list::command, list::run),
];

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Runs the command on `args`, which do not include the program's name. Gives its exit status: 0, 1
/// for a failed run, 2 for bad input, or 130 after a signal to stop.
pub fn run(args: Vec<OsString>, host: &dyn Host) -> u8 {
    let subcommands: Vec<_> = SUBCOMMANDS.iter().map(|(command, _)| command()).collect();
    let names: Vec<_> = subcommands.iter().map(|command| command.get_name().to_owned()).collect();
    let command = Command::new("swiftq")
        .about("Fast deep Q-learning, from a Q-table to Double DQN, Rainbow and PQN")
        .after_help("Start with `swiftq train cartpole`.")
        .version(env!("CARGO_PKG_VERSION"))
        .max_term_width(110)
        .args_override_self(true)
        .arg_required_else_help(true)
        .subcommand_required(true)
        .subcommands(subcommands);
    let args = flags::normalise(args);
    let words = std::iter::once("swiftq".into()).chain(args.iter().cloned());
    let matches = match command.clone().try_get_matches_from(words) {
        Ok(matches) => matches,
        Err(message) => {
            let subcommand = args.first().and_then(|name| command.find_subcommand(name));
            match subcommand.and_then(|subcommand| flags::explain_unknown(&message, subcommand)) {
                Some(reason) => output::note(&format!("error: {reason}")),
                None => drop(message.print()),
            }
            return if message.use_stderr() { BAD_INPUT } else { 0 };
        }
    };
    let mut given = names.iter().zip(SUBCOMMANDS);
    let result =
        given.find_map(|(name, (_, run))| Some(run(matches.subcommand_matches(name)?, host)));
    match result.expect("a subcommand is required") {
        Ok(()) => 0,
        Err(Error::Interrupted) => INTERRUPTED,
        Err(error) => {
            output::note(&format!("error: {}", host.describe(&error).trim_end()));
            let bad_input = matches!(error, Error::Input(_) | Error::Io { action: "read", .. });
            if bad_input { BAD_INPUT } else { FAILED }
        }
    }
}
