//! Copying patches into the rows of a matrix, and adding their gradients back.
//!
//! Copies move whole vectors, so each spills into the place of the next. The last reads up to
//! [`SPILL`] bytes too many, and writes up to as many floats.
#![expect(unsafe_code, reason = "bounds are checked once per patch, not for each of its runs")]

use bytemuck::Pod;
use fearless_simd::{Level, f32x8, f32x16, i32x8, prelude::*, u8x16};

use super::matrix::{LANES, Line, Matrix, MatrixMut, floats, floats_mut, lines};
use super::{unrolled, vectorised};

pub const SPILL: usize = 16;

/// Some patches of a grid of bytes. A patch is a run of `run` elements at each of `runs`.
#[derive(Clone, Copy)]
pub struct Taps<'a> {
    pub grid: &'a [u8],
    pub origins: &'a [usize],
    pub runs: &'a [usize],
    pub run: usize,
}

impl Taps<'_> {
    /// Writes a row of `out` for each patch of bytes, times `scale`.
    pub fn gather_bytes(self, level: Level, scale: f32, out: &mut MatrixMut) {
        vectorised!(level, simd => self.copy::<_, _, 8, 1>(self.grid, out, #[inline(always)] |bytes, out| {
            let (low, high) = u8x16::from_slice(simd, bytes).widen().0.widen();
            let values: f32x8<_> = low.combine(high).bitcast::<i32x8<_>>().to_float();
            (values * scale).store_array(out);
        }));
    }

    /// Writes a row of `out` for each patch of floats.
    pub fn gather_floats(self, out: &mut MatrixMut) {
        self.copy::<_, f32, 4, 4>(self.grid, out, |bytes, out| *out = bytemuck::cast(*bytes));
    }

    /// Writes a row of pairs for each patch, from a copy of the grid of bytes in bfloat16.
    pub fn gather_rounded(self, grid: &[Line], out: &mut MatrixMut) {
        let grid: &[u16] = bytemuck::cast_slice(grid);
        self.copy::<_, u16, 8, 1>(grid, out, |numbers, out| out.copy_from_slice(&numbers[..8]));
    }

    /// Converts `N` elements at a time, each of which takes `SIZE` places in `grid`.
    #[inline(always)]
    fn copy<From, To: Pod, const N: usize, const SIZE: usize>(
        self,
        grid: &[From],
        out: &mut MatrixMut,
        convert: impl Fn(&[From; SPILL], &mut [To; N]),
    ) {
        let Self { origins, runs, run, .. } = self;
        let reach = runs.iter().max().map_or(0, |last| last + run * SIZE + SPILL);
        for (row, &origin) in origins.iter().enumerate() {
            let patch = grid[origin..][..reach].as_ptr();
            let out: &mut [To] = bytemuck::cast_slice_mut(out.row(row));
            let out = out[..runs.len() * run + N].as_mut_ptr();
            // SAFETY: `from` starts inside a run and `to` inside the row, and both have room to spill.
            let step =
                |from, to| unsafe { convert(&*patch.add(from).cast(), &mut *out.add(to).cast()) };
            if run <= N {
                for (i, &start) in runs.iter().enumerate() {
                    step(start, i * run);
                }
                continue;
            }
            for (i, &start) in runs.iter().enumerate() {
                for first in (0..run).step_by(N) {
                    step(start + first * SIZE, i * run + first);
                }
            }
        }
    }

    /// Writes a row of `out` for each patch of numbers: the rows of `rows` that they name, counting
    /// from one, side by side from column `first`. Number zero stands for a row of zeros.
    pub fn gather_rows(self, level: Level, rows: Matrix, first: usize, out: &mut MatrixMut) {
        vectorised!(level, simd => for (i, &origin) in self.origins.iter().enumerate() {
            let out = &mut floats_mut(out.row(i))[first..];
            let count = lines(rows.width());
            unrolled!(count => self.gather_patch(simd, origin, count, rows, out));
        });
    }

    #[inline(always)]
    fn gather_patch<S: Simd>(
        self,
        simd: S,
        origin: usize,
        count: usize,
        rows: Matrix,
        out: &mut [f32],
    ) {
        self.for_each_tap(
            origin,
            #[inline(always)]
            |tap, row| {
                let out = &mut out[tap * rows.width()..][..count * LANES];
                let Some(row) = row else { return out.fill(0.0) };
                for (line, out) in rows.row(row)[..count].iter().zip(out.as_chunks_mut().0) {
                    line.load(simd).store_array(out);
                }
            },
        );
    }

    /// The reverse of [`Self::gather_rows`]: adds to `rows`, leaving rubbish in their padding.
    pub fn scatter_rows(self, level: Level, values: Matrix, first: usize, rows: &mut MatrixMut) {
        vectorised!(level, simd => for (i, &origin) in self.origins.iter().enumerate() {
            let values = &floats(values.row(i))[first..];
            let count = lines(rows.view().width());
            unrolled!(count => self.scatter_patch(simd, origin, count, values, rows));
        });
    }

    #[inline(always)]
    fn scatter_patch<S: Simd>(
        self,
        simd: S,
        origin: usize,
        count: usize,
        values: &[f32],
        rows: &mut MatrixMut,
    ) {
        let (width, mut rows) = (rows.view().width(), rows.slice(0..rows.rows()));
        self.for_each_tap(
            origin,
            #[inline(always)]
            |tap, row| {
                let Some(row) = row else { return };
                let values = &values[tap * width..][..count * LANES];
                for (line, values) in rows.row(row)[..count].iter_mut().zip(values.as_chunks().0) {
                    line.store(line.load(simd) + f32x16::load_array_ref(simd, values));
                }
            },
        );
    }

    /// Writes a row of `out` for each patch of numbers: the greatest of each column over the `rows`
    /// that they name, none of which is negative.
    pub fn greatest_rows(self, level: Level, rows: Matrix, out: &mut MatrixMut) {
        vectorised!(level, simd => for (i, &origin) in self.origins.iter().enumerate() {
            for (j, out) in out.row(i).iter_mut().enumerate() {
                let mut greatest = f32x16::splat(simd, 0.0);
                self.for_each_tap(origin, #[inline(always)] |_, row| if let Some(row) = row {
                    // Unlike `max`, this passes on the NaN of a network that has diverged.
                    let value = rows.row(row)[j].load(simd);
                    greatest = value.simd_le(greatest).select(greatest, value);
                });
                out.store(greatest);
            }
        });
    }

    /// The reverse of [`Self::greatest_rows`], given its `[rows, out]` and the gradient of `out`.
    /// Each slope goes to the first row with the greatest value, and is then used up.
    pub fn scatter_to_greatest(self, level: Level, read: [Matrix; 3], gradient: &mut MatrixMut) {
        let [rows, out, slopes] = read;
        vectorised!(level, simd => for (i, &origin) in self.origins.iter().enumerate() {
            for (j, (greatest, slope)) in out.row(i).iter().zip(slopes.row(i)).enumerate() {
                let (greatest, mut slope) = (greatest.load(simd), slope.load(simd));
                self.for_each_tap(origin, #[inline(always)] |_, row| if let Some(row) = row {
                    let is_greatest = rows.row(row)[j].load(simd).simd_eq(greatest);
                    let own = is_greatest.select(slope, f32x16::splat(simd, 0.0));
                    let sum = &mut gradient.row(row)[j];
                    sum.store(sum.load(simd) + own);
                    slope -= own;
                });
            }
        });
    }

    #[inline(always)]
    fn for_each_tap(self, origin: usize, mut visit: impl FnMut(usize, Option<usize>)) {
        for (i, &start) in self.runs.iter().enumerate() {
            for (j, &number) in
                self.grid[origin + start..][..4 * self.run].as_chunks().0.iter().enumerate()
            {
                visit(i * self.run + j, (u32::from_ne_bytes(number) as usize).checked_sub(1));
            }
        }
    }
}
