//! The options that a user has given. The schema adds a method for each one.

use std::collections::BTreeMap;

use toml::Value;

/// The options that a user has set. Everything else comes from the preset or is chosen.
///
/// ```
/// let options = swiftq::Options::new().preset("double-dqn").seed(0).learning_rate(1e-3);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub(super) env: Option<String>,
    pub(super) map: Option<String>,
    pub(super) preset: Option<String>,
    pub(super) values: BTreeMap<&'static str, Value>,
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
        if overrides.has("gamma") {
            self.values.remove("chosen_gamma");
        }
        self.preset = overrides.preset.clone().or(self.preset);
        self.values.extend(overrides.values.clone());
        self
    }
}
