//! `swiftq list`.

use clap::{ArgMatches, Command};
use serde_json::json;

use super::{Host, arguments, output};
use crate::Result;
use crate::env::builtin;
use crate::options::PRESETS;

pub(super) fn command() -> Command {
    Command::new("list")
        .about("List the built-in environments, the presets and the graphics adapters")
        .arg(arguments::json())
}

pub(super) fn run(matches: &ArgMatches, _: &dyn Host) -> Result<()> {
    let chosen = ("default", "swiftq's own choice, from the spaces and the step budget");
    let presets =
        PRESETS.iter().map(|preset| (preset.name, preset.description().trim_end_matches('.')));
    let sections = [
        ("Environments", builtin::list().to_vec()),
        ("Presets", [chosen].into_iter().chain(presets).collect()),
    ];
    let (mut object, mut text) = (json!({}), String::new());
    for (title, entries) in sections {
        let described =
            entries.iter().map(|(name, about)| json!({ "name": name, "description": about }));
        object[title.to_lowercase()] = described.collect();
        text += &format!("{title}\n");
        text.extend(entries.iter().map(|(name, about)| format!("  {name:<18}{about}\n")));
        text += "\n";
    }
    let adapters = crate::adapters();
    text += "Adapters, for --device gpu\n";
    text.extend(adapters.iter().map(|adapter| format!("  {adapter}\n")));
    text += match (adapters.is_empty(), cfg!(feature = "gpu")) {
        (false, _) => "\n",
        (true, true) => "  none found\n\n",
        (true, false) => "  none: this build lacks the feature `gpu`\n\n",
    };
    object["adapters"] = adapters.into();
    text += "An environment can also be the path of a text map or, with the Python package, a Gymnasium id.";
    output::print(&if matches.get_flag("json") { object.to_string() } else { text })
}
