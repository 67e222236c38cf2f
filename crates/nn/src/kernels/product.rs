//! The matrix product.
//!
//! Elements of the left matrix are broadcast against lines of the right one, so neither is packed
//! and the left may be read transposed. Each result is one chain of multiply-adds in the order of
//! the inner index. Its bits therefore depend neither on the tile that it falls in, nor on
//! whether zeros on the left were skipped, which is decided block by block.
#![expect(unsafe_code, reason = "bounds are checked once per product, not in its inner loops")]

use std::hint::select_unpredictable;

use fearless_simd::{Level, f32x16, prelude::*, u32x16};

use super::cache::Ahead;
use super::matrix::{LANES, Line, Matrix, MatrixMut, lines};
use super::{apart, vectorised};

/// The side of a block of the left matrix: a `u64` marks the nonzeros in one of its rows.
pub const BLOCK: usize = 64;

/// What the sums start from.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    /// This row, for every row.
    Bias(&'a [Line]),
    /// What the result holds already.
    Keep,
}

/// `start + left · right`.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub left: Matrix<'a>,
    /// Use the transpose of `left`.
    pub transposed: bool,
    /// Whether `left` is worth searching for zeros.
    pub sparse: bool,
    pub right: Matrix<'a>,
    pub start: Start<'a>,
    /// Replace negative results by zero.
    pub relu: bool,
}

/// A part of a product. Every element that its sizes and strides reach is valid.
#[derive(Clone, Copy)]
struct Block {
    rows: usize,
    depth: usize,
    lines: usize,
    left: *const f32,
    left_stride: usize,
    left_step: usize,
    right: *const Line,
    /// The stride, in bytes to save the inner loop a shift.
    right_bytes: usize,
    /// Null to start from zero.
    start: *const Line,
    start_stride: usize,
    out: *mut Line,
    out_stride: usize,
    relu: bool,
}

impl Product<'_> {
    #[inline]
    pub fn write(&self, level: Level, out: &mut MatrixMut) {
        let (whole, right, sparse) = (self.checked(out), self.right, self.sparse);
        // SAFETY: `checked` has compared every size.
        vectorised!(level, simd => unsafe { whole.run(simd, right, sparse) });
    }

    #[inline(always)]
    fn checked(&self, out: &mut MatrixMut) -> Block {
        let Self { left, right, relu, .. } = *self;
        let out = out.view();
        let (rows, depth, left_stride, left_step) = match self.transposed {
            false => (left.rows(), left.width(), left.stride() * LANES, 1),
            true => (left.width(), left.rows(), 1, left.stride() * LANES),
        };
        assert!(rows == out.rows() && depth == right.rows() && right.width() == out.width());
        let (start, start_stride) = match self.start {
            Start::Zero => (std::ptr::null(), 0),
            Start::Bias(bias) => (bias[..lines(out.width())].as_ptr(), 0),
            Start::Keep => (out.as_ptr(), out.stride()),
        };
        Block {
            rows,
            depth,
            lines: lines(out.width()),
            left: left.as_ptr().cast(),
            left_stride,
            left_step,
            right: right.as_ptr(),
            right_bytes: right.stride() * size_of::<Line>(),
            start,
            start_stride,
            out: out.as_ptr().cast_mut(),
            out_stride: out.stride(),
            relu,
        }
    }
}

/// How many lines the registers hold.
#[inline(always)]
const fn register_lines<S: Simd>() -> usize {
    let registers = if S::f32s::LEN == 16 || cfg!(target_arch = "aarch64") { 32 } else { 16 };
    registers * S::f32s::LEN / LANES
}

impl Block {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S, right: Matrix, sparse: bool) {
        // Under four rows a tile has little to share, so rows go singly whatever they hold.
        let singly = self.rows < 4;
        let search = singly || sparse && self.lines > 1;
        let step = if search { BLOCK } else { 2 * BLOCK };
        let visits = self.rows * (self.lines / 8).max(1);
        let mut inner = 0;
        while inner < self.depth.max(1) {
            let mut ahead = Ahead::new(right, inner + step..inner + 2 * step, visits);
            let mut row = 0;
            while row < self.rows {
                let (block, mut masks) = (self.part(row, inner, step), [0; BLOCK]);
                // SAFETY: a part of a valid block is valid.
                unsafe {
                    if search {
                        block.find_nonzeros(simd, &mut masks);
                    }
                    if singly || search && block.skipping_pays::<S>(&masks) {
                        block.sparse(simd, &masks[..block.rows], &mut ahead);
                    } else {
                        block.dense(simd);
                    }
                }
                row += BLOCK;
            }
            inner += step;
        }
    }

    #[inline(always)]
    fn part(self, row: usize, inner: usize, depth: usize) -> Self {
        let out = self.out.wrapping_add(row * self.out_stride);
        let (start, start_stride) = match inner {
            0 => (self.start.wrapping_add(row * self.start_stride), self.start_stride),
            _ => (out.cast_const(), self.out_stride),
        };
        Self {
            rows: BLOCK.min(self.rows - row),
            depth: depth.min(self.depth - inner),
            left: self.left.wrapping_add(row * self.left_stride + inner * self.left_step),
            right: self.right.wrapping_byte_add(inner * self.right_bytes),
            relu: self.relu && inner + depth >= self.depth,
            start,
            start_stride,
            out,
            ..self
        }
    }

    /// Compares costs in multiply-adds. A row has an overhead, and a nonzero a latency.
    #[inline(always)]
    fn skipping_pays<S: Simd>(self, masks: &[u64; BLOCK]) -> bool {
        let nonzeros = masks.iter().map(|mask| mask.count_ones() as usize).sum::<usize>();
        let vectors = self.lines * LANES / S::f32s::LEN;
        let sparse = (nonzeros + 4 * self.rows) * (vectors + vectors.div_ceil(4)).max(4);
        sparse < self.rows * self.depth * vectors
    }

    /// Sets bit `k` of `masks[i]` where `left[i, k]` is not zero. This reads whole lines.
    #[inline(always)]
    unsafe fn find_nonzeros<S: Simd>(self, simd: S, masks: &mut [u64; BLOCK]) {
        // SAFETY: a block starts on a line of the left matrix, whose rows are whole lines.
        let line = |offset: usize| unsafe { &*self.left.add(offset).cast::<Line>() };
        if self.left_step == 1 {
            let valid = u64::MAX.checked_shr((BLOCK - self.depth) as u32).unwrap_or(0);
            for (i, mask) in masks[..self.rows].iter_mut().enumerate() {
                let mut bits = 0;
                for k in 0..lines(self.depth).min(BLOCK / LANES) {
                    let values = line(i * self.left_stride + k * LANES).load(simd);
                    bits |= values.simd_ne(0.0).to_bitmask() << (k * LANES);
                }
                *mask = bits & valid;
            }
            return;
        }
        for (i, masks) in masks.chunks_exact_mut(LANES).take(lines(self.rows)).enumerate() {
            for half in [0, 32] {
                let (mut bits, mut bit) = (u32x16::splat(simd, 0), u32x16::splat(simd, 1));
                for k in half..self.depth.min(half + 32) {
                    let values = line(k * self.left_step + i * LANES).load(simd);
                    bits = values.simd_ne(0.0).select(bits | bit, bits);
                    bit += bit;
                }
                for (mask, bits) in masks.iter_mut().zip(bits.to_array()) {
                    *mask |= u64::from(bits) << half;
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn sparse<S: Simd>(self, simd: S, masks: &[u64], ahead: &mut Ahead) {
        let mut line = 0;
        while line < self.lines {
            // SAFETY: each panel fits in the lines that are left.
            line += unsafe {
                match (self.lines - line).min(register_lines::<S>() / 2) {
                    8.. => self.sparse_panel::<S, 8>(simd, line, masks, ahead),
                    4.. => self.sparse_panel::<S, 4>(simd, line, masks, ahead),
                    2.. => self.sparse_panel::<S, 2>(simd, line, masks, ahead),
                    _ => self.sparse_panel::<S, 1>(simd, line, masks, ahead),
                }
            };
        }
    }

    /// `L` lines of every row, while that part of the right matrix is in L1. Narrow rows go in
    /// pairs, to have enough sums under way to hide the latency of a multiply-add.
    #[inline(always)]
    unsafe fn sparse_panel<S: Simd, const L: usize>(
        self,
        simd: S,
        line: usize,
        masks: &[u64],
        ahead: &mut Ahead,
    ) -> usize {
        // SAFETY: the masks have no bits beyond the depth.
        apart(
            simd,
            #[inline(always)]
            move || unsafe {
                let (pairs, _) =
                    if L * LANES < 8 * S::f32s::LEN { masks.as_chunks() } else { (&[][..], masks) };
                for (i, &pair) in pairs.iter().enumerate() {
                    self.sparse_pair::<S, L>(simd, 2 * i, line, pair);
                }
                for (row, &(mut mask)) in masks.iter().enumerate().skip(2 * pairs.len()) {
                    ahead.fetch();
                    let mut sums = self.begin::<S, 1, L>(simd, row, line);
                    while mask != 0 {
                        self.add(simd, &mut sums, row, line, mask.trailing_zeros() as usize);
                        mask &= mask - 1;
                    }
                    self.finish(simd, sums, row, line);
                }
            },
        );
        L
    }

    #[inline(always)]
    unsafe fn sparse_pair<S: Simd, const L: usize>(
        self,
        simd: S,
        row: usize,
        line: usize,
        mut masks: [u64; 2],
    ) {
        // The row that ends first repeats one of its zeros, which is cheaper than a branch.
        let zeros = masks.map(u64::trailing_ones);
        // SAFETY: a row with fewer nonzeros than another has a zero within the depth.
        unsafe {
            let mut sums =
                [self.begin::<S, 1, L>(simd, row, line), self.begin(simd, row + 1, line)];
            while masks[0] | masks[1] != 0 {
                for i in 0..2 {
                    let k =
                        select_unpredictable(masks[i] == 0, zeros[i], masks[i].trailing_zeros());
                    self.add(simd, &mut sums[i], row + i, line, k as usize);
                    masks[i] &= masks[i].wrapping_sub(1);
                }
            }
            self.finish(simd, sums[0], row, line);
            self.finish(simd, sums[1], row + 1, line);
        }
    }

    #[inline(always)]
    unsafe fn dense<S: Simd>(self, simd: S) {
        let mut line = 0;
        while line < self.lines {
            // SAFETY: each panel fits in the lines that are left.
            line += unsafe {
                match (register_lines::<S>(), self.lines - line) {
                    (32, 4..) => self.dense_panel::<S, 6, 4>(simd, line),
                    (32, 2..) => self.dense_panel::<S, 8, 2>(simd, line),
                    (32, _) => self.dense_panel::<S, 8, 1>(simd, line),
                    (8, _) => self.dense_panel::<S, 6, 1>(simd, line),
                    _ => self.dense_panel::<S, 2, 1>(simd, line),
                }
            };
        }
    }

    /// `L` lines of every row, in tiles of up to `R` rows.
    #[inline(always)]
    unsafe fn dense_panel<S: Simd, const R: usize, const L: usize>(
        self,
        simd: S,
        line: usize,
    ) -> usize {
        apart(
            simd,
            #[inline(always)]
            move || {
                let mut row = 0;
                while row < self.rows {
                    let left = self.rows - row;
                    // SAFETY: each tile fits in the rows that are left.
                    row += unsafe {
                        match left {
                            // Two tiles of four beat a six and a two.
                            _ if left >= R && (R, left) != (6, 8) => {
                                self.tile::<S, R, L>(simd, row, line)
                            }
                            4.. if R > 4 => self.tile::<S, 4, L>(simd, row, line),
                            2.. => self.tile::<S, 2, L>(simd, row, line),
                            _ => self.tile::<S, 1, L>(simd, row, line),
                        }
                    };
                }
            },
        );
        L
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const R: usize, const L: usize>(
        self,
        simd: S,
        row: usize,
        line: usize,
    ) -> usize {
        // SAFETY: passed on from the caller.
        unsafe {
            let mut sums = self.begin::<S, R, L>(simd, row, line);
            for k in 0..self.depth {
                self.add(simd, &mut sums, row, line, k);
            }
            self.finish(simd, sums, row, line);
        }
        R
    }

    #[inline(always)]
    unsafe fn begin<S: Simd, const R: usize, const L: usize>(
        self,
        simd: S,
        row: usize,
        line: usize,
    ) -> [[f32x16<S>; L]; R] {
        let mut sums = [[f32x16::splat(simd, 0.0); L]; R];
        if !self.start.is_null() {
            for (i, sums) in sums.iter_mut().enumerate() {
                for (j, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: the caller's tile is inside the block.
                    let start =
                        unsafe { &*self.start.add((row + i) * self.start_stride + line + j) };
                    *sum = start.load(simd);
                }
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn add<S: Simd, const R: usize, const L: usize>(
        self,
        simd: S,
        sums: &mut [[f32x16<S>; L]; R],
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
            let left = f32x16::splat(simd, left);
            for j in 0..L {
                sums[j] = left.mul_add(right[j].load(simd), sums[j]);
            }
        }
    }

    #[inline(always)]
    unsafe fn finish<S: Simd, const R: usize, const L: usize>(
        self,
        simd: S,
        sums: [[f32x16<S>; L]; R],
        row: usize,
        line: usize,
    ) {
        let floor = f32x16::splat(simd, if self.relu { 0.0 } else { f32::NEG_INFINITY });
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
