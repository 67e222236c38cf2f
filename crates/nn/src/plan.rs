//! An architecture laid out for the kernels, and the way to and from its canonical buffer.

use std::ops::Range;

use fearless_simd::Level;

use crate::conv::Wiring;
use crate::kernels::matrix::{LANES, Line, Span, floats, floats_mut};
use crate::patches::Window;
use crate::piece::Piece;
use crate::stage::{Activations, Stage};
use crate::{Architecture, Image, Layer, Pixels, Tensor};

/// The multiply-adds that make it worth looking for a patch among those already seen.
const WORK_PER_SEARCH: usize = 2048;

/// The part of a stage's matrix that one of the architecture's layers fills. The output groups
/// are blocks of a single stage, with zeros between them; every other stage is one block.
#[derive(Clone, Debug)]
pub struct Block {
    pub layer: Layer,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// For each of its rows, the canonical index of the input: the engine puts channels last.
    pub order: Vec<u32>,
    /// Where its factors start in the noise.
    pub noise: usize,
}

impl Block {
    /// The engine repeats a shared bias in every column.
    pub fn shares_bias(&self) -> bool {
        self.layer.bias.range.len() < self.columns.len()
    }
}

/// Where everything is, in a parameter buffer and in a row of the dense layers' tape.
#[derive(Clone, Debug)]
pub struct Plan {
    pub architecture: Architecture,
    pub level: Level,
    /// Every convolution, then the dense layers, then the output.
    pub stages: Vec<Stage>,
    /// The blocks of each stage.
    pub blocks: Vec<Vec<Block>>,
    /// The means in a parameter buffer, cut up in order.
    pub pieces: Vec<Piece>,
    /// How many of the stages are convolutions.
    pub convs: usize,
    /// How each of those is connected.
    pub wiring: Vec<Wiring>,
    /// The flattened convolutions, then the features.
    pub input: Span,
    /// The gradient of the flattened convolutions.
    pub input_gradient: Span,
    /// The columns of each dense stage.
    pub columns: Vec<Activations<Span>>,
    /// Floats and bytes in a row of input.
    pub input_sizes: [usize; 2],
    /// Lines of parameters, not counting noise scales, which follow in the dense stages' layout.
    pub means: usize,
    /// Multiply-adds in one row's forward pass.
    pub work: usize,
}

/// The canonical index of each element of an image that is stored with its channels last.
fn channels_last([channels, height, width]: [usize; 3]) -> impl Iterator<Item = usize> {
    (0..height * width).flat_map(move |at| (0..channels).map(move |c| c * height * width + at))
}

impl Plan {
    pub fn new(architecture: &Architecture, level: Level) -> Self {
        let input = Span { line: 0, width: architecture.dense_inputs() };
        let mut plan = Self {
            architecture: architecture.clone(),
            level,
            stages: Vec::new(),
            blocks: Vec::new(),
            wiring: Vec::new(),
            pieces: Vec::new(),
            columns: Vec::new(),
            convs: architecture.images.iter().map(|image| image.convs.len()).sum(),
            input,
            input_gradient: input.then(input.width - architecture.features),
            input_sizes: [architecture.input_floats(), architecture.input_bytes()],
            means: 0,
            work: 0,
        };
        let mut layers = architecture.layers().into_iter();
        let (mut order, mut used) = (Vec::new(), [0; 2]);
        for image in &architecture.images {
            let (first, used) =
                (order.len(), &mut used[usize::from(image.pixels == Pixels::Floats)]);
            let place = *used..*used + image.shape.iter().product::<usize>();
            *used = place.end;
            plan.push_convs(image, place, first, &mut layers);
            order.extend(
                image.shapes().last().into_iter().flat_map(channels_last).map(|at| first + at),
            );
        }
        order.extend(order.len()..input.width);

        for (&width, layer) in architecture.hidden.iter().zip(&mut layers) {
            plan.push(vec![layer], &order, 1, true);
            order = (0..width).collect();
        }
        plan.push(layers.collect(), &order, 1, false);
        let mut last = plan.input_gradient;
        for stage in &plan.stages[plan.convs..] {
            plan.columns.push(Activations::from_array(stage.widths().into_array().map(|width| {
                last = last.then(width);
                last
            })));
        }
        plan.pieces = plan.cut_into_pieces();
        let mut noise = 0;
        for block in plan.blocks[plan.convs..].iter_mut().flatten() {
            block.noise = noise;
            noise += block.rows.len() + block.columns.len();
        }
        plan
    }

    /// Adds the convolutions of an image at `place` in the input, whose results go to `flattened`.
    fn push_convs(
        &mut self,
        image: &Image,
        place: Range<usize>,
        flattened: usize,
        layers: &mut impl Iterator<Item = Layer>,
    ) {
        for (i, ((conv, shape), layer)) in
            image.convs.iter().zip(image.shapes()).zip(layers).enumerate()
        {
            let search = layer.weight.range.len() >= WORK_PER_SEARCH;
            let (window, order): (_, Vec<_>) = if i == 0 {
                let element = if image.pixels == Pixels::Floats { 4 } else { 1 };
                (Window::new(shape, element, conv, search), (0..layer.fan_in()).collect())
            } else {
                let order = channels_last([shape[0], conv.kernel[0], conv.kernel[1]]).collect();
                (Window::new([1, shape[1], shape[2]], 4, conv, search), order)
            };
            self.push(vec![layer], &order, window.positions(), true);
            self.wiring.push(Wiring {
                window,
                image: (i == 0).then(|| (image.pixels, place.clone())),
                flattened: (i + 1 == image.convs.len()).then_some(flattened),
            });
        }
    }

    /// Adds a stage that runs `uses` times per row.
    fn push(&mut self, layers: Vec<Layer>, order: &[usize], uses: usize, relu: bool) {
        let (inputs, norm) = (order.len(), layers[0].norm.is_some());
        let mut outputs = 0;
        let blocks = layers.into_iter().enumerate().map(|(i, layer)| {
            let (width, share) = (layer.weight.shape[0], layer.fan_in());
            let first = if share == inputs { 0 } else { i * share };
            let order = order[first..first + share].iter().map(|&at| (at - first) as u32).collect();
            outputs += width;
            Block {
                layer,
                rows: first..first + share,
                columns: outputs - width..outputs,
                order,
                noise: 0,
            }
        });
        self.blocks.push(blocks.collect());

        let stage = Stage { inputs, outputs, start: self.means, relu, norm };
        self.means = stage.place(0..stage.rows()).end;
        self.work += uses * stage.place(0..inputs).len() * LANES;
        self.stages.push(stage);
    }

    pub fn dense(&self) -> &[Stage] {
        &self.stages[self.convs..]
    }

    pub fn output(&self) -> &Stage {
        &self.stages[self.stages.len() - 1]
    }

    /// How far a dense stage's noise scales are from its means.
    pub fn sigma_offset(&self) -> usize {
        self.means - self.dense()[0].start
    }

    /// Lines in a parameter buffer.
    pub fn lines(&self) -> usize {
        self.means + if self.architecture.noisy { self.sigma_offset() } else { 0 }
    }

    /// Lays out a canonical buffer.
    pub fn import(&self, canonical: &[f32]) -> Vec<Line> {
        assert_eq!(canonical.len(), self.canonical_len(), "the parameters do not fit the network");
        let mut buffer = vec![Line::ZERO; self.lines()];
        let values = floats_mut(&mut buffer);
        self.pair_up(|ours, theirs| values[ours] = canonical[theirs]);
        buffer
    }

    /// The inverse of [`Self::import`].
    pub fn export(&self, buffer: &[Line]) -> Vec<f32> {
        let (mut canonical, values) = (vec![0.0; self.canonical_len()], floats(buffer));
        self.pair_up(|ours, theirs| canonical[theirs] = values[ours]);
        canonical
    }

    fn canonical_len(&self) -> usize {
        let tensors = self.blocks.iter().flatten().flat_map(|block| block.layer.tensors());
        tensors.map(|tensor| tensor.range.len()).sum()
    }

    /// Visits each parameter's index in the engine's buffer and in the canonical one.
    fn pair_up(&self, mut visit: impl FnMut(usize, usize)) {
        for (stage, blocks) in self.stages.iter().zip(&self.blocks) {
            for block in blocks {
                let Layer { weight, bias, norm, sigma } = &block.layer;
                let mut row = |offset: usize, row: usize, first: usize, step: usize| {
                    let start = (offset + stage.place(row..row).start) * LANES;
                    for (i, column) in block.columns.clone().enumerate() {
                        visit(start + column, first + i * step);
                    }
                };
                let sigma = sigma.iter().map(|[weight, bias]| (self.sigma_offset(), weight, bias));
                for (offset, weight, bias) in [(0, weight, bias)].into_iter().chain(sigma) {
                    for (ours, &input) in block.rows.clone().zip(&block.order) {
                        row(offset, ours, weight.range.start + input as usize, block.rows.len());
                    }
                    row(offset, stage.inputs, bias.range.start, usize::from(!block.shares_bias()));
                }
                for (i, Tensor { range, .. }) in norm.iter().flatten().enumerate() {
                    row(0, stage.inputs + 1 + i, range.start, 1);
                }
            }
        }
    }
}
