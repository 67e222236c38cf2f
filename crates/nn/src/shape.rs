//! The sizes of values, and the windows that slide over them.

use serde::{Deserialize, Serialize};

/// A convolution over the two axes of an image, each pair being `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conv {
    /// Output channels, or 0 for a [max pool](crate::Op::MaxPool), which keeps those of its input.
    pub channels: usize,
    /// The size of the window.
    pub kernel: [usize; 2],
    /// The distance between windows.
    pub stride: [usize; 2],
    /// Zeros added on each side.
    pub padding: [usize; 2],
}

impl Conv {
    /// One that reads each cell alone, where a cell is `width` pixels side by side.
    pub fn over_cells(channels: usize, width: usize) -> Self {
        Self { channels, kernel: [1, width], stride: [1, width], padding: [0; 2] }
    }

    /// Whether it is a max pool, and so has no weights.
    pub fn is_max_pool(&self) -> bool {
        self.channels == 0
    }

    /// The `[channels, height, width]` that `input` becomes, or `None` if the window does not fit.
    pub fn output(&self, input: [usize; 3]) -> Option<[usize; 3]> {
        let side = |axis: usize| {
            let slack =
                (input[axis + 1] + 2 * self.padding[axis]).checked_sub(self.kernel[axis])?;
            Some(slack.checked_div(self.stride[axis])? + 1)
        };
        Some([if self.is_max_pool() { input[0] } else { self.channels }, side(0)?, side(1)?])
    }
}

/// How an image's pixels arrive.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pixels {
    /// As bytes, which the network multiplies by this factor.
    Bytes(f32),
    /// As floats, used as they are.
    Floats,
}

/// The size of a value in one row of a batch: a grid of items, each with some channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The items down and across, such as an image's positions. A plain vector is one item.
    pub items: [usize; 2],
    /// The numbers in each item.
    pub channels: usize,
}

impl Shape {
    /// One item.
    pub fn flat(channels: usize) -> Self {
        Self { items: [1; 2], channels }
    }

    /// The shape of `[channels, height, width]`.
    pub fn of_image([channels, height, width]: [usize; 3]) -> Self {
        Self { items: [height, width], channels }
    }

    /// `[channels, height, width]`.
    pub fn image(self) -> [usize; 3] {
        [self.channels, self.items[0], self.items[1]]
    }

    /// The count of its items.
    pub fn count(self) -> usize {
        saturating_product(&self.items)
    }

    /// The count of its numbers.
    pub fn size(self) -> usize {
        saturating_product(&self.image())
    }
}

pub(crate) fn saturating_product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}
