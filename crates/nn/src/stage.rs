//! One layer as the engine runs it. A convolution is the same thing with a row per patch.

use std::ops::Range;

use fearless_simd::Level;

use crate::kernels::activation::{normalise, normalise_backward, relu_backward, sum_rows};
use crate::kernels::dots::{transpose, wanted_dots};
use crate::kernels::matrix::{LANES, Line, Matrix, MatrixMut, Span, lines};
use crate::kernels::product::{Product, Start};

/// A layer's parameters are one matrix with a column per output: a row of weights per input, then
/// the biases, then LayerNorm's gains and shifts. Padding is zero, and so is its gradient.
#[derive(Clone, Debug)]
pub struct Stage {
    pub inputs: usize,
    pub outputs: usize,
    /// Its first line in a parameter buffer.
    pub start: usize,
    pub relu: bool,
    pub norm: bool,
    /// Where it keeps its work in a row of the tape.
    pub columns: Columns,
}

/// A layer's columns of a tape, in order. Without LayerNorm the first two are empty and the last
/// two are the same.
#[derive(Clone, Copy, Debug)]
pub struct Columns {
    /// The line of the tape that the spans count from.
    first_line: usize,
    normal: Span,
    scale: Span,
    pub out: Span,
    pub out_gradient: Span,
    pub sum_gradient: Span,
}

impl Columns {
    pub fn new(first_line: usize, width: usize, norm: bool) -> Self {
        let after = |span: Span, width| Span { line: span.end(), width };
        let normal = Span { line: 0, width: if norm { width } else { 0 } };
        let scale = after(normal, usize::from(norm));
        let out = after(scale, width);
        let out_gradient = after(out, width);
        let sum_gradient = if norm { after(out_gradient, width) } else { out_gradient };
        Self { first_line, normal, scale, out, out_gradient, sum_gradient }
    }

    /// All of them: the part of a tape that a [`Stage`]'s methods take.
    #[inline]
    pub fn all(&self) -> Span {
        Span { line: self.first_line, width: self.sum_gradient.end() * LANES }
    }

    #[inline]
    pub fn on_tape(&self, span: Span) -> Span {
        Span { line: self.first_line + span.line, ..span }
    }

    #[inline]
    pub fn out_on_tape(&self) -> Span {
        self.on_tape(self.out)
    }
}

impl Stage {
    /// Lines per row. A wide matrix gets an odd count, so that a panel of it can fill the cache.
    #[inline]
    pub fn stride(&self) -> usize {
        let lines = lines(self.outputs);
        if lines > 8 { lines | 1 } else { lines }
    }

    pub fn rows(&self) -> usize {
        self.inputs + if self.norm { 3 } else { 1 }
    }

    /// Where some of its rows are in a parameter buffer.
    #[inline]
    pub fn place(&self, rows: Range<usize>) -> Range<usize> {
        self.start + rows.start * self.stride()..self.start + rows.end * self.stride()
    }

    #[inline]
    fn matrix<'a>(&self, parameters: &'a [Line]) -> Matrix<'a> {
        Matrix::new(&parameters[self.start..], self.rows(), self.outputs, self.stride())
    }

    /// Fills this layer's output columns. `sparse` says that `input` came out of a ReLU.
    #[inline]
    pub fn forward(
        &self,
        level: Level,
        parameters: &[Line],
        input: Matrix,
        sparse: bool,
        tape: &mut MatrixMut,
    ) {
        let (matrix, Columns { normal, scale, out, .. }) = (self.matrix(parameters), self.columns);
        let product = Product {
            left: input,
            transposed: false,
            sparse,
            right: matrix.slice(0..self.inputs),
            start: Start::Bias(matrix.row(self.inputs)),
            relu: self.relu && !self.norm,
        };
        if self.norm {
            let mut columns = tape.columns([normal, scale, out]);
            product.write(level, &mut columns[0]);
            normalise(level, [matrix.row(self.inputs + 1), matrix.row(self.inputs + 2)], columns);
        } else {
            product.write(level, &mut tape.columns([out])[0]);
        }
    }

    /// Carries the gradient of the output back through ReLU and LayerNorm.
    pub fn activation_backward(&self, level: Level, parameters: &[Line], tape: &mut MatrixMut) {
        let Columns { normal, scale, out, out_gradient, sum_gradient, .. } = self.columns;
        if self.relu {
            let [out, mut gradient] = tape.columns([out, out_gradient]);
            relu_backward(level, out.view(), &mut gradient);
        }
        if self.norm {
            let gain = self.matrix(parameters).row(self.inputs + 1);
            let [normal, scale, gradient, mut sums] =
                tape.columns([normal, scale, out_gradient, sum_gradient]);
            normalise_backward(
                level,
                gain,
                [normal.view(), scale.view(), gradient.view()],
                &mut sums,
            );
        }
    }

    /// Prepares to find the gradient of the first `inputs` inputs, for a batch of `rows` rows.
    pub fn reverse<'a>(
        &self,
        level: Level,
        parameters: &'a [Line],
        [rows, inputs]: [usize; 2],
        buffer: &'a mut Vec<Line>,
    ) -> Reverse<'a> {
        let weights = self.matrix(parameters).slice(0..inputs);
        if self.outputs >= 128 || rows < 4 {
            return Reverse::Dots(weights);
        }
        let mut transposed = MatrixMut::within(buffer, self.outputs, inputs);
        transpose(level, weights, &mut transposed);
        Reverse::Transposed { weights: transposed, sparse: !self.norm }
    }

    /// Adds the gradient of the weights that read `input` to `start`, into their rows `out`.
    pub fn weight_gradient(
        &self,
        level: Level,
        [input, tape]: [Matrix; 2],
        sparse: bool,
        start: Start,
        out: &mut [Line],
    ) {
        let right = tape.columns(self.columns.sum_gradient);
        Product { left: input, transposed: true, sparse, right, start, relu: false }
            .write(level, &mut MatrixMut::new(out, input.width(), self.outputs, self.stride()));
    }

    /// Writes the gradient of the rows that follow the weights.
    pub fn bias_gradient(&self, level: Level, tape: Matrix, out: &mut [Line]) {
        sum_rows(level, tape.columns(self.columns.sum_gradient), None, out);
        if self.norm {
            let [gradient, normal] =
                [self.columns.out_gradient, self.columns.normal].map(|span| tape.columns(span));
            sum_rows(level, gradient, Some(normal), &mut out[self.stride()..]);
            sum_rows(level, gradient, None, &mut out[2 * self.stride()..]);
        }
    }
}

/// A layer's weights, ready to carry gradients back to its input.
pub enum Reverse<'a> {
    /// Long rows, or few of them: a dot product for each input that ReLU let through.
    Dots(Matrix<'a>),
    /// Short rows: an ordinary product, which skips the gradients that ReLU stopped.
    Transposed { weights: MatrixMut<'a>, sparse: bool },
}

impl Reverse<'_> {
    /// Writes the gradient of `input`, at least where `input` is not zero.
    pub fn apply(&self, level: Level, sum_gradient: Matrix, input: Matrix, out: &mut MatrixMut) {
        match *self {
            Self::Dots(weights) => wanted_dots(level, sum_gradient, weights, input, out),
            Self::Transposed { ref weights, sparse } => {
                let (left, right, start) = (sum_gradient, weights.view(), Start::Zero);
                Product { left, transposed: false, sparse, right, start, relu: false }
                    .write(level, out);
            }
        }
    }
}
