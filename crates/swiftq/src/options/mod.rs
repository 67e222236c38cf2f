//! What users type, and how it becomes the settings of a run.
//!
//! [`Options`] override a preset, or the recipe that swiftq chooses where none is named. The
//! result is a [`Settings`], which has a value for everything.

pub(crate) mod ambiguity;
mod file;
mod foreign;
pub(crate) mod plan;
mod presets;
mod recipe;
mod resolve;
mod schema;
mod value;

use std::collections::BTreeMap;

pub use ambiguity::count_doubt;
pub use foreign::cure_for_name;
pub use presets::{PRESETS, Preset};
pub(crate) use resolve::Budget;
pub use schema::{OptionInfo, SCHEMA, Settings};
pub use toml::Value;
pub use value::{
    ConvLayer, Device, Experience, HeadKind, ImageLayout, Init, Loss, Model, Optimizer, Pictures,
    TargetNetwork, Unit, parse_count,
};

use crate::error::{refuse, suggestion};
use crate::{Error, Result};

/// The options that a user has set. Everything else comes from the preset or is chosen.
///
/// ```
/// let options = swiftq::Options::new().preset("double-dqn").seed(0).learning_rate(1e-3);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    env: Option<String>,
    map: Option<String>,
    preset: Option<String>,
    values: BTreeMap<&'static str, Value>,
}

impl Options {
    /// No options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names an algorithm from [`PRESETS`]. The name `default` lets swiftq choose.
    pub fn preset(mut self, name: &str) -> Self {
        self.preset = Some(name.to_owned());
        self
    }

    /// Sets an option by name, from a value of its type or from text such as `100k` or `64,64`.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let (name, value) = (canonical(name), value.into());
        if name == "preset" {
            let Some(preset) = value.as_str() else {
                refuse!("`preset` must be a name, not {value}")
            };
            presets::find(preset)?;
            self.preset = Some(preset.to_owned());
            return Ok(());
        }
        let Some(option) = SCHEMA.iter().find(|option| option.name == name) else {
            let names = SCHEMA.iter().map(|option| option.name).chain(["preset"]);
            let cure = match (foreign::cure_for_name(&name), suggestion(&name, names)) {
                (Some(cure), _) => format!("; {cure}"),
                (None, nearest) if !nearest.is_empty() => nearest,
                _ => "; `swiftq train --help` lists them".into(),
            };
            refuse!("there is no option `{name}`{cure}");
        };
        let doubt = value.as_str().and_then(|text| match option.neutral() {
            Value::Integer(_) => count_doubt(text),
            Value::Array(_) => ambiguity::list_doubt(text, true),
            _ => None,
        });
        if let Some(doubt) = doubt {
            refuse!("in `{name}`, {doubt}");
        }
        option.set(&mut Settings::neutral(), &value).map_err(|reason| {
            let cure = foreign::cure_for_value(&name, &value.to_string());
            Error::Input(reason + &cure.map(|cure| format!("; {cure}")).unwrap_or_default())
        })?;
        self.values.insert(option.name, value);
        Ok(())
    }

    /// Whether the option of this name has been set.
    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    /// The environment that a config file named.
    pub fn env(&self) -> Option<&str> {
        self.env.as_deref()
    }

    /// The text of the map that a config file holds for its [`env`](Self::env).
    pub fn map(&self) -> Option<&str> {
        self.map.as_deref()
    }

    /// These options, with `overrides` taking the place of any that both have.
    pub fn merge(mut self, overrides: &Self) -> Self {
        if overrides.env.is_some() || overrides.map.is_some() {
            (self.env, self.map) = (overrides.env.clone(), overrides.map.clone());
        }
        // A run's own config has a budget that may grow, and a new one takes its place.
        if overrides.has("steps") || overrides.has("minutes") {
            self.values.retain(|name, _| !["steps", "minutes", "extend_to"].contains(name));
        }
        self.preset = overrides.preset.clone().or(self.preset);
        self.values.extend(overrides.values.clone());
        self
    }

    fn given(&self) -> impl Iterator<Item = (&'static OptionInfo, &Value)> {
        SCHEMA.iter().filter_map(|option| Some((option, self.values.get(option.name)?)))
    }

    fn apply(&self, settings: &mut Settings) -> Result<()> {
        self.given()
            .try_for_each(|(option, value)| option.set(settings, value))
            .map_err(Error::Input)
    }
}

pub(crate) fn canonical(name: &str) -> String {
    name.trim().to_lowercase().replace('-', "_")
}
