//! `swiftq job`: one run of a comparison, in a process of its own.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Arg, ArgMatches, Command, value_parser};

use super::{Host, arguments};
use crate::command::compare::Job;
use crate::{Error, Result};

pub(super) fn command() -> Command {
    Command::new("job")
        .about("Do the run that `compare` describes on standard input, and stop if that closes")
        .hide(true)
        .arg(Arg::new("dir").value_name("DIR").required(true).value_parser(value_parser!(PathBuf)))
}

pub(super) fn run(matches: &ArgMatches, host: &dyn Host) -> Result<()> {
    let mut line = String::new();
    io::stdin().read_line(&mut line).map_err(Error::io("read", Path::new("the standard input")))?;
    let job: Job = serde_json::from_str(&line).map_err(|error| {
        Error::Input(format!("this is not a job from `swiftq compare`: {error}"))
    })?;
    let env = job.make_env(host)?;
    let input = std::thread::spawn(|| io::copy(&mut io::stdin(), &mut io::sink()));
    let asked_to_stop = host.interrupt();
    let interrupt =
        move || if input.is_finished() { Err(Error::Interrupted) } else { asked_to_stop() };
    job.run(
        env,
        arguments::path(matches, "dir").expect("the folder is required"),
        Arc::new(interrupt),
    )
}
