//! What a network makes of each leaf of an observation space.

use super::images::channels_are_last;
use super::{CodeGrid, ImageLayout, Pictures};
use crate::Result;
use crate::env::{Digit, Element, Leaf, Obs, Space};

/// An image with sides at least this long may be a picture, and any other is a board.
pub(crate) const PICTURE_SIDE: usize = 24;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Role {
    /// Features that may be standardised.
    Numbers,
    /// Zeros and ones, used as they are.
    Flags,
    /// Whole numbers, each one-hot (or a digit of a table's state).
    Digits(Vec<Digit>),
    /// Whole numbers with many values, each of which has a row of the embedding from `first` on.
    Labels {
        digits: Vec<Digit>,
        first: usize,
    },
    Codes(CodeGrid),
    Image {
        /// `[channels, height, width]` of one frame.
        shape: [usize; 3],
        /// How many channels stand together in each raw pixel: 1 where they are planes already.
        interleaved: usize,
        /// The factor that brings it into 0 to 1, if it is bytes.
        scale: f32,
        /// Pictures and on-off planes do. Other boards become floats, so that they can be standardised.
        stays_bytes: bool,
        is_picture: bool,
    },
}

impl Role {
    pub(crate) fn of(leaf: &Leaf<'_>, layout: ImageLayout, pictures: Pictures) -> Result<Self> {
        let is_picture = pictures.includes(leaf);
        let (plain, top) = match leaf.space {
            Space::Sequence { .. } => return Ok(Self::Numbers),
            Space::Box { element: Element::Bool, .. } | Space::MultiBinary { .. } | Space::Text => {
                (Self::Flags, 1)
            }
            Space::Box { element: Element::Byte(_, high), .. } => {
                (Self::Numbers, high.iter().max().map_or(255, |&top| top.clamp(1, 255)))
            }
            Space::Box { .. } => (Self::Numbers, 1),
            discrete => return Ok(Self::Digits(discrete.digits().unwrap_or_default())),
        };
        let (shape, interleaved) = match *leaf.space.shape() {
            _ if layout == ImageLayout::Flat => return Ok(plain),
            [height, width] if is_picture && height.min(width) >= PICTURE_SIDE => {
                ([1, height, width], 1)
            }
            [a, b, c] => match channels_are_last([a, b, c], layout, leaf)? {
                Some(true) => ([c, a, b], c),
                Some(false) => ([a, b, c], 1),
                None => return Ok(plain),
            },
            // Frames that the user has stacked.
            [frames, a, b, c] if b >= PICTURE_SIDE => {
                match channels_are_last([a, b, c], layout, leaf)? {
                    Some(true) => ([frames * c, a, b], c),
                    Some(false) => ([frames * a, b, c], 1),
                    None => return Ok(plain),
                }
            }
            _ => return Ok(plain),
        };
        let is_picture = is_picture && shape[1].min(shape[2]) >= PICTURE_SIDE;
        let stays_bytes = leaf.in_bytes && (top == 1 || is_picture);
        Ok(Self::Image { shape, interleaved, scale: 1.0 / top as f32, stays_bytes, is_picture })
    }

    /// Whether it is an image large enough to be a picture.
    pub(crate) fn is_large(&self) -> bool {
        matches!(self, Self::Image { shape, .. } if shape[1].min(shape[2]) >= PICTURE_SIDE)
    }
}

impl Pictures {
    /// Whether this leaf is a picture, if it is large enough.
    pub(crate) fn includes(self, leaf: &Leaf<'_>) -> bool {
        self == Self::All || (self == Self::Bytes && leaf.in_bytes)
    }
}

/// Which large arrays of a space are pictures, to judge by one observation that has passed its check.
pub(crate) fn pictures_in(space: &Space, layout: ImageLayout, obs: Obs<'_>) -> Pictures {
    let mut found = Pictures::None;
    for leaf in space.leaves() {
        let large = Role::of(&leaf, layout, Pictures::All).ok().filter(Role::is_large);
        let Some(Role::Image { shape: [_, _, width], interleaved, .. }) = large else { continue };
        if leaf.in_bytes && is_bright(&obs.bytes[leaf.range.clone()]) {
            found = Pictures::Bytes;
        } else if !leaf.in_bytes && is_smooth(&obs.values[leaf.range], interleaved, width) {
            return Pictures::All;
        }
    }
    found
}

/// A picture's bytes spread over their range. Codes are small, but for a marker such as 255.
fn is_bright(bytes: &[u8]) -> bool {
    let shades: Vec<u8> = (1..=255).filter(|shade| bytes.contains(shade)).collect();
    shades.last().is_some_and(|&top| top >= 128) && shades[shades.len() / 2] >= 32
}

/// A picture's numbers are brightnesses, and are like their neighbours both across and down.
/// A table's rows or columns have no such order.
fn is_smooth(values: &[f32], interleaved: usize, width: usize) -> bool {
    let is_shade = |&x: &f32| x.abs() <= 1.0 || ((0.0..=255.0).contains(&x) && x.fract() == 0.0);
    let mean = values.iter().sum::<f32>() / values.len() as f32;
    let spread: f32 = values.iter().map(|x| (x - mean).abs()).sum();
    let change = |run: &[f32], lag: usize| -> f32 {
        // It wraps round, so that a lone mark in a corner has as many edges as one in the middle.
        run.iter().zip(run.iter().cycle().skip(lag)).map(|(a, b)| (a - b).abs()).sum()
    };
    let across = values.chunks_exact(interleaved * width).map(|row| change(row, interleaved)).sum();
    let changes: [f32; 2] = [across, change(values, interleaved * width)];
    values.iter().all(is_shade) && changes.iter().all(|&sum| 0.0 < sum && sum < 0.6 * spread)
}

#[test]
fn a_lone_mark_is_no_picture_wherever_it_is() {
    for at in [0, 29, 465] {
        let values: Vec<f32> = (0..900).map(|cell| f32::from(cell == at)).collect();
        assert!(!is_smooth(&values, 1, 30));
    }
}

#[test]
fn channels_are_found_or_asked_for() {
    let role = |shape: &[usize]| {
        Role::of(&Space::bytes(shape).leaves()[0], ImageLayout::Auto, Pictures::All)
    };
    let image = |shape: &[usize]| match role(shape).unwrap() {
        Role::Image { shape, interleaved, .. } => Some((shape, interleaved > 1)),
        _ => None,
    };
    assert_eq!(image(&[210, 160, 3]), Some(([3, 210, 160], true)));
    assert_eq!(image(&[4, 84, 84]), Some(([4, 84, 84], false)));
    assert_eq!(image(&[4, 96, 96, 3]), Some(([12, 96, 96], true)));
    assert_eq!(image(&[84, 84]), Some(([1, 84, 84], false)));
    assert_eq!(image(&[10, 10, 7]), Some(([7, 10, 10], true)));
    assert_eq!(image(&[12, 8, 8]), Some(([12, 8, 8], false)));
    assert_eq!((image(&[4, 4, 8]), image(&[8, 4, 4])), (None, None));
    assert!(role(&[10, 10, 10]).unwrap_err().to_string().contains("image_layout"));
    assert!(role(&[6, 7, 8]).is_err());
}
