//! Arguments that several subcommands take.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Arg, ArgAction, ArgMatches, value_parser};

use super::{Host, output};
use crate::command::folder::{Record, Status, Summary};
use crate::command::host::{quote, recorded_env};
use crate::env::EnvSource;
use crate::error::refuse;
use crate::options::{count_doubt, parse_count};
use crate::{Policy, Result};

/// `--NAME VALUE`, read with [`text`].
pub(super) fn flag(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

/// `--NAME PATH`, read with [`path`].
pub(super) fn path_flag(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    flag(name, value, help).value_parser(value_parser!(PathBuf))
}

/// `--NAME N`, a `u64` that can be written like any other count.
pub(super) fn count_flag(name: &'static str, help: &'static str) -> Arg {
    let count = |text: &str| {
        let usual = "give a whole number from 0 up, such as 100, 1e5 or 100k";
        parse_count(text).ok_or_else(|| count_doubt(text).unwrap_or(usual.into()))
    };
    flag(name, "N", help).allow_negative_numbers(true).value_parser(count)
}

pub(super) fn json() -> Arg {
    Arg::new("json")
        .long("json")
        .action(ArgAction::SetTrue)
        .help("Print the result as one JSON object")
}

/// `--env`, for an environment that a file records.
pub(super) fn env() -> Arg {
    flag(
        "env",
        "ENV",
        "The environment, in place of the recorded one. Needed where that names a module",
    )
}

/// The policy to use, read with [`load_policy`].
pub(super) fn policy() -> Arg {
    Arg::new("policy")
        .value_name("DIR|FILE")
        .required(true)
        .value_parser(value_parser!(PathBuf))
        .help("A run folder or a policy file")
}

pub(super) fn text<'a>(matches: &'a ArgMatches, name: &str) -> Option<&'a str> {
    matches.get_one::<String>(name).map(String::as_str)
}

pub(super) fn path<'a>(matches: &'a ArgMatches, name: &str) -> Option<&'a Path> {
    matches.get_one::<PathBuf>(name).map(PathBuf::as_path)
}

/// Reads the [`policy`] argument, and says so if it is that of an unfinished run.
pub(super) fn load_policy(matches: &ArgMatches) -> Result<Policy> {
    let path = path(matches, "policy").expect("the policy is required");
    if !path.join(Record::CONFIG).is_file() {
        return Policy::load(path);
    } else if !path.join(Policy::FILE_NAME).exists() {
        refuse!(
            "{} has no policy yet; wait for the run, or continue it with `swiftq resume {}`",
            path.display(),
            quote(&path.to_string_lossy())
        );
    }
    let policy = Policy::load(path)?;
    if Summary::read(path)
        .is_ok_and(|summary| summary.is_none_or(|summary| summary.status != Status::Finished))
    {
        let steps = output::grouped(policy.protocol().steps);
        output::note(&format!("note: this run has not finished; using its policy of step {steps}"));
    }
    Ok(policy)
}

/// Reads the [`policy`] and [`env`] arguments.
pub(super) fn load_policy_and_env(
    matches: &ArgMatches,
    host: &dyn Host,
) -> Result<(Policy, Arc<dyn EnvSource>)> {
    let policy = load_policy(matches)?;
    let env = recorded_env(text(matches, "env"), policy.env(), host)?;
    let env = policy.env().fit(env, "policy")?;
    Ok((policy, env))
}
