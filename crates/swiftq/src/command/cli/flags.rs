//! A flag for each option in the schema.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgMatches, Command};

use super::arguments;
use crate::error::suggestion;
use crate::options::{OptionInfo, SCHEMA, Value, canonical, cure_for_name};
use crate::{Options, Result};

/// Each heading in `--help`, after the first option of the schema that comes under it.
const HEADINGS: [(&str, &str); 8] = [
    ("steps", "The run"),
    ("model", "The model"),
    ("gamma", "The update"),
    ("experience", "Experience"),
    ("target_network", "The target network"),
    ("exploration_initial_eps", "Exploration"),
    ("sticky_actions", "Atari"),
    ("eval_episodes", "Evaluation, metrics and checkpoints"),
];

/// Every option, with its heading.
fn grouped() -> impl Iterator<Item = (&'static str, &'static OptionInfo)> {
    SCHEMA.iter().scan("", |heading, option| {
        *heading = HEADINGS
            .iter()
            .find(|(first, _)| *first == option.name)
            .map_or(*heading, |found| found.1);
        Some((*heading, option))
    })
}

/// `--config`, and a flag for every option.
pub(super) fn all() -> impl Iterator<Item = Arg> {
    let config =
        arguments::path_flag("config", "FILE", "A TOML file of options. Flags override it");
    std::iter::once(config)
        .chain(grouped().map(|(heading, option)| flag(option).help_heading(heading)))
}

/// The flag of each of these options, and hidden ones for the rest, whose refusal can then say why.
pub(super) fn only(names: &'static [&str]) -> impl Iterator<Item = Arg> {
    SCHEMA.iter().map(|option| flag(option).hide(!names.contains(&option.name)))
}

fn flag(option: &OptionInfo) -> Arg {
    let mut long_help = format!("{} It is {}.", option.help(), option.accepts());
    if let Some(scope) = option.applies_to() {
        long_help += &format!(" It applies to {scope}.");
    }
    let flag = Arg::new(option.name)
        .long(option.name.replace('_', "-"))
        .help(option.help())
        .long_help(long_help);
    match option.neutral() {
        Value::Boolean(_) => flag
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        Value::Integer(_) => flag.value_name("N").allow_hyphen_values(true),
        Value::Float(_) => flag.value_name("X").allow_hyphen_values(true),
        Value::Array(_) => flag.value_name("A,B"),
        _ => flag.value_name("NAME"),
    }
}

/// The options given as flags.
pub(super) fn given(matches: &ArgMatches) -> Result<Options> {
    let mut options = Options::new();
    for option in SCHEMA {
        if let Some(text) = arguments::text(matches, option.name) {
            options.set(option.name, text)?;
        }
    }
    Ok(options)
}

/// The options of `--config`, with those given as flags over them.
pub(super) fn over_config(matches: &ArgMatches) -> Result<Options> {
    let config = arguments::path(matches, "config").map(Options::load).transpose()?;
    Ok(config.unwrap_or_default().merge(&given(matches)?))
}

/// Says what to use in place of a flag that `subcommand` lacks, if that is what `error` is about.
pub(super) fn explain_unknown(error: &clap::Error, subcommand: &Command) -> Option<String> {
    let given = error.get(ContextKind::InvalidArg)?.to_string();
    let name = given.strip_prefix("--").filter(|_| error.kind() == ErrorKind::UnknownArgument)?;
    let flag_of = |arg: &Arg| Some(format!("--{}", arg.get_long()?));
    let flags: Vec<_> = subcommand.get_arguments().filter_map(flag_of).collect();
    let as_flag = |word: &str| {
        let flag = format!("--{}", word.replace('_', "-"));
        if flags.contains(&flag) { flag } else { word.to_owned() }
    };
    let takes_options = flags.contains(&"--gamma".into());
    let cure = match cure_for_name(&canonical(name)).filter(|_| takes_options) {
        Some(cure) => format!("; {}", cure.split('`').map(as_flag).collect::<Vec<_>>().join("`")),
        None => suggestion(name, flags.iter().map(String::as_str)),
    };
    let subcommand = subcommand.get_name();
    Some(format!("there is no flag `{given}`{cure}. `swiftq {subcommand} --help` lists the flags"))
}

/// Reads `--n_steps` as `--n-steps`, and `--double false` as `--double=false`. A switch takes no
/// other word after it, so that `--double cartpole` still names an environment.
pub(super) fn normalise(args: Vec<OsString>) -> Vec<OsString> {
    let is_boolean =
        |word: &OsString| ["true", "false"].iter().any(|value| word.eq_ignore_ascii_case(value));
    let (mut args, mut normal) = (args.into_iter().peekable(), Vec::new());
    while let Some(arg) = args.next_if(|arg| arg != "--") {
        let Some(flag) = arg.to_str().and_then(|arg| arg.strip_prefix("--")) else {
            normal.push(arg);
            continue;
        };
        let (name, value) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
        let key = name.replace('-', "_");
        let is_switch = SCHEMA.iter().any(|option| option.name == key && option.is_switch());
        let mut arg = OsString::from(format!("--{}{value}", name.replace('_', "-")));
        if let Some(value) = args.next_if(|next| is_switch && value.is_empty() && is_boolean(next))
        {
            arg.extend(["=".into(), value]);
        }
        normal.push(arg);
    }
    normal.extend(args);
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLES_FOLLOW: &str =
        "<!-- The rest is made from the schema: UPDATE_DOCS=1 cargo test options_page -->\n";

    #[test]
    fn every_heading_starts_at_an_option() {
        let mut headings: Vec<_> = grouped().map(|(heading, _)| heading).collect();
        headings.dedup();
        assert_eq!(headings, HEADINGS.map(|(_, heading)| heading));
    }

    #[test]
    fn the_options_page_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/options.md");
        let page = std::fs::read_to_string(path).unwrap().replace('\r', "");
        let mut wanted = page.split_once(TABLES_FOLLOW).unwrap().0.to_owned() + TABLES_FOLLOW;
        let mut last_heading = "";
        for (heading, option) in grouped() {
            if std::mem::replace(&mut last_heading, heading) != heading {
                wanted += &format!(
                    "\n## {heading}\n\n| Option | Meaning | Takes | Base value |\n|---|---|---|---|\n"
                );
            }
            let scope = option
                .applies_to()
                .map(|scope| format!(" Applies to {scope}."))
                .unwrap_or_default();
            let base = if option.name == "seed" {
                "drawn".into()
            } else {
                format!("`{}`", option.neutral())
            };
            wanted += &format!(
                "| `{}` | {}{scope} | {} | {base} |\n",
                option.name,
                option.help(),
                option.accepts()
            );
        }
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &wanted).unwrap();
        } else {
            assert!(
                page == wanted,
                "docs/options.md is stale; run UPDATE_DOCS=1 cargo test options_page"
            );
        }
    }
}
