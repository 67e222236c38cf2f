//! One layer as the engine runs it. A convolution is the same thing with a row per patch.

use std::ops::Range;

use fearless_simd::Level;

use crate::Activation;
use crate::cpu::kernels::activation::{add_rows, normalise, normalise_backward, relu_backward};
use crate::cpu::kernels::bf16::Bf16;
use crate::cpu::kernels::dots::transposed;
use crate::cpu::kernels::matrix::{Line, Matrix, MatrixMut, Pairs, stride};
use crate::cpu::kernels::product::{BLOCK, Product, Start};
use crate::cpu::reverse::Reverse;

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

/// Some rows of a layer's input.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Exact(Matrix<'a>),
    /// Already in bfloat16, with its columns paired and zeros for padding.
    Paired(Matrix<'a>),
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

    /// Lines per row.
    #[inline]
    pub fn stride(&self) -> usize {
        stride(self.outputs)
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

    /// Whether it goes forwards by these `weights` in bfloat16.
    #[inline]
    pub fn rounding(&self, weights: Weights) -> Option<Bf16> {
        self.bf16.filter(|_| !weights.paired.is_empty())
    }

    #[inline]
    fn paired<'a>(&self, weights: Weights<'a>) -> Matrix<'a> {
        let lines = &weights.paired[self.paired_start..];
        Matrix::new(lines, self.inputs.div_ceil(2), self.outputs, self.stride())
    }

    /// Writes `[normal, scale, out]`, with sums that go on from `start`.
    #[inline]
    pub fn forward(
        &self,
        level: Level,
        weights: Weights,
        input: Operand,
        start: Start,
        mut columns: [MatrixMut; 3],
        pairs: &mut Pairs,
    ) {
        let (matrix, bf16, paired) =
            (self.matrix(weights.exact), self.rounding(weights), &mut pairs[0]);
        let (left, right) = match (input, bf16) {
            (Operand::Exact(input), None) => (input, matrix.slice(0..self.inputs)),
            (Operand::Exact(input), Some(bf16)) => {
                (bf16.pair_columns(input, paired).into_view(), self.paired(weights))
            }
            (Operand::Paired(input), _) => (input, self.paired(weights)),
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

    /// Prepares to find the gradient of these `inputs`, for a batch of `rows` rows.
    pub fn reverse<'a>(
        &self,
        level: Level,
        weights: Weights<'a>,
        rows: usize,
        inputs: Range<usize>,
        buffer: &'a mut Vec<Line>,
        pairs: &mut Pairs,
    ) -> Reverse<'a> {
        // Transposing must pay for itself, which takes more rows where the arithmetic is dear.
        let few = if self.bf16.is_some() { BLOCK } else { 4 * BLOCK };
        let is_long = self.outputs >= 128 && rows < few;
        if let Some(bf16) = self.bf16.filter(|bf16| is_long && bf16.has_amx()) {
            let paired = self.paired(weights).slice(inputs.start / 2..inputs.end.div_ceil(2));
            return Reverse::Flipped(paired, bf16);
        }
        let weights = self.matrix(weights.exact).slice(inputs);
        if self.gated && (is_long || rows < 4) {
            return Reverse::Dots(weights);
        }
        let weights = match self.bf16 {
            Some(bf16) => bf16.pair_columns(weights, &mut pairs[0]).into_view(),
            None => weights,
        };
        let weights = transposed(level, weights, buffer);
        Reverse::Transposed { weights, sparse: !self.is_normed(), bf16: self.bf16 }
    }

    /// Adds the gradient of the weights that read `input` to `start`, into their rows `out`.
    pub fn weight_gradient(
        &self,
        level: Level,
        (input, sums): (Operand, Matrix),
        start: Start,
        out: &mut [Line],
        pairs: &mut Pairs,
    ) {
        let mut out = MatrixMut::new(out, out.len() / self.stride(), self.outputs, self.stride());
        let (Operand::Exact(left) | Operand::Paired(left), sparse) = (input, self.sparse);
        let mut product =
            Product { left, transposed: true, sparse, right: sums, start, relu: false };
        if let Some(bf16) = self.bf16 {
            let ([left, right, turned], rows) = (pairs, sums.rows().div_ceil(2));
            let mut left = MatrixMut::within(left, rows, out.rows());
            match input {
                Operand::Exact(input) => bf16.pair_rows(input, &mut left),
                Operand::Paired(input) => bf16.regroup(input, &mut left),
            }
            let mut right = MatrixMut::within(right, rows, self.outputs);
            bf16.pair_rows(sums, &mut right);
            (product.left, product.right) = (left.into_view(), right.into_view());
            if bf16.has_amx() {
                (product.left, product.transposed) =
                    (transposed(level, product.left, turned), false);
            }
        }
        product.write(level, self.bf16, &mut out);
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
