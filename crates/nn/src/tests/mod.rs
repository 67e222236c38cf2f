//! Checks against independent truth. They live inside the crate to choose the instruction set.

mod cases;
mod gradients;
mod kernels;
mod optimizers;
mod state;
mod twin;
