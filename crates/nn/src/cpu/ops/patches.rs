//! Finding the distinct patches that a convolution reads.
//!
//! Most of a screen is blank or stands still, so most patches occur many times in a batch. Each
//! distinct one is computed once and has a number. The next convolution then reads an image of
//! those numbers, in which equal patches are found in just the same way.

use fearless_simd::{Level, prelude::*, u8x64};

use crate::Conv;
use crate::cpu::kernels::gather::{SPILL, Taps};
use crate::cpu::kernels::product::BLOCK;
use crate::cpu::kernels::vectorised;

/// The number of no patch: an empty slot of the table, and the padding of an image of numbers.
const NONE: u32 = 0;
/// Bytes that are compared at once.
const STRIP: usize = 64;

/// The geometry of a convolution over padded images, in bytes.
#[derive(Clone, Debug)]
pub struct Window {
    /// Bytes in a row before padding, and rows in a plane.
    source: [usize; 2],
    /// Where a plane's first pixel is.
    margin: usize,
    row: usize,
    plane: usize,
    image: usize,
    /// Where each patch starts in an image.
    positions: Vec<usize>,
    /// Patches in a row of them.
    across: usize,
    /// Where each of a patch's rows starts, channel by channel.
    runs: Vec<usize>,
    /// Elements in such a run.
    run: usize,
    /// The words that cover a patch, each with a mask of the bytes that belong to it.
    words: Vec<(u32, u64)>,
    /// Whether a patch costs more to compute than to look up.
    search: bool,
}

/// The patches of a few images.
#[derive(Default)]
pub struct Patches {
    /// The padded images.
    pub grid: Vec<u8>,
    /// Where in the grid each distinct patch starts.
    pub origins: Vec<usize>,
    /// For each position in each image, one more than its patch's index in `origins`.
    pub numbers: Vec<u32>,
    /// Open addressing, from a hash to a part of that hash and a number.
    table: Vec<[u32; 2]>,
    /// For one row of patches: nonzero in each column that differs from the image before.
    changes: Vec<u8>,
}

impl Window {
    /// For images of `shape`, with `element` bytes to a pixel.
    pub fn new(shape: [usize; 3], element: usize, conv: &Conv, search: bool) -> Self {
        let [channels, height, width] = shape;
        let [_, down, across] = conv.output(shape).expect("the architecture was checked");
        let row = (width + 2 * conv.padding[1]) * element;
        let plane = (height + 2 * conv.padding[0]) * row;
        let position =
            |at| at / across * conv.stride[0] * row + at % across * conv.stride[1] * element;
        let runs: Vec<_> = (0..channels)
            .flat_map(|c| (0..conv.kernel[0]).map(move |y| c * plane + y * row))
            .collect();
        let bytes = conv.kernel[1] * element;
        let word = |run: usize, at: usize| {
            (
                u32::try_from(run + at).expect("an image is under 4 GB"),
                u64::MAX >> (64 - 8 * (bytes - at).min(8)),
            )
        };
        Self {
            source: [width * element, height],
            margin: conv.padding[0] * row + conv.padding[1] * element,
            row,
            plane,
            image: channels * plane,
            positions: (0..down * across).map(position).collect(),
            words: runs
                .iter()
                .flat_map(|&run| (0..bytes).step_by(8).map(move |at| word(run, at)))
                .collect(),
            runs,
            across,
            run: conv.kernel[1],
            search,
        }
    }

    pub fn positions(&self) -> usize {
        self.positions.len()
    }

    fn pad(&self, image: &[u8], padded: &mut [u8]) {
        if self.margin == 0 {
            return padded.copy_from_slice(image);
        }
        let [width, height] = self.source;
        padded.fill(0);
        for (i, row) in image.chunks_exact(width).enumerate() {
            let start = i / height * self.plane + self.margin + i % height * self.row;
            padded[start..start + width].copy_from_slice(row);
        }
    }

    #[inline(always)]
    fn hash(&self, patch: &[u8]) -> u64 {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let (mut hash, mut key) = (0u64, ODD);
        for &(at, mask) in &self.words {
            let product = u128::from(word(patch, at) & mask) * u128::from(key);
            hash = hash.wrapping_add(product as u64 ^ (product >> 64) as u64);
            key = key.wrapping_add(ODD);
        }
        hash.wrapping_mul(ODD)
    }

    #[inline(always)]
    fn equal(&self, one: &[u8], other: &[u8]) -> bool {
        self.words.iter().fold(0, |any, &(at, mask)| any | (word(one, at) ^ word(other, at)) & mask)
            == 0
    }
}

#[inline(always)]
fn word(bytes: &[u8], at: u32) -> u64 {
    let at = at as usize;
    u64::from_le_bytes(bytes[at..at + 8].try_into().expect("eight bytes"))
}

impl Patches {
    /// Numbers the patches of `images`.
    pub fn find<'a>(
        &mut self,
        level: Level,
        window: &Window,
        images: impl ExactSizeIterator<Item = &'a [u8]>,
    ) {
        let count = images.len();
        self.grid.resize(count * window.image + STRIP.max(SPILL), 0);
        for (image, padded) in images.zip(self.grid.chunks_exact_mut(window.image)) {
            window.pad(image, padded);
        }
        // Room for the worst case, so that a busier picture allocates nothing.
        self.origins.clear();
        self.origins.reserve(count * window.positions());
        self.numbers.clear();
        let searched = if window.search { self.search(level, window, count) } else { 0 };
        let next = self.origins.len() as u32 + 1;
        for image in searched..count {
            self.origins.extend(window.positions.iter().map(|at| image * window.image + at));
        }
        self.numbers.extend(next..=self.origins.len() as u32);
    }

    /// The distinct patches, a block at a time.
    pub fn blocks<'a>(&'a self, window: &'a Window) -> impl Iterator<Item = Taps<'a>> {
        self.origins.chunks(BLOCK).map(move |origins| Taps { origins, ..self.all(window) })
    }

    /// The same, all at once.
    pub fn all<'a>(&'a self, window: &'a Window) -> Taps<'a> {
        Taps { grid: &self.grid, origins: &self.origins, runs: &window.runs, run: window.run }
    }

    /// The numbers of each of its `count` images, as the bytes of an image for the next window.
    pub fn as_images(&self, count: usize) -> impl ExactSizeIterator<Item = &[u8]> {
        self.numbers.chunks_exact(self.numbers.len() / count).map(bytemuck::cast_slice)
    }

    /// The numbers of each of its `count` images, as one patch that covers them all.
    pub fn images(&self, count: usize) -> impl Iterator<Item = Taps<'_>> {
        let whole = |grid| Taps { grid, origins: &[0], runs: &[0], run: size_of_val(grid) / 4 };
        self.as_images(count).map(whole)
    }

    /// Returns how many images it numbered: it gives up if the first two repeat nothing, as in noise.
    fn search(&mut self, level: Level, window: &Window, images: usize) -> usize {
        self.table.clear();
        self.table.resize((2 * images * window.positions()).next_power_of_two(), [0; 2]);
        self.changes.resize(window.row + STRIP, 0);
        let run_words = &window.words[..window.words.len() / window.runs.len()];
        for image in 0..images {
            for row in window.positions.chunks_exact(window.across) {
                let first = image * window.image;
                if image > 0 {
                    self.compare_with_previous(level, window, first + row[0]);
                }
                for &at in row {
                    let changes = |any, &(offset, mask)| {
                        any | word(&self.changes[at - row[0]..], offset) & mask
                    };
                    let number = if image > 0 && run_words.iter().fold(0, changes) == 0 {
                        self.numbers[self.numbers.len() - window.positions()]
                    } else {
                        self.look_up(window, first + at)
                    };
                    self.numbers.push(number);
                }
            }
            if image == 1 && self.origins.len() == self.numbers.len() {
                return 2;
            }
        }
        images
    }

    /// Finds the columns of the row of patches at `origin` that differ from the image before.
    fn compare_with_previous(&mut self, level: Level, window: &Window, origin: usize) {
        let (previous, current) = (&self.grid[origin - window.image..], &self.grid[origin..]);
        let changes = self.changes.as_chunks_mut::<STRIP>().0;
        vectorised!(level, simd => for (i, changes) in changes[..window.row.div_ceil(STRIP)].iter_mut().enumerate() {
            let mut any = u8x64::splat(simd, 0);
            for run in &window.runs {
                let at = run + i * STRIP..run + (i + 1) * STRIP;
                any |= u8x64::from_slice(simd, &previous[at.clone()]) ^ u8x64::from_slice(simd, &current[at]);
            }
            any.store_array(changes);
        });
    }

    /// The number of the patch at `origin`, which is a new one if no equal patch has been seen.
    #[inline(always)]
    fn look_up(&mut self, window: &Window, origin: usize) -> u32 {
        let patch = &self.grid[origin..];
        let hash = window.hash(patch);
        let mut slot = (hash >> (64 - self.table.len().ilog2())) as usize;
        loop {
            let [tag, number] = self.table[slot];
            if number == NONE {
                self.origins.push(origin);
                self.table[slot] = [hash as u32, self.origins.len() as u32];
                return self.origins.len() as u32;
            }
            if tag == hash as u32
                && window.equal(patch, &self.grid[self.origins[number as usize - 1]..])
            {
                return number;
            }
            slot = (slot + 1) & (self.table.len() - 1);
        }
    }
}
