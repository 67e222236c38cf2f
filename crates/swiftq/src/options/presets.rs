//! The named algorithms.

use super::foreign;
use crate::Result;
use crate::error::{refuse, suggestion};

/// A named algorithm: a small file of options.
#[derive(Debug)]
pub struct Preset {
    /// What `preset` takes.
    pub name: &'static str,
    /// Its file. Options after an `[images]` line apply only to images, boards included, and those
    /// after `[pixels]` only to large ones.
    pub text: &'static str,
}

impl Preset {
    /// What it is, in one line.
    pub fn description(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }
}

macro_rules! presets {
    ($($name:literal),*) => {
        &[$(Preset { name: $name, text: include_str!(concat!("../../presets/", $name, ".toml")) }),*]
    };
}

/// Every named algorithm.
pub static PRESETS: &[Preset] = presets![
    "tabular",
    "tabular-double",
    "online",
    "replay",
    "dqn",
    "double-dqn",
    "algorithm-1",
    "algorithm-2",
    "atari-2013",
    "nature",
    "nature-double",
    "rainbow",
    "pqn"
];

/// The preset of this name, or `None` for `default`.
pub(super) fn find(name: &str) -> Result<Option<&'static Preset>> {
    let wanted = name.trim().to_lowercase().replace('_', "-");
    let preset = PRESETS.iter().find(|preset| preset.name == wanted);
    if preset.is_none() && wanted != "default" {
        let names = PRESETS.iter().map(|preset| preset.name).chain(["default"]);
        let cure = foreign::cure_for_value("preset", &wanted).map(|cure| format!("; {cure}"));
        let cure = cure.unwrap_or_else(|| suggestion(name, names));
        refuse!("there is no preset `{name}`{cure}; `swiftq list` shows them all");
    }
    Ok(preset)
}
