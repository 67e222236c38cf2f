//! Stands for `gpu.rs` in a build without the feature `gpu`.

use swiftq_nn::{Graph, Training};

use super::QFunction;
use crate::Result;
use crate::error::refuse;

pub(super) fn build(_: &Graph, _: Training, _: &[f32]) -> Result<Box<dyn QFunction>> {
    refuse!(
        "this build has no GPU support; use `device = cpu`, the Python package, or a build with `--features gpu`"
    )
}

pub(super) fn adapters() -> Vec<String> {
    Vec::new()
}
