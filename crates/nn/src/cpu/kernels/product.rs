//! The matrix product.
//!
//! Elements of the left matrix are broadcast against lines of the right one, so neither is packed
//! and the left may be read transposed. Each result is one chain of multiply-adds in the order of
//! the inner index. Its bits therefore depend neither on the tile that it falls in, nor on
//! whether zeros on the left were skipped, which is decided block by block.
#![expect(unsafe_code, reason = "bounds are checked once per product, not in its inner loops")]

#[cfg(target_arch = "x86_64")]
mod amx;
mod tiles;

use fearless_simd::{Level, prelude::*, u32x16};

use super::arithmetic::{Arithmetic, Exact};
use super::bf16::Bf16;
use super::cache::Ahead;
use super::matrix::{LANES, Line, Matrix, MatrixMut, lines};
use super::vectorised;

/// The side of a block of the left matrix: a `u64` marks the nonzeros in one of its rows.
pub const BLOCK: usize = 64;

/// Rows that are finished together, so that their sums stay in L2 however tall the matrix is.
const BAND: usize = 2 * BLOCK;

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

/// A part of a product. It is *valid* if every element that its sizes and strides reach can be read,
/// the left matrix starts on a line and has whole lines, and nothing else refers to `out`.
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
    /// With `bf16`, both matrices hold pairs of terms, and the left one's padding is zero.
    #[inline]
    pub fn write(&self, level: Level, bf16: Option<Bf16>, out: &mut MatrixMut) {
        let (whole, right, sparse) = (self.checked(out), self.right, self.sparse);
        let mut row = 0;
        while row < whole.rows {
            let band = whole.rows(row, BAND);
            // SAFETY: `checked` has compared every size.
            match bf16 {
                #[cfg(target_arch = "x86_64")]
                Some(by) if by.has_amx() => {
                    assert!(!self.transposed, "the matrix unit reads rows only");
                    by.apart(
                        #[inline(always)]
                        move || {
                            band.for_parts(
                                right,
                                2 * BLOCK,
                                #[inline(always)]
                                |block, ahead| unsafe { block.amx(by.simd(), ahead) },
                            )
                        },
                    )
                }
                #[cfg(target_arch = "x86_64")]
                Some(by) => by.apart(
                    #[inline(always)]
                    move || unsafe { band.run(by, right, sparse) },
                ),
                _ => vectorised!(level, simd => unsafe { band.run(Exact(simd), right, sparse) }),
            }
            row += BAND;
        }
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

impl Block {
    /// Computes it, a block of the left matrix at a time.
    ///
    /// # Safety
    /// The block is valid.
    #[inline(always)]
    unsafe fn run<A: Arithmetic>(self, by: A, right: Matrix, sparse: bool) {
        // Under four rows a tile has little to share, so rows go singly whatever they hold.
        let singly = self.rows < 4;
        let search = singly || sparse && self.lines > 1;
        self.for_parts(
            right,
            if search { BLOCK } else { 2 * BLOCK },
            // SAFETY: a part of a valid block is valid.
            #[inline(always)]
            |block, ahead| unsafe {
                let mut masks = [0; BLOCK];
                if search {
                    block.find_nonzeros(by.simd(), &mut masks);
                }
                if singly || search && block.skipping_pays::<A::S>(&masks) {
                    block.sparse(by, &masks[..block.rows], ahead);
                } else {
                    block.dense(by, ahead);
                }
            },
        );
    }

    /// Visits parts of up to [`BLOCK`] rows and `step` terms, in an order that reuses `right`.
    #[inline(always)]
    fn for_parts(self, right: Matrix, step: usize, mut visit: impl FnMut(Self, &mut Ahead)) {
        let mut inner = 0;
        while inner < self.depth.max(1) {
            let mut ahead =
                Ahead::new(right, inner + step..inner + 2 * step, self.rows * self.lines);
            let mut row = 0;
            while row < self.rows {
                visit(self.rows(row, BLOCK).terms(inner, step), &mut ahead);
                row += BLOCK;
            }
            inner += step;
        }
    }

    /// Up to `count` of its rows.
    #[inline(always)]
    fn rows(self, first: usize, count: usize) -> Self {
        Self {
            rows: count.min(self.rows - first),
            left: self.left.wrapping_add(first * self.left_stride),
            start: self.start.wrapping_add(first * self.start_stride),
            out: self.out.wrapping_add(first * self.out_stride),
            ..self
        }
    }

    /// Up to `count` terms of each sum, once those before `first` are in the result.
    #[inline(always)]
    fn terms(self, first: usize, count: usize) -> Self {
        let (start, start_stride) = match first {
            0 => (self.start, self.start_stride),
            _ => (self.out.cast_const(), self.out_stride),
        };
        Self {
            depth: count.min(self.depth - first),
            left: self.left.wrapping_add(first * self.left_step),
            right: self.right.wrapping_byte_add(first * self.right_bytes),
            relu: self.relu && first + count >= self.depth,
            start,
            start_stride,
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

    /// Sets bit `k` of `masks[i]` where `left[i, k]` is not zero. This reads whole lines, and
    /// compares bits, because a pair in bfloat16 can look like a float that is flushed to zero.
    ///
    /// # Safety
    /// The block is valid, and has at most [`BLOCK`] rows and terms.
    #[inline(always)]
    unsafe fn find_nonzeros<S: Simd>(self, simd: S, masks: &mut [u64; BLOCK]) {
        // SAFETY: a block starts on a line of the left matrix, whose rows are whole lines.
        let line = |offset: usize| unsafe { &*self.left.add(offset).cast::<Line>() };
        if self.left_step == 1 {
            let valid = u64::MAX.checked_shr((BLOCK - self.depth) as u32).unwrap_or(0);
            for (i, mask) in masks[..self.rows].iter_mut().enumerate() {
                let mut bits = 0;
                for k in 0..lines(self.depth).min(BLOCK / LANES) {
                    let values: u32x16<S> =
                        line(i * self.left_stride + k * LANES).load(simd).bitcast();
                    bits |= values.simd_ne(0).to_bitmask() << (k * LANES);
                }
                *mask = bits & valid;
            }
            return;
        }
        for (i, masks) in
            masks.as_chunks_mut::<LANES>().0.iter_mut().take(lines(self.rows)).enumerate()
        {
            for half in [0, 32] {
                let (mut bits, mut bit) = (u32x16::splat(simd, 0), u32x16::splat(simd, 1));
                for k in half..self.depth.min(half + 32) {
                    let values: u32x16<S> =
                        line(k * self.left_step + i * LANES).load(simd).bitcast();
                    bits = values.simd_ne(0).select(bits | bit, bits);
                    bit += bit;
                }
                for (mask, bits) in masks.iter_mut().zip(bits.to_array()) {
                    *mask |= u64::from(bits) << half;
                }
            }
        }
    }
}
