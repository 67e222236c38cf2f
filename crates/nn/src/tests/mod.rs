//! Checks against independent truth. They live inside the crate to choose the instruction set.

use crate::{Activation, Conv, Graph, Pixels, Shape, Style};

mod cases;
mod gradients;
mod graphs;
mod kernels;
mod optimizers;
mod state;
mod twin;
