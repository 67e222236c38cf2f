//! The arithmetic, each piece written once over 16-lane vectors and dispatched at run time.

pub mod activation;
pub mod dots;
pub mod elementwise;
pub mod gather;
pub mod matrix;
pub mod product;
