//! The neural network engine of swiftq. It knows nothing of Q-learning.
//!
//! A [`Graph`] describes a network and the flat buffer of its parameters, and an [`Architecture`]
//! builds the usual one. A [`Learner`] trains a graph, with a loss that the caller supplies, and a
//! [`Network`] runs frozen weights.
//!
//! ```
//! use rand::SeedableRng;
//! use swiftq_nn::{Architecture, Batch, Init, Inputs, Learner, Network, Optimizer, Part, Scratch, Training};
//!
//! let plain = Architecture { features: 2, hidden: vec![32], outputs: vec![1], ..Architecture::default() };
//! let graph = plain.graph();
//! let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
//! let parameters = graph.initialise(Init::LeCun, &mut rng);
//! let training = Training::new(Optimizer::Adam { epsilon: 1e-8 });
//! let mut learner = Learner::new(&graph, training, &parameters);
//!
//! // Exclusive or, by half the squared error.
//! let learned = Inputs { rows: 4, floats: &[0., 0., 0., 1., 1., 0., 1., 1.], ..Inputs::default() };
//! let wanted = [0.0, 1.0, 1.0, 0.0];
//! for _ in 0..500 {
//!     learner.fit(Batch { learned, online: None, target: None }, 0.01, &mut |outputs, gradient| {
//!         for row in 0..4 {
//!             gradient[row] = outputs.learned[row] - wanted[row];
//!         }
//!         true
//!     });
//! }
//!
//! let (network, mut out) = (Network::new(&graph, &learner.read(Part::Online)), [0.0; 4]);
//! network.predict(learned, &mut Scratch::default(), &mut out);
//! assert_eq!(out.map(f32::round), wanted);
//! ```
//!
//! # Design
//!
//! **Lowering.** `cpu::lowering` turns a graph into a program: a list of ops over one matrix, the
//! *tape*, which has a row for each sample and columns for each value and its gradient. Weights have
//! a row for each input, and all rows are padded to whole cache lines. Biases and LayerNorm's
//! parameters are further rows of the weights. `cpu::layout` converts to and from the flat buffer.
//!
//! **One product.** `cpu::kernels::product` broadcasts elements of one matrix against rows of another,
//! in register tiles, with no packing. It is written once over `fearless_simd`, and runs as
//! AVX-512, AVX2, SSE or NEON. About half of a ReLU's outputs are zero, so it marks the nonzeros
//! of each 64 by 64 block and, if that is cheaper, visits only those. Either way each result is the
//! same chain of multiply-adds. In [bfloat16](Precision), two terms take the place of one float, and
//! the same blocks go to the same tiles, or to Intel's matrix unit where there is one.
//!
//! **Convolutions** are dense layers with a row per patch, gathered a block at a time.
//! `cpu::ops::patches` numbers the distinct patches in a chunk of images, layer by layer, so that a
//! blank or still part of a screen is computed once, forward and backward.
//!
//! **Sequences.** In a graph with a [cell](Op::Cell), the rows of a sequence follow one another. Only
//! the cell goes through them in order, and a batch is only ever cut where a sequence begins.
//!
//! **Threads.** Each learner has its own pool, started when there is first enough work. Idle
//! workers watch for a quarter of a millisecond and then sleep, and the caller takes any task that
//! nobody has claimed, so a learner survives `fork`. `cpu::division` shares out the work so that no
//! sum's order depends on the threads, which leaves `cpu::tuner` free to use whichever way of
//! threading the clock favours, or none.
//!
//! **Guarantees.** With the same build and instruction set, the same calls give the same bits at any
//! count of threads. Nothing is allocated once the buffers have grown to fit the batch. The
//! optimizer flushes tiny moments itself and leaves the floating-point mode alone.

mod architecture;
mod batch;
mod cpu;
mod exp;
mod graph;
mod noise;
mod shape;
mod step;
mod tensors;
mod training;

pub use architecture::{Architecture, Embedding, Image, Recurrence, RowSet};
pub use batch::{Batch, Inputs, LossFn, Outputs};
pub use cpu::learner::{Learner, has_bf16};
pub use cpu::network::{Network, Scratch};
pub use exp::exp;
pub use graph::{Activation, Affine, Graph, Node, Op, Style};
pub use noise::{Draw, noise};
pub use shape::{Conv, Pixels, Shape};
pub use step::{EmbeddingStep, OptimizerStep, Sweep};
pub use tensors::{Init, Layer, Tensor};
pub use training::{Optimizer, Part, Precision, Training};

#[cfg(test)]
mod tests;
