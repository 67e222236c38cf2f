//! The user's two choices about which arrays are images.

use serde::{Deserialize, Serialize};

/// How to read a Box with three axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ImageLayout {
    /// From its shape, refusing one that could be read both ways.
    Auto,
    /// As channels, height, width.
    ChannelsFirst,
    /// As height, width, channels.
    ChannelsLast,
    /// As plain numbers, with no convolutions.
    Flat,
}

/// Which arrays of 24 by 24 or more are pictures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pictures {
    /// All of them.
    #[default]
    All,
    /// Those of bytes.
    Bytes,
    /// None of them.
    None,
}
