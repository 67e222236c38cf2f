//! Python's values to the library's and back. What has one meaning is taken, and nothing is
//! broadcast, wrapped or guessed.
//!
//! A refusal here is a noun phrase, which its caller completes: "the environment returned ...".

mod actions;
mod arguments;
mod cures;
mod numbers;
mod observations;
mod spaces;
mod tables;

pub(crate) use actions::Actions;
pub(crate) use arguments::{count, option_value, options, plain, refuse_keywords};
pub(crate) use numbers::{array, describe, flag, same_shape, scalar};
pub(crate) use observations::Layout;
use pyo3::Python;
pub(crate) use spaces::spec;
use swiftq::env::EnvSpec;

use crate::error::Result;

/// Converts for one environment's two spaces.
pub(crate) struct Codec {
    pub(crate) layout: Layout,
    pub(crate) actions: Actions,
}

impl Codec {
    pub(crate) fn new(py: Python<'_>, env: &EnvSpec) -> Result<Self> {
        let actions = Actions::new(&env.action_space)?;
        Ok(Self { layout: Layout::new(py, &env.observation_space, env.precise), actions })
    }
}
