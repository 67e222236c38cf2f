//! One layer as the engine runs it. A convolution is the same thing with a row per patch.

use std::ops::Range;

use fearless_simd::Level;

use crate::Activation;
use crate::cpu::kernels::activation::{add_rows, normalise, normalise_backward, relu_backward};
use crate::cpu::kernels::dots::{transpose, wanted_dots};
use crate::cpu::kernels::matrix::{Line, Matrix, MatrixMut, lines};
use crate::cpu::kernels::product::{Product, Start};

/// A layer's parameters are one matrix with a column per output: a row of weights per input, then
/// the biases, then LayerNorm's gains and shifts. Padding is zero, and so is its gradient.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    pub inputs: usize,
    pub outputs: usize,
    /// Its first line in a parameter buffer.
    pub start: usize,
    pub activation: Activation,
    /// Whether its input is likely to hold many zeros.
    pub sparse: bool,
    /// Whether the zeros of its input need no gradient.
    pub gated: bool,
}

/// A layer's work on some rows. Only `out` and `out_gradient` have any width without LayerNorm.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activations<T> {
    /// The weighted sums, normalised.
    pub normal: T,
    /// One over their standard deviation.
    pub scale: T,
    pub out: T,
    pub out_gradient: T,
    pub sum_gradient: T,
}

impl<T> Activations<T> {
    #[inline(always)]
    pub fn from_array([normal, scale, out, out_gradient, sum_gradient]: [T; 5]) -> Self {
        Self { normal, scale, out, out_gradient, sum_gradient }
    }

    #[inline(always)]
    pub fn into_array(self) -> [T; 5] {
        [self.normal, self.scale, self.out, self.out_gradient, self.sum_gradient]
    }
}

impl Activations<MatrixMut<'_>> {
    #[inline(always)]
    pub fn view(&self) -> Activations<Matrix<'_>> {
        let Self { normal, scale, out, out_gradient, sum_gradient } = self;
        Activations::from_array(
            [normal, scale, out, out_gradient, sum_gradient].map(MatrixMut::view),
        )
    }
}

impl<'a> Activations<Matrix<'a>> {
    /// The gradient of the weighted sums, wherever [`Stage::activation_backward`] left it.
    #[inline(always)]
    pub fn sums(&self) -> Matrix<'a> {
        if self.sum_gradient.width() == 0 { self.out_gradient } else { self.sum_gradient }
    }
}

impl Stage {
    #[inline]
    fn is_normed(&self) -> bool {
        self.activation == Activation::NormRelu
    }

    /// Lines per row. A wide matrix gets an odd count, so that a panel of it can fill the cache.
    #[inline]
    pub fn stride(&self) -> usize {
        let lines = lines(self.outputs);
        if lines > 8 { lines | 1 } else { lines }
    }

    /// The width of each of its activations.
    pub fn widths(&self) -> Activations<usize> {
        let (out, norm) = (self.outputs, usize::from(self.is_normed()));
        Activations::from_array([norm * out, norm, out, out, norm * out])
    }

    pub fn rows(&self) -> usize {
        self.inputs + if self.is_normed() { 3 } else { 1 }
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

    /// Writes `[normal, scale, out]`.
    #[inline]
    pub fn forward(
        &self,
        level: Level,
        parameters: &[Line],
        input: Matrix,
        mut columns: [MatrixMut; 3],
    ) {
        let matrix = self.matrix(parameters);
        let product = Product {
            left: input,
            transposed: false,
            sparse: self.sparse,
            right: matrix.slice(0..self.inputs),
            start: Start::Bias(matrix.row(self.inputs)),
            relu: self.activation == Activation::Relu,
        };
        if self.is_normed() {
            product.write(level, &mut columns[0]);
            normalise(level, [matrix.row(self.inputs + 1), matrix.row(self.inputs + 2)], columns);
        } else {
            product.write(level, &mut columns[2]);
        }
    }

    /// Carries the gradient of the output back through ReLU and LayerNorm.
    pub fn activation_backward(
        &self,
        level: Level,
        parameters: &[Line],
        own: &mut Activations<MatrixMut>,
    ) {
        if self.activation != Activation::None {
            relu_backward(level, own.out.view(), &mut own.out_gradient);
        }
        if self.is_normed() {
            let gain = self.matrix(parameters).row(self.inputs + 1);
            let read = [own.normal.view(), own.scale.view(), own.out_gradient.view()];
            normalise_backward(level, gain, read, &mut own.sum_gradient);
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
        if self.gated && (self.outputs >= 128 || rows < 4) {
            return Reverse::Dots(weights);
        }
        let mut transposed = MatrixMut::within(buffer, self.outputs, inputs);
        transpose(level, weights, &mut transposed);
        Reverse::Transposed { weights: transposed, sparse: !self.is_normed() }
    }

    /// Adds the gradient of the weights that read `input` to `start`, into their rows `out`.
    pub fn weight_gradient(
        &self,
        level: Level,
        [input, sums]: [Matrix; 2],
        start: Start,
        out: &mut [Line],
    ) {
        Product {
            left: input,
            transposed: true,
            sparse: self.sparse,
            right: sums,
            start,
            relu: false,
        }
        .write(level, &mut MatrixMut::new(out, input.width(), self.outputs, self.stride()));
    }

    /// Adds to `out` the gradient of the rows that follow the weights.
    pub fn bias_gradient(&self, level: Level, own: Activations<Matrix>, out: &mut [Line]) {
        add_rows(level, own.sums(), None, out);
        if self.is_normed() {
            add_rows(level, own.out_gradient, Some(own.normal), &mut out[self.stride()..]);
            add_rows(level, own.out_gradient, None, &mut out[2 * self.stride()..]);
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
    /// Writes the gradient of `input`. Where the stage is gated, that of a zero may be left as zero.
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
