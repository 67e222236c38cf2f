//! The choices about which arrays are images, of what kind, and which way round.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::env::Leaf;
use crate::error::refuse;

/// A board with a shorter side than this gains nothing from convolutions.
const BOARD_SIDE: usize = 5;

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

/// Which arrays with two or three axes, pictures aside, are also read as grids of codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GridCodes {
    /// None of them.
    #[default]
    None,
    /// Those whose type is of whole numbers.
    Integers,
    /// Those of floats too, whose fractions are then ignored.
    All,
}

/// Which end the channels are at, or `None` if the array is too small to be an image.
pub(super) fn channels_are_last(
    [a, b, c]: [usize; 3],
    layout: ImageLayout,
    leaf: &Leaf<'_>,
) -> Result<Option<bool>> {
    if layout != ImageLayout::Auto {
        return Ok(Some(layout == ImageLayout::ChannelsLast));
    }
    let is_image = |height: usize, width: usize| height.min(width) >= BOARD_SIDE;
    // Channels are the odd side out beside a square, or far fewer than either side.
    let stands_out = |channels: usize, height: usize, width: usize| {
        (height == width && channels != height) || 2 * channels <= height.min(width)
    };
    Ok(match (is_image(b, c), is_image(a, b)) {
        (false, false) => None,
        (first, last) if first != last => Some(last),
        _ => match (stands_out(a, b, c), stands_out(c, a, b)) {
            (first, last) if first != last => Some(last),
            _ => refuse!(
                "`{}` has the shape [{a}, {b}, {c}], so its channels could be first or last; set \
                 `image_layout` to channels-first, channels-last or flat",
                leaf.path
            ),
        },
    })
}
