//! What users type, and how it becomes the settings of a run.
//!
//! [`Options`] override a preset, or the recipe that swiftq chooses where none is named. The
//! result is a [`Settings`], which has a value for everything.

pub(crate) mod ambiguity;
mod by_name;
mod file;
mod foreign;
mod given;
pub(crate) mod plan;
mod presets;
mod recipe;
mod resolve;
mod schema;
mod settings;
mod situation;
mod value;

pub use ambiguity::count_doubt;
pub(crate) use by_name::canonical;
pub use foreign::cure_for_name;
pub use given::Options;
pub use presets::{PRESETS, Preset};
pub(crate) use resolve::Budget;
pub use schema::{OptionInfo, SCHEMA, Settings};
pub use toml::Value;
pub use value::{
    ConvLayer, Device, Experience, HeadKind, Init, Loss, Model, Optimizer, Precision,
    TargetNetwork, Unit, parse_count,
};

pub use crate::input::{GridCodes, ImageLayout, Pictures};
