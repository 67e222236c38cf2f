//! Views of matrices whose rows are padded to whole cache lines.
#![expect(unsafe_code, reason = "views of different columns interleave, which slices cannot do")]

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x16, prelude::*};

/// Floats in a [`Line`].
pub const LANES: usize = 16;

/// One cache line of floats: one AVX-512 register, two of AVX2 or four of NEON.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line(pub [f32; LANES]);

impl Line {
    pub const ZERO: Self = Self([0.0; LANES]);

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, value: f32x16<S>) {
        value.store_array(&mut self.0);
    }
}

/// The lines that hold `floats` floats.
pub const fn lines(floats: usize) -> usize {
    floats.div_ceil(LANES)
}

/// The lines in a row of weights. Long rows get an odd count, so that a panel can fill the cache.
pub const fn stride(floats: usize) -> usize {
    if lines(floats) > 8 { lines(floats) | 1 } else { lines(floats) }
}

#[inline(always)]
pub fn floats(lines: &[Line]) -> &[f32] {
    bytemuck::cast_slice(lines)
}

#[inline(always)]
pub fn floats_mut(lines: &mut [Line]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lines)
}

/// The first `len` lines of a buffer that only ever grows. Their contents are left over.
#[inline]
pub fn grown(buffer: &mut Vec<Line>, len: usize) -> &mut [Line] {
    if buffer.len() < len {
        buffer.resize(len, Line::ZERO);
    }
    &mut buffer[..len]
}

/// Room for the sides of a product in bfloat16.
pub type Pairs = [Vec<Line>; 3];

/// Some columns of a matrix: `width` floats, from the start of line `line`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub line: usize,
    pub width: usize,
}

impl Span {
    /// The first line past it.
    pub fn end(self) -> usize {
        self.line + lines(self.width)
    }
}

/// A shared view. Each row is `lines(width)` valid lines, `stride` lines after the one before.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    start: *const Line,
    rows: usize,
    width: usize,
    stride: usize,
    borrow: PhantomData<&'a [Line]>,
}

/// An exclusive view.
pub struct MatrixMut<'a> {
    view: Matrix<'a>,
    /// The address of the buffer that it is a part of.
    buffer: usize,
}

// SAFETY: a `Matrix` is a shared borrow of floats, and a `MatrixMut` an exclusive one.
unsafe impl Send for Matrix<'_> {}
unsafe impl Sync for Matrix<'_> {}

impl<'a> Matrix<'a> {
    #[inline(always)]
    pub fn new(data: &'a [Line], rows: usize, width: usize, stride: usize) -> Self {
        Self::over(data.as_ptr(), data.len(), rows, width, stride)
    }

    /// What [`MatrixMut::within`] laid out in `buffer`.
    #[inline(always)]
    pub fn within(buffer: &'a [Line], rows: usize, width: usize) -> Self {
        Self::new(buffer, rows, width, lines(width) | 1)
    }

    #[inline(always)]
    fn over(start: *const Line, len: usize, rows: usize, width: usize, stride: usize) -> Self {
        assert!(lines(width) <= stride && rows.checked_mul(stride).is_some_and(|all| all <= len));
        Self { start, rows, width, stride, borrow: PhantomData }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub(super) fn stride(&self) -> usize {
        self.stride
    }

    pub(super) fn as_ptr(&self) -> *const Line {
        self.start
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [Line] {
        assert!(row < self.rows);
        // SAFETY: the row is inside the view.
        unsafe { std::slice::from_raw_parts(self.start.add(row * self.stride), lines(self.width)) }
    }

    #[inline(always)]
    pub fn slice(self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        Self { start: self.start.wrapping_add(rows.start * self.stride), rows: rows.len(), ..self }
    }

    #[inline(always)]
    pub fn columns(self, span: Span) -> Self {
        assert!(span.end() <= lines(self.width));
        Self { start: self.start.wrapping_add(span.line), width: span.width, ..self }
    }
}

impl<'a> MatrixMut<'a> {
    #[inline(always)]
    pub fn new(data: &'a mut [Line], rows: usize, width: usize, stride: usize) -> Self {
        let start = data.as_mut_ptr();
        Self { view: Matrix::over(start, data.len(), rows, width, stride), buffer: start.addr() }
    }

    /// A matrix over `buffer`, with an odd stride so that its rows spread over the cache's sets.
    #[inline(always)]
    pub fn within(buffer: &'a mut Vec<Line>, rows: usize, width: usize) -> Self {
        let stride = lines(width) | 1;
        Self::new(grown(buffer, rows * stride), rows, width, stride)
    }

    /// A matrix over `buffer`, with no gaps between its rows.
    #[inline(always)]
    pub fn packed(buffer: &'a mut Vec<Line>, rows: usize, width: usize) -> Self {
        Self::new(grown(buffer, rows * lines(width)), rows, width, lines(width))
    }

    #[inline(always)]
    pub fn view(&self) -> Matrix<'_> {
        self.view
    }

    #[inline(always)]
    pub fn into_view(self) -> Matrix<'a> {
        self.view
    }

    pub fn rows(&self) -> usize {
        self.view.rows
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [Line] {
        let Matrix { start, rows, width, stride, .. } = self.view;
        assert!(row < rows);
        // SAFETY: the row is inside the view, which came from an exclusive borrow.
        unsafe { std::slice::from_raw_parts_mut(start.add(row * stride).cast_mut(), lines(width)) }
    }

    #[inline(always)]
    pub fn slice(&mut self, rows: Range<usize>) -> MatrixMut<'_> {
        MatrixMut { view: self.view.slice(rows), buffer: self.buffer }
    }

    /// Removes the first `rows` rows from this view and returns them.
    #[inline(always)]
    pub fn take(&mut self, rows: usize) -> Self {
        let first = self.view.slice(0..rows);
        self.view = self.view.slice(rows..self.view.rows);
        Self { view: first, buffer: self.buffer }
    }

    /// Moves the rows of `next` into this view, if they follow it in the same buffer.
    #[inline(always)]
    pub fn absorb(&mut self, next: &mut Self) {
        let (ours, theirs) = (&mut self.view, &mut next.view);
        let end = ours.start.wrapping_add(ours.rows * ours.stride);
        if self.buffer == next.buffer
            && (end, ours.width, ours.stride) == (theirs.start, theirs.width, theirs.stride)
        {
            ours.rows += std::mem::take(&mut theirs.rows);
        }
    }

    /// Views of several spans at once, which must be in order and must not overlap.
    #[inline(always)]
    pub fn columns<const N: usize>(&mut self, spans: [Span; N]) -> [MatrixMut<'_>; N] {
        assert!(spans.windows(2).all(|pair| pair[0].end() <= pair[1].line));
        std::array::from_fn(|i| MatrixMut {
            view: self.view.columns(spans[i]),
            buffer: self.buffer,
        })
    }
}
