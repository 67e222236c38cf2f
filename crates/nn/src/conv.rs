//! The convolutions. Each is a [`Stage`] over a tape with a row per distinct patch.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use crate::kernels::gather::{SPILL, gather_bytes, gather_floats, gather_row, scatter_row};
use crate::kernels::matrix::{Line, Matrix, MatrixMut, Span, floats, floats_mut, grown};
use crate::kernels::product::{BLOCK, Start};
use crate::patches::{PADDING, Patches, Window};
use crate::plan::Plan;
use crate::stage::Stage;
use crate::{Inputs, Pixels};

/// How a convolution is connected.
#[derive(Clone, Debug)]
pub struct Wiring {
    pub window: Window,
    /// An image's pixels and their place in a row of input, or `None` to read the stage before.
    pub image: Option<(Pixels, Range<usize>)>,
    /// For an image's last convolution, where its results start in the dense layers' input.
    pub flattened: Option<usize>,
}

/// What one convolution keeps of a forward pass.
#[derive(Default)]
struct Record {
    patches: Patches,
    tape: Vec<Line>,
}

/// The convolutions' working memory for a chunk of rows.
#[derive(Default)]
pub struct Chunk {
    records: Vec<Record>,
    /// A block of patches, their gradients, and a stage's transposed weights.
    buffers: [Vec<Line>; 3],
    /// These rows' share of the gradient, laid out as the parameters are.
    pub gradient: Vec<Line>,
}

impl Record {
    fn tape(&mut self, stage: &Stage) -> (&Patches, MatrixMut<'_>) {
        let mut tape = MatrixMut::within(
            &mut self.tape,
            self.patches.numbers.len(),
            stage.columns.all().width,
        );
        (&self.patches, tape.take(self.patches.origins.len()))
    }
}

/// The row of the tape that a patch's number stands for.
#[inline(always)]
fn row_of(number: u32) -> Option<usize> {
    (number != PADDING).then(|| number as usize - 1)
}

/// Visits the row of the stage before that each tap of a patch of numbers reads.
#[inline(always)]
fn for_each_tap(window: &Window, patch: &[u8], mut visit: impl FnMut(usize, Option<usize>)) {
    for (i, &start) in window.runs.iter().enumerate() {
        for (j, &number) in patch[start..][..4 * window.run].as_chunks().0.iter().enumerate() {
            visit(i * window.run + j, row_of(u32::from_ne_bytes(number)));
        }
    }
}

impl Wiring {
    /// Writes a row of `out` for each patch that starts at one of `origins`.
    fn gather(
        &self,
        level: Level,
        grid: &[u8],
        origins: &[usize],
        before: Option<Matrix>,
        out: &mut MatrixMut,
    ) {
        let Window { runs, run, .. } = &self.window;
        let pixels = self.image.as_ref().map(|image| image.0);
        dispatch!(level, simd => for (i, &origin) in origins.iter().enumerate() {
            let (patch, out) = (&grid[origin..], floats_mut(out.row(i)));
            match (pixels, before) {
                (Some(Pixels::Bytes(scale)), _) => gather_bytes(patch, runs, *run, scale, out),
                (None, Some(rows)) => for_each_tap(&self.window, patch, #[inline(always)] |tap, row| {
                    gather_row(simd, rows, row, &mut out[tap * rows.width()..]);
                }),
                _ => gather_floats(patch, runs, *run, out),
            }
        });
    }

    /// The reverse of [`Self::gather`], for a convolution that reads another.
    fn scatter(
        &self,
        level: Level,
        grid: &[u8],
        origins: &[usize],
        gradient: Matrix,
        out: &mut MatrixMut,
    ) {
        let channels = out.view().width();
        dispatch!(level, simd => for (i, &origin) in origins.iter().enumerate() {
            let gradient = floats(gradient.row(i));
            for_each_tap(&self.window, &grid[origin..], #[inline(always)] |tap, row| {
                if let Some(row) = row {
                    scatter_row(simd, &gradient[tap * channels..], row, out);
                }
            });
        });
    }
}

impl Plan {
    /// The most rows in a chunk. More rows share more patches, and fewer stay in the cache.
    fn chunk_rows(&self) -> usize {
        let positions = self.wiring.iter().map(|wiring| wiring.window.positions()).sum::<usize>();
        (18_000 / positions.max(1)).clamp(1, 32)
    }

    /// How many chunks `rows` learned rows make. It sets the order of sums, so threads have no say.
    pub fn learned_chunks(&self, rows: usize) -> usize {
        rows.div_ceil(self.chunk_rows()).next_multiple_of(4).min(rows)
    }

    /// Fills the convolutions' part of the dense layers' input. `chunk` is left with the last rows.
    pub fn convolve(
        &self,
        parameters: &[Line],
        inputs: Inputs,
        chunk: &mut Chunk,
        dense: &mut MatrixMut,
    ) {
        if chunk.records.len() < self.convs {
            chunk.records.resize_with(self.convs, Record::default);
        }
        let size = self.chunk_rows();
        for first in (0..inputs.rows).step_by(size) {
            let rows = first..inputs.rows.min(first + size);
            for i in 0..self.convs {
                self.find_patches(i, self.rows(inputs, rows.clone()), &mut chunk.records);
                self.conv_forward(i, parameters, chunk);
                self.flatten(i, &mut chunk.records[i], &mut dense.slice(rows.clone()));
            }
        }
    }

    fn find_patches(&self, i: usize, inputs: Inputs, records: &mut [Record]) {
        let (earlier, own) = records.split_at_mut(i);
        let (bytes, place) = match &self.wiring[i].image {
            Some((Pixels::Bytes(_), place)) => (inputs.bytes, place.clone()),
            Some((Pixels::Floats, place)) => {
                (bytemuck::cast_slice(inputs.floats), 4 * place.start..4 * place.end)
            }
            None => (
                bytemuck::cast_slice(&earlier[i - 1].patches.numbers),
                0..4 * self.wiring[i - 1].window.positions(),
            ),
        };
        let images = bytes.chunks_exact(bytes.len() / inputs.rows).map(|row| &row[place.clone()]);
        own[0].patches.find(self.level, &self.wiring[i].window, images);
    }

    /// The tape of convolution `i`, and that of the convolution that it reads.
    fn tapes<'a>(
        &self,
        i: usize,
        records: &'a mut [Record],
    ) -> (&'a Patches, MatrixMut<'a>, Option<MatrixMut<'a>>) {
        let (earlier, own) = records.split_at_mut(i);
        let before = earlier.last_mut().filter(|_| self.wiring[i].image.is_none());
        let (patches, tape) = own[0].tape(&self.stages[i]);
        (patches, tape, before.map(|record| record.tape(&self.stages[i - 1]).1))
    }

    fn conv_forward(&self, i: usize, parameters: &[Line], chunk: &mut Chunk) {
        let (stage, wiring) = (&self.stages[i], &self.wiring[i]);
        let (patches, mut tape, before) = self.tapes(i, &mut chunk.records);
        let before =
            before.as_ref().map(|tape| tape.view().columns(self.stages[i - 1].columns.out));
        let mut block = MatrixMut::within(&mut chunk.buffers[0], BLOCK, stage.inputs + SPILL);
        for origins in patches.origins.chunks(BLOCK) {
            wiring.gather(self.level, &patches.grid, origins, before, &mut block);
            let input =
                block.view().slice(0..origins.len()).columns(Span { line: 0, width: stage.inputs });
            stage.forward(
                self.level,
                parameters,
                input,
                before.is_some(),
                &mut tape.take(origins.len()),
            );
        }
    }

    fn flatten(&self, i: usize, record: &mut Record, dense: &mut MatrixMut) {
        let Some(first) = self.wiring[i].flattened else { return };
        let (patches, tape) = record.tape(&self.stages[i]);
        let results = tape.view().columns(self.stages[i].columns.out);
        let images = patches.numbers.chunks_exact(self.wiring[i].window.positions());
        dispatch!(self.level, simd => for (row, numbers) in images.enumerate() {
            let out = &mut floats_mut(dense.row(row))[first..];
            for (at, &number) in numbers.iter().enumerate() {
                gather_row(simd, results, row_of(number), &mut out[at * results.width()..]);
            }
        });
    }

    /// Finds `chunk.gradient`, given its rows of the dense layers' tape after their backward pass.
    pub fn convolve_backward(&self, parameters: &[Line], dense: Matrix, chunk: &mut Chunk) {
        grown(&mut chunk.gradient, self.dense()[0].start);
        for (stage, record) in self.stages.iter().zip(&mut chunk.records[..self.convs]) {
            let (_, mut tape) = record.tape(stage);
            let [mut gradient] = tape.columns([stage.columns.out_gradient]);
            (0..gradient.rows()).for_each(|row| gradient.row(row).fill(Line::ZERO));
        }
        for i in (0..self.convs).rev() {
            self.unflatten(i, dense, &mut chunk.records[i]);
            self.conv_backward(i, parameters, chunk);
        }
    }

    fn unflatten(&self, i: usize, dense: Matrix, record: &mut Record) {
        let (Some(first), stage) = (self.wiring[i].flattened, &self.stages[i]) else { return };
        let (patches, mut tape) = record.tape(stage);
        let [mut out] = tape.columns([stage.columns.out_gradient]);
        let images = patches.numbers.chunks_exact(self.wiring[i].window.positions());
        dispatch!(self.level, simd => for (row, numbers) in images.enumerate() {
            let gradient = &floats(&dense.row(row)[self.input_gradient.line..])[first..];
            for (at, &number) in numbers.iter().enumerate() {
                scatter_row(simd, &gradient[at * stage.outputs..], number as usize - 1, &mut out);
            }
        });
    }

    /// The gradients of equal patches have been summed, which is exact as the rest is linear in them.
    fn conv_backward(&self, i: usize, parameters: &[Line], chunk: &mut Chunk) {
        let (level, stage, wiring) = (self.level, &self.stages[i], &self.wiring[i]);
        let (patches, mut tape, mut before) = self.tapes(i, &mut chunk.records);
        let [block, gradients, transposed] = &mut chunk.buffers;
        let [mut block, mut gradients] =
            [block, gradients].map(|buffer| MatrixMut::within(buffer, BLOCK, stage.inputs + SPILL));
        let mut before = before.as_mut().map(|tape| {
            let columns = self.stages[i - 1].columns;
            (
                tape.columns([columns.out, columns.out_gradient]),
                stage.reverse(level, parameters, [BLOCK, stage.inputs], transposed),
            )
        });
        let (inputs, mut start) = (Span { line: 0, width: stage.inputs }, Start::Zero);
        for (j, origins) in patches.origins.chunks(BLOCK).enumerate() {
            let mut tape = tape.slice(j * BLOCK..j * BLOCK + origins.len());
            stage.activation_backward(level, parameters, &mut tape);
            let source = before.as_ref().map(|([out, _], _)| out.view());
            wiring.gather(level, &patches.grid, origins, source, &mut block);
            let input = block.view().slice(0..origins.len()).columns(inputs);
            let weights = &mut chunk.gradient[stage.place(0..stage.inputs)];
            stage.weight_gradient(level, [input, tape.view()], before.is_some(), start, weights);
            start = Start::Keep;
            if let Some(([_, out], reverse)) = &mut before {
                let sums = tape.view().columns(stage.columns.sum_gradient);
                reverse.apply(
                    level,
                    sums,
                    input,
                    &mut gradients.slice(0..origins.len()).columns([inputs])[0],
                );
                wiring.scatter(level, &patches.grid, origins, gradients.view(), out);
            }
        }
        stage.bias_gradient(
            level,
            tape.view(),
            &mut chunk.gradient[stage.place(stage.inputs..stage.rows())],
        );
    }
}
