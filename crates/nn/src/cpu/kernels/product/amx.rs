//! The inner loop of a product in bfloat16 on Intel's matrix unit, AMX.
//!
//! The unit has eight registers of up to 16 lines each, and one instruction adds the product of two
//! of them to a third. Here registers 0 to 3 hold a square of sums, 4 and 5 the left matrix's rows
//! and 6 and 7 the right matrix's columns. Stable Rust has no intrinsics for it, hence the assembly.

use std::arch::asm;

use fearless_simd::{f32x16, prelude::*};

use super::Block;
use crate::cpu::kernels::cache::Ahead;
use crate::cpu::kernels::matrix::{LANES, Line};

/// The most lines in a register.
const TALL: usize = 16;

/// Gives the registers of sums and of the left matrix these counts of rows.
///
/// # Safety
/// The process may use the unit.
#[inline(always)]
unsafe fn configure([upper, lower]: [usize; 2]) {
    let rows = [upper, upper, lower, lower, upper, lower, TALL, TALL].map(|rows| rows.max(1) as u8);
    // The words are the format's number, the bytes in each register's rows, and their counts.
    let bytes = 0x0040_0040_0040_0040;
    let (wanted, mut held) = ([1, 0, bytes, bytes, 0, 0, u64::from_le_bytes(rows), 0], [0u64; 8]);
    // SAFETY: both instructions touch 64 bytes, and the layout is a valid one.
    unsafe {
        // Asking is far cheaper than setting, and another library may have changed it.
        asm!("sttilecfg [{}]", in(reg) &mut held, options(nostack, preserves_flags));
        if held != wanted {
            asm!("ldtilecfg [{}]", in(reg) &wanted, options(nostack, preserves_flags));
        }
    }
}

/// Runs an instruction that names a row in memory, and the bytes from each row to the next.
macro_rules! strided {
    ($before:expr, $first:expr, $bytes:expr, $after:expr) => {
        asm!(
            concat!($before, " [{} + {}]", $after), in(reg) $first, in(reg) $bytes,
            options(nostack, preserves_flags)
        )
    };
}

/// Runs `each!` for the parts of a square of sums that a tile of `R` by `L` registers has.
macro_rules! for_sums {
    ($each:ident) => {
        $each!("tmm0", 0, 0);
        if L > 1 {
            $each!("tmm1", 0, 1);
        }
        if R > 1 {
            $each!("tmm2", 1, 0);
        }
        if R > 1 && L > 1 {
            $each!("tmm3", 1, 1);
        }
    };
}

impl Block {
    /// Every row, by all its terms.
    ///
    /// # Safety
    /// The block is valid and its left matrix is not transposed. The process may use the unit.
    #[inline(always)]
    pub(super) unsafe fn amx<S: Simd>(self, simd: S, ahead: &mut Ahead) {
        let whole = self.rows - self.rows % (2 * TALL);
        for rows in [self.rows(0, whole), self.rows(whole, 2 * TALL)] {
            if rows.rows == 0 {
                continue;
            }
            // SAFETY: each tile is inside the block, and its registers have been given its rows.
            unsafe {
                configure([rows.rows.min(TALL), rows.rows.saturating_sub(TALL).min(TALL)]);
                for line in (0..self.lines).step_by(2) {
                    for row in (0..rows.rows).step_by(2 * TALL) {
                        let tile = rows.rows(row, 2 * TALL);
                        match (tile.rows > TALL, line + 1 < self.lines) {
                            (true, true) => tile.square::<2, 2>(line, ahead),
                            (true, false) => tile.square::<2, 1>(line, ahead),
                            (false, true) => tile.square::<1, 2>(line, ahead),
                            (false, false) => tile.square::<1, 1>(line, ahead),
                        }
                    }
                }
            }
        }
        // This waits until now, because reading what the unit has only just stored stalls it.
        for row in 0..if self.relu { self.rows } else { 0 } {
            for line in 0..self.lines {
                // SAFETY: the line is inside the block.
                let out = unsafe { &mut *self.out.add(row * self.out_stride + line) };
                let (sum, zero) = (out.load(simd), f32x16::splat(simd, 0.0));
                out.store(sum.simd_lt(zero).select(zero, sum));
            }
        }
    }

    /// `L` lines from `line` of all its rows, which fill `R` registers.
    ///
    /// # Safety
    /// As for [`Self::amx`]. Those lines are in the block, and the registers have its rows.
    #[inline(always)]
    unsafe fn square<const R: usize, const L: usize>(self, line: usize, ahead: &mut Ahead) {
        let place = |matrix: *const Line, stride: usize, i: usize, j: usize| {
            matrix.wrapping_add(i * TALL * stride + line + j)
        };
        macro_rules! begin {
            ($sums:literal, $i:literal, $j:literal) => {
                if self.start.is_null() {
                    asm!(concat!("tilezero ", $sums), options(nostack, preserves_flags));
                } else {
                    let first = place(self.start, self.start_stride, $i, $j);
                    strided!(concat!("tileloadd ", $sums, ","), first, 64 * self.start_stride, "");
                }
            };
        }
        macro_rules! finish {
            ($sums:literal, $i:literal, $j:literal) => {
                let first = place(self.out, self.out_stride, $i, $j);
                strided!("tilestored", first, 64 * self.out_stride, concat!(", ", $sums))
            };
        }
        let right =
            |k: usize| self.right.wrapping_add(line).wrapping_byte_add(k * self.right_bytes);
        let whole = self.depth - self.depth % LANES;
        let results = (self.rows * L * LANES).div_ceil(whole.max(1));
        // SAFETY: the rows and lines are the caller's, and the terms are within the depth.
        unsafe {
            // The unit waits for each line that it stores to arrive in the cache.
            for row in 0..if self.start == self.out { 0 } else { self.rows } {
                for j in 0..L {
                    let out = self.out.add(row * self.out_stride + line + j);
                    asm!("prefetchw [{}]", in(reg) out, options(nostack, preserves_flags));
                }
            }
            for_sums!(begin);
            for k in (0..whole).step_by(LANES) {
                ahead.fetch(results);
                self.add_line::<R, L>(k, right(k), self.right_bytes);
            }
            if whole < self.depth {
                // The left matrix ends in a whole line, but the right one lacks the rows to match.
                let mut padded = [[Line::ZERO; L]; TALL];
                (whole..self.depth).zip(&mut padded).for_each(|(k, out)| *out = *right(k).cast());
                self.add_line::<R, L>(whole, padded.as_ptr().cast(), 64 * L);
            }
            for_sums!(finish);
        }
    }

    /// Adds a line of terms from `k` on to the sums.
    ///
    /// # Safety
    /// As for [`Self::square`]. `k` starts a line, and `right` has 16 rows that are `bytes` apart.
    #[inline(always)]
    unsafe fn add_line<const R: usize, const L: usize>(
        self,
        k: usize,
        right: *const Line,
        bytes: usize,
    ) {
        let left = |i: usize| self.left.wrapping_add(i * TALL * self.left_stride + k);
        // SAFETY: passed on from the caller.
        unsafe {
            strided!("tileloadd tmm4,", left(0), 4 * self.left_stride, "");
            strided!("tileloadd tmm6,", right, bytes, "");
            asm!("tdpbf16ps tmm0, tmm4, tmm6", options(nostack, preserves_flags));
            if L > 1 {
                strided!("tileloadd tmm7,", right.add(1), bytes, "");
                asm!("tdpbf16ps tmm1, tmm4, tmm7", options(nostack, preserves_flags));
            }
            if R > 1 {
                strided!("tileloadd tmm5,", left(1), 4 * self.left_stride, "");
                asm!("tdpbf16ps tmm2, tmm5, tmm6", options(nostack, preserves_flags));
            }
            if R > 1 && L > 1 {
                asm!("tdpbf16ps tmm3, tmm5, tmm7", options(nostack, preserves_flags));
            }
        }
    }
}
