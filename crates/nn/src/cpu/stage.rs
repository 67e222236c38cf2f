//! One layer as the engine runs it. A convolution is the same thing with a row per patch.

use std::ops::Range;

use fearless_simd::Level;

use crate::Activation;
use crate::cpu::kernels::activation::{add_rows, normalise, normalise_backward, relu_backward};
use crate::cpu::kernels::bf16::Bf16;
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
    /// Whether it multiplies in bfloat16, and its first line among the weights in that form.
    pub bf16: Option<Bf16>,
    pub paired_start: usize,
}

/// What one pass multiplies by.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    /// Every stage's matrix.
    pub exact: &'a [Line],
    /// The weights of some stages in bfloat16. If it is empty, they go forwards in `f32`.
    pub paired: &'a [Line],
    pub table: &'a [Line],
}

/// Room for the two sides of a product in bfloat16.
pub type Pairs = [Vec<Line>; 2];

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
    pub fn matrix<'a>(&self, parameters: &'a [Line]) -> Matrix<'a> {
        Matrix::new(&parameters[self.start..], self.rows(), self.outputs, self.stride())
    }

    /// Which of `[normal, scale, out]` takes the weighted sums.
    pub fn sums_place(&self) -> usize {
        if self.is_normed() { 0 } else { 2 }
    }

    /// Its biases, as a start for its sums.
    #[inline]
    pub fn biases<'a>(&self, weights: Weights<'a>) -> &'a [Line] {
        self.matrix(weights.exact).row(self.inputs)
    }

    /// Writes `[normal, scale, out]`, with sums that go on from `start`.
    #[inline]
    pub fn forward(
        &self,
        level: Level,
        weights: Weights,
        input: Matrix,
        start: Start,
        mut columns: [MatrixMut; 3],
        pairs: &mut Pairs,
    ) {
        let (matrix, bf16) =
            (self.matrix(weights.exact), self.bf16.filter(|_| !weights.paired.is_empty()));
        let paired = bf16.map(|bf16| bf16.pair_columns(input, &mut pairs[0]));
        let (left, right) = match &paired {
            Some(left) => {
                let right = &weights.paired[self.paired_start..];
                (
                    left.view(),
                    Matrix::new(right, self.inputs.div_ceil(2), self.outputs, self.stride()),
                )
            }
            None => (input, matrix.slice(0..self.inputs)),
        };
        let relu = self.activation == Activation::Relu;
        Product { left, transposed: false, sparse: self.sparse, right, start, relu }.write(
            level,
            bf16,
            &mut columns[self.sums_place()],
        );
        if self.is_normed() {
            normalise(level, [matrix.row(self.inputs + 1), matrix.row(self.inputs + 2)], columns);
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
        pairs: &mut Pairs,
    ) -> Reverse<'a> {
        let weights = self.matrix(parameters).slice(0..inputs);
        // Transposing must pay for itself, which takes more rows where the arithmetic is cheap.
        let is_long = self.outputs >= 128 && (self.bf16.is_none() || rows < 64);
        if self.gated && (is_long || rows < 4) {
            return Reverse::Dots(weights);
        }
        let paired = self.bf16.map(|bf16| bf16.pair_columns(weights, &mut pairs[0]));
        let weights = paired.as_ref().map_or(weights, MatrixMut::view);
        let mut transposed = MatrixMut::within(buffer, weights.width(), inputs);
        transpose(level, weights, &mut transposed);
        Reverse::Transposed { weights: transposed, sparse: !self.is_normed(), bf16: self.bf16 }
    }

    /// Adds the gradient of the weights that read `input` to `start`, into their rows `out`.
    pub fn weight_gradient(
        &self,
        level: Level,
        [input, sums]: [Matrix; 2],
        start: Start,
        out: &mut [Line],
        pairs: &mut Pairs,
    ) {
        let mut out = MatrixMut::new(out, input.width(), self.outputs, self.stride());
        let paired = self.bf16.map(|bf16| {
            let [left, right] = pairs;
            [(input, left), (sums, right)].map(|(matrix, buffer)| {
                let mut paired =
                    MatrixMut::within(buffer, matrix.rows().div_ceil(2), matrix.width());
                bf16.pair_rows(matrix, &mut paired);
                paired
            })
        });
        let [left, right] =
            paired.as_ref().map_or([input, sums], |both| both.each_ref().map(MatrixMut::view));
        Product { left, transposed: true, sparse: self.sparse, right, start, relu: false }
            .write(level, self.bf16, &mut out);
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
    Transposed { weights: MatrixMut<'a>, sparse: bool, bf16: Option<Bf16> },
}

impl Reverse<'_> {
    /// Writes the gradient of `input`. Where the stage is gated, that of a zero may be left as zero.
    pub fn apply(
        &self,
        level: Level,
        sum_gradient: Matrix,
        input: Matrix,
        out: &mut MatrixMut,
        pairs: &mut Pairs,
    ) {
        match *self {
            Self::Dots(weights) => wanted_dots(level, sum_gradient, weights, input, out),
            Self::Transposed { ref weights, sparse, bf16 } => {
                let paired = bf16.map(|bf16| bf16.pair_columns(sum_gradient, &mut pairs[0]));
                let left = paired.as_ref().map_or(sum_gradient, MatrixMut::view);
                let (right, start) = (weights.view(), Start::Zero);
                Product { left, transposed: false, sparse, right, start, relu: false }
                    .write(level, bf16, out);
            }
        }
    }
}
