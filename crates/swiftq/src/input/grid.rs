//! A grid of whole numbers, read as codes.
//!
//! Each number becomes a one-hot of its remainder by [`MODULUS`], and then its size. A network's
//! first layer reads one cell at a time, so it is an embedding of whole cells, and the engine
//! computes each different cell of a batch once.

use super::images::channels_are_last;
use super::{GridCodes, ImageLayout};
use crate::Result;
use crate::env::{Element, Leaf, Obs, Space};

/// The remainders of 0 to 18 all differ, and so do those of the first 18 powers of two.
pub(crate) const MODULUS: usize = 19;
/// The byte that a network reads as 1. A size is thus in sixteenths.
pub(crate) const HOT: u8 = 16;
/// A larger array is too dear to spell out.
const MOST_NUMBERS: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CodeGrid {
    /// `[channels, height, width]`.
    pub(crate) shape: [usize; 3],
    pub(crate) channels_last: bool,
    /// What is taken off each number first.
    pub(crate) low: i64,
    pub(crate) modulus: usize,
    /// Whether a byte holds the size of every number exactly.
    pub(crate) is_exact: bool,
    /// Whether it would be an image without its codes.
    pub(crate) is_image: bool,
}

impl CodeGrid {
    /// `None` unless the leaf is an array of the `wanted` type, with two or three axes.
    pub(crate) fn of(
        leaf: &Leaf<'_>,
        layout: ImageLayout,
        wanted: GridCodes,
    ) -> Result<Option<Self>> {
        let Space::Box { shape, element } = leaf.space else { return Ok(None) };
        let (low, high) = match (element, wanted) {
            (
                Element::Int(low, high) | Element::Byte(low, high),
                GridCodes::Integers | GridCodes::All,
            ) => (low.iter().min().unwrap_or(&0), high.iter().max().unwrap_or(&0)),
            (Element::Float, GridCodes::All) => (&i64::MIN, &i64::MAX),
            _ => return Ok(None),
        };
        let values = high.abs_diff(*low).saturating_add(1);
        let mut is_image = false;
        let (shape, channels_last) = match shape[..] {
            _ if layout == ImageLayout::Flat || leaf.range.len() > MOST_NUMBERS => return Ok(None),
            [height @ (2..), width @ (2..)] if values > 2 => ([1, height, width], true),
            [a, b, c] => {
                let last = channels_are_last([a, b, c], layout, leaf)?;
                is_image = last.is_some();
                let last = last.unwrap_or(a == b || b != c);
                (if last { [c, a, b] } else { [a, b, c] }, last)
            }
            _ => return Ok(None),
        };
        // Planes of flags that are large enough for an image are read best as one.
        if is_image && values <= 2 {
            return Ok(None);
        }
        let is_exact = values <= 256 && low.unsigned_abs() < 1 << 16;
        let (low, modulus) =
            if is_exact { (*low, MODULUS.min(values as usize)) } else { (0, MODULUS) };
        Ok(Some(Self { shape, channels_last, low, modulus, is_exact, is_image }))
    }

    /// The bytes for one cell.
    pub(crate) fn cell(&self) -> usize {
        self.shape[0] * (self.modulus + 1)
    }

    /// The height of the image that a network reads, and its width, with each cell's bytes side by side.
    pub(crate) fn sides(&self) -> [usize; 2] {
        [self.shape[1], self.shape[2] * self.cell()]
    }

    /// Writes one frame at the start of `out`.
    #[inline]
    pub(super) fn encode<T: Copy + Into<f32>>(&self, numbers: &[T], out: &mut [u8]) {
        let (channels, room) = (self.shape[0], self.modulus + 1);
        let (out, cells) = (&mut out[..numbers.len() * room], numbers.len() / channels);
        out.fill(0);
        for (i, out) in out.chunks_exact_mut(room).enumerate() {
            let at = if self.channels_last { i } else { i % channels * cells + i / channels };
            let code = (numbers[at].into() as i64).saturating_sub(self.low);
            // A smaller modulus is the count of values, so it changes none that is within bounds.
            let remainder = code.rem_euclid(MODULUS as i64) as usize;
            out[remainder.min(self.modulus - 1)] = HOT;
            out[self.modulus] = code.clamp(0, 255) as u8;
        }
    }
}

/// The arrays of floats that could be grids of codes.
pub(crate) fn float_grids(space: &Space, layout: ImageLayout) -> impl Iterator<Item = Leaf<'_>> {
    space.leaves().into_iter().filter(move |leaf| {
        matches!(leaf.space, Space::Box { element: Element::Float, .. })
            && matches!(CodeGrid::of(leaf, layout, GridCodes::All), Ok(Some(_)))
    })
}

/// Which grids hold codes, to judge by one observation that has passed its check. Floats do if they
/// are all whole, with a few different values that each come several times. Two values may be flags.
pub(crate) fn codes_in(space: &Space, layout: ImageLayout, obs: Obs<'_>) -> GridCodes {
    let holds_codes = |leaf: Leaf<'_>| {
        let mut values = obs.values[leaf.range.clone()].to_vec();
        values.sort_by(f32::total_cmp);
        values.dedup();
        values.iter().all(|value| value.fract() == 0.0)
            && (3..=MODULUS.min(leaf.range.len() / 3)).contains(&values.len())
    };
    if float_grids(space, layout).any(holds_codes) { GridCodes::All } else { GridCodes::Integers }
}

#[test]
fn each_cell_has_a_one_hot_and_a_size_for_each_channel() {
    let space = Space::Box { shape: vec![2, 1, 1], element: Element::Int(vec![-1], vec![1]) };
    let grid =
        CodeGrid::of(&space.leaves()[0], ImageLayout::Auto, GridCodes::Integers).unwrap().unwrap();
    let mut out = [9; 8];
    grid.encode(&[1.0f32, -1.0], &mut out);
    assert_eq!((grid.sides(), out), ([1, 8], [0, 0, HOT, 2, HOT, 0, 0, 0]));
}
