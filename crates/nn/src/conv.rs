//! The convolutions. Each is a [`Stage`] with a row per distinct patch.

use std::ops::Range;

use fearless_simd::Level;

use crate::kernels::gather::{SPILL, Source};
use crate::kernels::matrix::{Line, Matrix, MatrixMut, Span, grown, lines};
use crate::kernels::product::{BLOCK, Start};

use crate::patches::{Patches, Window};
use crate::plan::Plan;
use crate::stage::{Activations, Stage};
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
    buffers: Activations<Vec<Line>>,
}

/// The working memory for a chunk of rows.
#[derive(Default)]
pub struct Chunk {
    records: Vec<Record>,
    /// For whatever a stage needs briefly: patches, their gradients, transposed weights.
    pub buffers: [Vec<Line>; 3],
    /// Whether to keep what a backward pass needs.
    pub learned: bool,
    /// These rows' share of the gradient, laid out as the parameters are.
    pub gradient: Vec<Line>,
    /// The same layout, for parts of it that will be streamed there.
    pub staged: Vec<Line>,
}

impl Record {
    /// One of a stage's activations, with a row per distinct patch.
    fn matrix<'a>(patches: &Patches, buffer: &'a mut Vec<Line>, width: usize) -> MatrixMut<'a> {
        // Room for the worst case, so that a busier picture allocates nothing.
        MatrixMut::packed(buffer, patches.numbers.len(), width).take(patches.origins.len())
    }

    /// Its output, and the gradient of that if it is being `learned`.
    fn outputs(&mut self, stage: &Stage, learned: bool) -> (&Patches, [MatrixMut<'_>; 2]) {
        let Self { patches, buffers: Activations { out, out_gradient, .. } } = self;
        let widths = [(out, stage.outputs), (out_gradient, usize::from(learned) * stage.outputs)];
        (patches, widths.map(|(buffer, width)| Self::matrix(patches, buffer, width)))
    }
}

impl Wiring {
    /// Writes a row of `out` for each patch, from the image or from the stage `before`.
    fn gather(&self, level: Level, patches: Source, before: Option<Matrix>, out: &mut MatrixMut) {
        match (before, &self.image) {
            (Some(rows), _) => patches.gather_rows(level, rows, 0, out),
            (_, &Some((Pixels::Bytes(scale), _))) => patches.gather_bytes(level, scale, out),
            _ => patches.gather_floats(out),
        }
    }
}

impl Plan {
    /// The most rows in a chunk. More rows share more patches, and fewer stay in the cache.
    fn chunk_rows(&self) -> usize {
        let positions = self.wiring.iter().map(|wiring| wiring.window.positions()).sum::<usize>();
        (18_000 / positions.max(1)).clamp(1, 32)
    }

    /// How many chunks `rows` learned rows make. It sets the order of sums, so threads have no say.
    pub fn conv_chunks(&self, rows: usize) -> usize {
        if self.convs == 0 {
            return 0;
        }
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

    /// The record of convolution `i`, and the outputs of the convolution that it reads.
    fn with_source<'a>(
        &self,
        i: usize,
        records: &'a mut [Record],
        learned: bool,
    ) -> (&'a mut Record, Option<[MatrixMut<'a>; 2]>) {
        let (earlier, own) = records.split_at_mut(i);
        let source = earlier.last_mut().filter(|_| self.wiring[i].image.is_none());
        (&mut own[0], source.map(|record| record.outputs(&self.stages[i - 1], learned).1))
    }

    fn conv_forward(&self, i: usize, parameters: &[Line], chunk: &mut Chunk) {
        let (stage, wiring, widths) = (&self.stages[i], &self.wiring[i], self.stages[i].widths());
        let (Record { patches, buffers }, source) = self.with_source(i, &mut chunk.records, false);
        let source = source.as_ref().map(|[out, _]| out.view());
        let mut normal = Record::matrix(patches, &mut buffers.normal, widths.normal);
        let mut scale = Record::matrix(patches, &mut buffers.scale, widths.scale);
        let mut out = Record::matrix(patches, &mut buffers.out, widths.out);
        let mut block = MatrixMut::within(&mut chunk.buffers[0], BLOCK, stage.inputs + SPILL);
        for (j, part) in patches.blocks(&wiring.window).enumerate() {
            let origins = part.origins;
            wiring.gather(self.level, part, source, &mut block);
            let input =
                block.view().slice(0..origins.len()).columns(Span { line: 0, width: stage.inputs });
            // What no backward pass will read goes to the same rows each time, which stay cached.
            let first = if chunk.learned { j * BLOCK } else { 0 };
            let rows = first..first + origins.len();
            let own = [normal.slice(rows.clone()), scale.slice(rows), out.take(origins.len())];
            stage.forward(self.level, parameters, input, source.is_some(), own);
        }
    }

    fn flatten(&self, i: usize, record: &mut Record, dense: &mut MatrixMut) {
        let Some(first) = self.wiring[i].flattened else { return };
        let (patches, [results, _]) = record.outputs(&self.stages[i], false);
        for (row, image) in patches.images(&self.wiring[i].window).enumerate() {
            image.gather_rows(self.level, results.view(), first, &mut dense.slice(row..row + 1));
        }
    }

    /// Finds `chunk.gradient`, given its rows of the dense layers' tape after their backward pass.
    pub fn convolve_backward(&self, parameters: &[Line], dense: Matrix, chunk: &mut Chunk) {
        grown(&mut chunk.gradient, self.dense()[0].start);
        for (stage, record) in self.stages.iter().zip(&mut chunk.records[..self.convs]) {
            let len = record.outputs(stage, true).0.origins.len() * lines(stage.outputs);
            record.buffers.out_gradient[..len].fill(Line::ZERO);
        }
        for i in (0..self.convs).rev() {
            self.unflatten(i, dense, &mut chunk.records[i]);
            self.conv_backward(i, parameters, chunk);
        }
    }

    fn unflatten(&self, i: usize, dense: Matrix, record: &mut Record) {
        let (Some(first), stage) = (self.wiring[i].flattened, &self.stages[i]) else { return };
        let (patches, [_, mut out]) = record.outputs(stage, true);
        let rest =
            Span { line: self.input_gradient.line, width: self.input_gradient.width + SPILL };
        for (row, image) in patches.images(&self.wiring[i].window).enumerate() {
            image.scatter_rows(
                self.level,
                dense.slice(row..row + 1).columns(rest),
                first,
                &mut out,
            );
        }
    }

    /// The gradients of equal patches have been summed, which is exact as the rest is linear in them.
    fn conv_backward(&self, i: usize, parameters: &[Line], chunk: &mut Chunk) {
        let (level, stage, wiring, widths) =
            (self.level, &self.stages[i], &self.wiring[i], self.stages[i].widths());
        let (Record { patches, buffers }, source) = self.with_source(i, &mut chunk.records, true);
        let mut kept = [
            Record::matrix(patches, &mut buffers.normal, widths.normal),
            Record::matrix(patches, &mut buffers.scale, widths.scale),
            Record::matrix(patches, &mut buffers.out, widths.out),
            Record::matrix(patches, &mut buffers.out_gradient, widths.out_gradient),
        ];
        let mut sums = MatrixMut::packed(&mut buffers.sum_gradient, BLOCK, widths.sum_gradient);
        let [block, gradients, transposed] = &mut chunk.buffers;
        let [mut block, mut gradients] =
            [block, gradients].map(|buffer| MatrixMut::within(buffer, BLOCK, stage.inputs + SPILL));
        let mut source = source.map(|outputs| {
            (outputs, stage.reverse(level, parameters, [BLOCK, stage.inputs], transposed))
        });
        let (weights, biases) =
            chunk.gradient[stage.start..].split_at_mut(stage.inputs * stage.stride());
        biases[..stage.place(stage.inputs..stage.rows()).len()].fill(Line::ZERO);
        let (inputs, mut start) = (Span { line: 0, width: stage.inputs }, Start::Zero);
        for part in patches.blocks(&wiring.window) {
            let rows = part.origins.len();
            let [normal, scale, out, out_gradient] =
                kept.each_mut().map(|matrix| matrix.take(rows));
            let mut own =
                Activations { normal, scale, out, out_gradient, sum_gradient: sums.slice(0..rows) };
            stage.activation_backward(level, parameters, &mut own);
            stage.bias_gradient(level, own.view(), biases);
            let outputs = source.as_ref().map(|([out, _], _)| out.view());
            wiring.gather(level, part, outputs, &mut block);
            let (input, sums) = (block.view().slice(0..rows).columns(inputs), own.view().sums());
            stage.weight_gradient(level, [input, sums], source.is_some(), start, weights);
            start = Start::Keep;
            if let Some(([_, out], reverse)) = &mut source {
                reverse.apply(
                    level,
                    sums,
                    input,
                    &mut gradients.slice(0..rows).columns([inputs])[0],
                );
                part.scatter_rows(level, gradients.view(), 0, out);
            }
        }
    }
}
