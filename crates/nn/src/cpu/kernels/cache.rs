//! Hints to the caches. They change no result, and do nothing on processors other than x86-64.
#![cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "these hints have no safe form"))]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64 as x86;
use std::ops::Range;

use fearless_simd::{Level, f32x16, prelude::*};

use super::matrix::{Line, Matrix};
use super::vectorised;

/// Lines in the smallest matrix that is worth fetching ahead: 512 KB.
const LARGE: usize = 8192;
/// More lines than this for each line of results would stall the core, not overlap with its work.
const GREEDY: usize = 8;

/// Fetches the next rows of a matrix that is too large for the cache, while these are in use.
pub struct Ahead {
    next: *const Line,
    /// Lines to fetch for each line of results, in sixteenths.
    rate: usize,
}

impl Ahead {
    /// Spreads `rows` of `matrix`, if it has them, over the work on this many lines of results.
    #[inline(always)]
    pub fn new(matrix: Matrix, rows: Range<usize>, results: usize) -> Self {
        let (stride, len) = (matrix.stride(), rows.len() * matrix.stride());
        let wanted = matrix.rows() * stride >= LARGE
            && rows.start < matrix.rows()
            && len <= GREEDY * results;
        let next = matrix.as_ptr().wrapping_add(rows.start * stride);
        Self { next, rate: if wanted { (16 * len).div_ceil(results) } else { 0 } }
    }

    #[inline(always)]
    pub fn fetch(&mut self, results: usize) {
        for _ in 0..(results * self.rate).div_ceil(16) {
            // SAFETY: a prefetch reads nothing and never faults.
            #[cfg(target_arch = "x86_64")]
            unsafe {
                x86::_mm_prefetch::<{ x86::_MM_HINT_T1 }>(self.next.cast());
            }
            self.next = self.next.wrapping_add(1);
        }
    }
}

/// Stores lines, if `streamed` then straight to memory, where another core can fetch them cheaply.
pub struct Writer<'a> {
    lines: std::slice::IterMut<'a, Line>,
    streamed: bool,
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub fn new(lines: &'a mut [Line], streamed: bool) -> Self {
        Self { lines: lines.iter_mut(), streamed: streamed && cfg!(target_arch = "x86_64") }
    }

    /// What the next line holds.
    #[inline(always)]
    pub fn peek<S: Simd>(&self, simd: S) -> f32x16<S> {
        self.lines.as_slice().first().unwrap_or(&Line::ZERO).load(simd)
    }

    /// Adds `factor * value` to the next line.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, factor: f32, value: f32x16<S>) {
        self.push(value.mul_add(factor, self.peek(simd)));
    }

    /// Replaces the next line.
    #[inline(always)]
    pub fn push<S: Simd>(&mut self, value: f32x16<S>) {
        let Some(line) = self.lines.next() else { return };
        if !self.streamed {
            line.store(value);
        }
        #[cfg(target_arch = "x86_64")]
        if self.streamed {
            for i in (0..line.0.len()).step_by(S::f32s::LEN) {
                let (from, to) = (value.as_slice()[i..].as_ptr(), line.0[i..].as_mut_ptr());
                // SAFETY: `S` proves that vectors of its width exist, a line is aligned, and nothing
                // can touch it again before the fence in `drop`.
                unsafe {
                    match S::f32s::LEN {
                        16 => x86::_mm512_stream_ps(to, x86::_mm512_loadu_ps(from)),
                        8 => x86::_mm256_stream_ps(to, x86::_mm256_loadu_ps(from)),
                        _ => x86::_mm_stream_ps(to, x86::_mm_loadu_ps(from)),
                    }
                }
            }
        }
    }
}

impl Drop for Writer<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        if self.streamed {
            // SAFETY: every x86-64 processor has this instruction.
            unsafe { x86::_mm_sfence() };
        }
    }
}

/// Copies `from` straight to memory.
pub fn stream(level: Level, from: &[Line], to: &mut [Line]) {
    vectorised!(level, simd => {
        let mut to = Writer::new(to, true);
        for line in from {
            to.push(line.load(simd));
        }
    });
}
