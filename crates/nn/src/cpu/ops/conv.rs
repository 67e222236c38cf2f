//! A convolution, which is a [`Stage`] with a row for each distinct patch.

use std::ops::Range;

use fearless_simd::Level;

use super::patches::{Patches, Window};
use super::{Columns, Room};
use crate::cpu::kernels::bf16::Bf16;
use crate::cpu::kernels::gather::{SPILL, Taps};
use crate::cpu::kernels::matrix::{LANES, Line, Matrix, MatrixMut, Span};
use crate::cpu::kernels::product::{BLOCK, Start};
use crate::cpu::stage::{Activations, Operand, Stage, Weights};
use crate::{Inputs, Pixels};

/// What a convolution reads.
#[derive(Clone, Debug)]
pub enum Source {
    /// An image, at this place in a row of input.
    Image(Pixels, Range<usize>),
    /// The earlier convolution or max pool with this index.
    Conv(usize),
}

#[derive(Clone, Debug)]
pub struct Convolution {
    pub stage: Stage,
    pub window: Window,
    pub source: Source,
}

/// What a convolution or a max pool keeps of a forward pass over a few rows of the batch.
#[derive(Default)]
pub struct Trace {
    pub(super) patches: Patches,
    buffers: Activations<Vec<Line>>,
    /// All that it reads, if it multiplies in bfloat16. Patches overlap, so this saves rounding each.
    rounded: Vec<Line>,
    /// The channels of its output.
    pub(super) width: usize,
}

/// One of a stage's activations, with a row for each distinct patch.
fn matrix<'a>(patches: &Patches, buffer: &'a mut Vec<Line>, width: usize) -> MatrixMut<'a> {
    // Room for the worst case, so that a busier picture allocates nothing.
    MatrixMut::packed(buffer, patches.numbers.len(), width).take(patches.origins.len())
}

impl Trace {
    /// Its output, and the gradient of that if it is being `learned`.
    pub(super) fn outputs(&mut self, learned: bool) -> (&Patches, [MatrixMut<'_>; 2]) {
        let Self { patches, buffers: Activations { out, out_gradient, .. }, width, .. } = self;
        let widths = [(out, *width), (out_gradient, usize::from(learned) * *width)];
        (patches, widths.map(|(buffer, width)| matrix(patches, buffer, width)))
    }

    /// Prepares for its readers to add to its output's gradient.
    pub fn clear_gradient(&mut self) {
        let (_, [_, mut gradient]) = self.outputs(true);
        (0..gradient.rows()).for_each(|row| gradient.row(row).fill(Line::ZERO));
    }
}

impl Convolution {
    /// Splits off its own trace, which is the last, and that of the convolution that it reads.
    fn with_source<'a>(&self, traces: &'a mut [Trace]) -> (&'a mut Trace, Option<&'a mut Trace>) {
        let (own, earlier) = traces.split_last_mut().expect("it has a trace");
        (own, if let Source::Conv(index) = self.source { Some(&mut earlier[index]) } else { None })
    }

    fn find_patches(&self, level: Level, inputs: Inputs, traces: &mut [Trace]) {
        let (own, source) = self.with_source(traces);
        own.width = self.stage.outputs;
        let (bytes, place) = match (&self.source, source) {
            (Source::Image(Pixels::Floats, place), _) => {
                (bytemuck::cast_slice(inputs.floats), 4 * place.start..4 * place.end)
            }
            (Source::Image(_, place), _) => (inputs.bytes, place.clone()),
            (_, source) => {
                let images = source.expect("it reads a trace").patches.as_images(inputs.rows);
                return own.patches.find(level, &self.window, images);
            }
        };
        let images = bytes.chunks_exact(bytes.len() / inputs.rows).map(|row| &row[place.clone()]);
        own.patches.find(level, &self.window, images);
    }

    /// Puts all that it reads into `rounded`, in bfloat16.
    fn round(&self, bf16: Bf16, grid: &[u8], before: Option<Matrix>, rounded: &mut Vec<Line>) {
        match (before, &self.source) {
            (Some(rows), _) => drop(bf16.pair_columns(rows, rounded)),
            (_, &Source::Image(Pixels::Bytes(scale), _)) => bf16.round_bytes(grid, scale, rounded),
            _ => unreachable!("floats from the input are never rounded"),
        }
    }

    /// Gives a row of `out` for each patch, from the image or from the stage `before`, or from the
    /// `rounded` copy of either.
    fn gather<'a>(
        &self,
        level: Level,
        patches: Taps,
        before: Option<Matrix>,
        rounded: Option<&[Line]>,
        out: &'a mut MatrixMut,
    ) -> Operand<'a> {
        match (before, rounded, &self.source) {
            (Some(rows), None, _) => patches.gather_rows(level, rows, 0, out),
            (Some(rows), Some(rounded), _) => {
                let rows = Matrix::within(rounded, rows.rows(), rows.width() / 2);
                patches.gather_rows(level, rows, 0, out);
            }
            (None, Some(grid), _) => patches.gather_rounded(grid, out),
            (_, _, &Source::Image(Pixels::Bytes(scale), _)) => {
                patches.gather_bytes(level, scale, out)
            }
            _ => patches.gather_floats(out),
        }
        let (count, inputs) = (patches.origins.len(), self.stage.inputs);
        if rounded.is_none() {
            return Operand::Exact(
                out.view().slice(0..count).columns(Span { line: 0, width: inputs }),
            );
        }
        let padding = inputs..inputs.next_multiple_of(2 * LANES);
        for row in (0..count).take_while(|_| !padding.is_empty()) {
            bytemuck::cast_slice_mut::<_, u16>(out.row(row))[padding.clone()].fill(0);
        }
        Operand::Paired(
            out.view().slice(0..count).columns(Span { line: 0, width: inputs.div_ceil(2) }),
        )
    }

    /// Fills its own trace, which is the last of `traces`. A backward pass can follow if `learned`.
    pub fn forward(
        &self,
        level: Level,
        weights: Weights,
        inputs: Inputs,
        learned: bool,
        traces: &mut [Trace],
        room: &mut Room,
    ) {
        self.find_patches(level, inputs, traces);
        let (stage, widths) = (&self.stage, self.stage.widths());
        let (Trace { patches, buffers, rounded, .. }, source) = self.with_source(traces);
        if let Some(source) = source.as_ref().filter(|_| stage.bf16.is_some()) {
            // Room for the worst case, as in `matrix`.
            MatrixMut::within(rounded, source.patches.numbers.len(), source.width / 2);
        }
        let source = source.map(|source| source.outputs(false).1);
        let source = source.as_ref().map(|[out, _]| out.view());
        let rounded = stage.rounding(weights).map(|bf16| {
            self.round(bf16, &patches.grid, source, rounded);
            &rounded[..]
        });
        let mut normal = matrix(patches, &mut buffers.normal, widths.normal);
        let mut scale = matrix(patches, &mut buffers.scale, widths.scale);
        let mut out = matrix(patches, &mut buffers.out, widths.out);
        let mut block = MatrixMut::within(&mut room.buffers[0], BLOCK, stage.inputs + SPILL);
        let start = Start::Bias(stage.biases(weights));
        for (j, part) in patches.blocks(&self.window).enumerate() {
            let count = part.origins.len();
            let input = self.gather(level, part, source, rounded, &mut block);
            // What no backward pass will read goes to the same rows each time, which stay cached.
            let first = if learned { j * BLOCK } else { 0 };
            let rows = first..first + count;
            let own = [normal.slice(rows.clone()), scale.slice(rows), out.take(count)];
            stage.forward(level, weights, input, start, own, &mut room.pairs);
        }
    }

    /// Writes its part of `gradient`, and adds to the gradient of the convolution that it reads.
    /// The gradients of equal patches have been summed, which is exact as the rest is linear in them.
    pub fn backward(
        &self,
        level: Level,
        weights: Weights,
        traces: &mut [Trace],
        room: &mut Room,
        gradient: &mut [Line],
    ) {
        let (stage, widths) = (&self.stage, self.stage.widths());
        let (Trace { patches, buffers, rounded, .. }, source) = self.with_source(traces);
        let mut kept = [
            matrix(patches, &mut buffers.normal, widths.normal),
            matrix(patches, &mut buffers.scale, widths.scale),
            matrix(patches, &mut buffers.out, widths.out),
            matrix(patches, &mut buffers.out_gradient, widths.out_gradient),
        ];
        let mut sums = MatrixMut::packed(&mut buffers.sum_gradient, BLOCK, widths.sum_gradient);
        let Room { buffers: [block, gradients, transposed], pairs, .. } = room;
        // Room for a whole block either way round, so that a busier picture allocates nothing.
        let widest = stage.inputs.max(stage.outputs);
        for buffer in pairs.iter_mut().filter(|_| stage.bf16.is_some()) {
            MatrixMut::within(buffer, BLOCK / 2, widest);
            MatrixMut::within(buffer, widest, BLOCK / 2);
        }
        let [mut block, mut gradients] =
            [block, gradients].map(|buffer| MatrixMut::within(buffer, BLOCK, stage.inputs + SPILL));
        let mut source = source.map(|source| {
            (
                source.outputs(true).1,
                stage.reverse(level, weights, BLOCK, 0..stage.inputs, transposed, pairs),
            )
        });
        let (slopes, biases) =
            gradient[stage.place(0..stage.rows())].split_at_mut(stage.inputs * stage.stride());
        biases.fill(Line::ZERO);
        let rounded = stage.bf16.map(|_| &rounded[..]);
        let (inputs, mut start) = (Span { line: 0, width: stage.inputs }, Start::Zero);
        for part in patches.blocks(&self.window) {
            let rows = part.origins.len();
            let [normal, scale, out, out_gradient] =
                kept.each_mut().map(|matrix| matrix.take(rows));
            let mut own =
                Activations { normal, scale, out, out_gradient, sum_gradient: sums.slice(0..rows) };
            stage.activation_backward(level, weights.exact, &mut own);
            stage.bias_gradient(level, own.view(), biases);
            let outputs = source.as_ref().map(|([out, _], _)| out.view());
            let input = self.gather(level, part, outputs, rounded, &mut block);
            let sums = own.view().sums();
            stage.weight_gradient(level, (input, sums), start, slopes, pairs);
            start = Start::Keep;
            if let Some(([_, out], reverse)) = &mut source {
                let (Operand::Exact(input) | Operand::Paired(input)) = input;
                reverse.apply(
                    level,
                    sums,
                    input,
                    &mut gradients.slice(0..rows).columns([inputs])[0],
                    pairs,
                );
                part.scatter_rows(level, gradients.view(), 0, out);
            }
        }
    }
}

/// A convolution's output, on its way into a concatenation on the tape.
#[derive(Clone, Debug)]
pub struct Flatten {
    /// The index of the convolution.
    pub conv: usize,
    pub to: Columns,
    /// Its first column within `to`.
    pub offset: usize,
}

impl Flatten {
    pub fn forward(&self, level: Level, traces: &mut [Trace], tape: &mut MatrixMut) {
        let (patches, [results, _]) = traces[self.conv].outputs(false);
        let first = self.to.value.line * LANES + self.offset;
        for (row, image) in patches.images(tape.rows()).enumerate() {
            image.gather_rows(level, results.view(), first, &mut tape.slice(row..row + 1));
        }
    }

    pub fn backward(&self, level: Level, traces: &mut [Trace], tape: Matrix) {
        let (patches, [_, mut out]) = traces[self.conv].outputs(true);
        let first = self.to.gradient.line * LANES + self.offset;
        for (row, image) in patches.images(tape.rows()).enumerate() {
            image.scatter_rows(level, tape.slice(row..row + 1), first, &mut out);
        }
    }
}
