//! The inner loops of the product: tiles of results that stay in registers.

use std::hint::select_unpredictable;

use fearless_simd::{f32x16, prelude::*};

use super::Block;
use crate::cpu::kernels::arithmetic::Arithmetic;
use crate::cpu::kernels::cache::Ahead;
use crate::cpu::kernels::matrix::{LANES, Line};

/// How many lines the registers hold.
#[inline(always)]
const fn register_lines<S: Simd>() -> usize {
    let registers = if S::f32s::LEN == 16 || cfg!(target_arch = "aarch64") { 32 } else { 16 };
    registers * S::f32s::LEN / LANES
}

impl Block {
    /// Every row, by the terms that its mask names.
    ///
    /// # Safety
    /// The block is valid, and `masks` has one for each row, with no bit at or past the depth.
    #[inline(always)]
    pub(super) unsafe fn sparse<A: Arithmetic>(self, by: A, masks: &[u64], ahead: &mut Ahead) {
        let mut line = 0;
        while line < self.lines {
            // SAFETY: each panel fits in the lines that are left.
            line += unsafe {
                match (self.lines - line).min(register_lines::<A::S>() / 2) {
                    8.. => self.sparse_panel::<A, 8>(by, line, masks, ahead),
                    7 => self.sparse_panel::<A, 7>(by, line, masks, ahead),
                    6 => self.sparse_panel::<A, 6>(by, line, masks, ahead),
                    4.. => self.sparse_panel::<A, 4>(by, line, masks, ahead),
                    3 => self.sparse_panel::<A, 3>(by, line, masks, ahead),
                    2 => self.sparse_panel::<A, 2>(by, line, masks, ahead),
                    _ => self.sparse_panel::<A, 1>(by, line, masks, ahead),
                }
            };
        }
    }

    /// `L` lines of every row, while that part of the right matrix is in L1. Narrow rows go in
    /// pairs, to have enough sums under way to hide the latency of a multiply-add.
    ///
    /// # Safety
    /// As for [`Self::sparse`], and lines `line..line + L` are in the block.
    #[inline(always)]
    unsafe fn sparse_panel<A: Arithmetic, const L: usize>(
        self,
        by: A,
        line: usize,
        masks: &[u64],
        ahead: &mut Ahead,
    ) -> usize {
        // SAFETY: the masks have no bits beyond the depth.
        by.apart(
            #[inline(always)]
            move || unsafe {
                let pairs = if L * LANES < 6 * <A::S as Simd>::f32s::LEN {
                    masks.as_chunks().0
                } else {
                    &[]
                };
                for (i, &pair) in pairs.iter().enumerate() {
                    ahead.fetch(2 * L);
                    self.sparse_pair::<A, L>(by, 2 * i, line, pair);
                }
                for (row, &(mut mask)) in masks.iter().enumerate().skip(2 * pairs.len()) {
                    ahead.fetch(L);
                    let mut sums = self.begin::<A, 1, L>(by, row, line);
                    while mask != 0 {
                        self.add(by, &mut sums, row, line, mask.trailing_zeros() as usize);
                        mask &= mask - 1;
                    }
                    self.finish(by, sums, row, line);
                }
            },
        );
        L
    }

    /// Two rows at once.
    ///
    /// # Safety
    /// As for [`Self::sparse_panel`], and `masks` are those of `row` and the next.
    #[inline(always)]
    unsafe fn sparse_pair<A: Arithmetic, const L: usize>(
        self,
        by: A,
        row: usize,
        line: usize,
        mut masks: [u64; 2],
    ) {
        // The row that ends first repeats one of its zeros, which is cheaper than a branch.
        let zeros = masks.map(u64::trailing_ones);
        // SAFETY: a row with fewer nonzeros than another has a zero within the depth.
        unsafe {
            let mut sums = [self.begin::<A, 1, L>(by, row, line), self.begin(by, row + 1, line)];
            while masks[0] | masks[1] != 0 {
                for i in 0..2 {
                    let k =
                        select_unpredictable(masks[i] == 0, zeros[i], masks[i].trailing_zeros());
                    self.add(by, &mut sums[i], row + i, line, k as usize);
                    masks[i] &= masks[i].wrapping_sub(1);
                }
            }
            self.finish(by, sums[0], row, line);
            self.finish(by, sums[1], row + 1, line);
        }
    }

    /// Every row, by all its terms.
    ///
    /// # Safety
    /// The block is valid.
    #[inline(always)]
    pub(super) unsafe fn dense<A: Arithmetic>(self, by: A, ahead: &mut Ahead) {
        let mut line = 0;
        while line < self.lines {
            // SAFETY: each panel fits in the lines that are left.
            line += unsafe {
                match (register_lines::<A::S>(), self.lines - line) {
                    (32, 4..) => self.dense_panel::<A, 6, 4>(by, line, ahead),
                    (32, 2..) => self.dense_panel::<A, 8, 2>(by, line, ahead),
                    (32, _) => self.dense_panel::<A, 8, 1>(by, line, ahead),
                    (8, _) => self.dense_panel::<A, 6, 1>(by, line, ahead),
                    _ => self.dense_panel::<A, 2, 1>(by, line, ahead),
                }
            };
        }
    }

    /// `L` lines of every row, in tiles of up to `R` rows.
    ///
    /// # Safety
    /// The block is valid, and lines `line..line + L` are in it.
    #[inline(always)]
    unsafe fn dense_panel<A: Arithmetic, const R: usize, const L: usize>(
        self,
        by: A,
        line: usize,
        ahead: &mut Ahead,
    ) -> usize {
        by.apart(
            #[inline(always)]
            move || {
                let mut row = 0;
                while row < self.rows {
                    let left = self.rows - row;
                    ahead.fetch(R * L);
                    // SAFETY: each tile fits in the rows that are left.
                    row += unsafe {
                        match left {
                            // Two tiles of four beat a six and a two.
                            _ if left >= R && (R, left) != (6, 8) => {
                                self.tile::<A, R, L>(by, row, line)
                            }
                            4.. if R > 4 => self.tile::<A, 4, L>(by, row, line),
                            2.. => self.tile::<A, 2, L>(by, row, line),
                            _ => self.tile::<A, 1, L>(by, row, line),
                        }
                    };
                }
            },
        );
        L
    }

    /// `R` rows from `row` by `L` lines from `line`, which is called a tile.
    ///
    /// # Safety
    /// The block is valid, and the tile is inside it.
    #[inline(always)]
    unsafe fn tile<A: Arithmetic, const R: usize, const L: usize>(
        self,
        by: A,
        row: usize,
        line: usize,
    ) -> usize {
        // SAFETY: passed on from the caller.
        unsafe {
            let mut sums = self.begin::<A, R, L>(by, row, line);
            for k in 0..self.depth {
                self.add(by, &mut sums, row, line, k);
            }
            self.finish(by, sums, row, line);
        }
        R
    }

    /// What the sums of a tile start from.
    ///
    /// # Safety
    /// As for [`Self::tile`].
    #[inline(always)]
    unsafe fn begin<A: Arithmetic, const R: usize, const L: usize>(
        self,
        by: A,
        row: usize,
        line: usize,
    ) -> [[f32x16<A::S>; L]; R] {
        let mut sums = [[f32x16::splat(by.simd(), 0.0); L]; R];
        if !self.start.is_null() {
            for (i, sums) in sums.iter_mut().enumerate() {
                for (j, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: the caller's tile is inside the block.
                    let start =
                        unsafe { &*self.start.add((row + i) * self.start_stride + line + j) };
                    *sum = start.load(by.simd());
                }
            }
        }
        sums
    }

    /// Adds term `k` to the sums of a tile.
    ///
    /// # Safety
    /// As for [`Self::tile`], and `k` is below the depth.
    #[inline(always)]
    unsafe fn add<A: Arithmetic, const R: usize, const L: usize>(
        self,
        by: A,
        sums: &mut [[f32x16<A::S>; L]; R],
        row: usize,
        line: usize,
        k: usize,
    ) {
        // SAFETY: the caller's tile and `k` are inside the block.
        let right =
            unsafe { &*self.right.add(line).byte_add(k * self.right_bytes).cast::<[Line; L]>() };
        for (i, sums) in sums.iter_mut().enumerate() {
            // SAFETY: as above.
            let left =
                unsafe { *self.left.add((row + i) * self.left_stride).add(k * self.left_step) };
            let left = f32x16::splat(by.simd(), left);
            for j in 0..L {
                sums[j] = by.mul_add(left, right[j].load(by.simd()), sums[j]);
            }
        }
    }

    /// Stores the sums of a tile.
    ///
    /// # Safety
    /// As for [`Self::tile`].
    #[inline(always)]
    unsafe fn finish<A: Arithmetic, const R: usize, const L: usize>(
        self,
        by: A,
        sums: [[f32x16<A::S>; L]; R],
        row: usize,
        line: usize,
    ) {
        let floor = f32x16::splat(by.simd(), if self.relu { 0.0 } else { f32::NEG_INFINITY });
        for (i, sums) in sums.iter().enumerate() {
            for (j, &sum) in sums.iter().enumerate() {
                // SAFETY: the caller's tile is inside the block.
                let out = unsafe { &mut *self.out.add((row + i) * self.out_stride + line + j) };
                // Unlike `max`, this keeps a NaN on every instruction set.
                out.store(sum.simd_lt(floor).select(floor, sum));
            }
        }
    }
}
