//! Flat shapes in a few colours, which suit GIFs and terminals.

use crate::env::Frame;

pub(super) type Colour = [u8; 3];
/// Pixels right of and down from the top left corner.
pub(super) type Point = (f64, f64);

pub(super) const PAPER: Colour = [246, 244, 238];
pub(super) const STONE: Colour = [214, 211, 202];
pub(super) const INK: Colour = [45, 52, 68];
pub(super) const BLUE: Colour = [47, 111, 214];
pub(super) const GREEN: Colour = [58, 166, 106];
pub(super) const RED: Colour = [220, 76, 70];
pub(super) const GOLD: Colour = [244, 180, 52];

pub(super) struct Canvas(Frame);

impl Canvas {
    pub(super) fn new(width: usize, height: usize, background: Colour) -> Self {
        Self(Frame { width, height, rgb: background.repeat(width * height) })
    }

    /// Paints each pixel between two corners whose centre is `inside`.
    pub(super) fn fill(
        &mut self,
        (left, top): Point,
        (right, bottom): Point,
        colour: Colour,
        inside: impl Fn(Point) -> bool,
    ) {
        let Frame { width, height, rgb } = &mut self.0;
        let span = |from: f64, to: f64, size: usize| {
            from.round() as usize..(to.round() as usize).min(size)
        };
        for y in span(top, bottom, *height) {
            for x in span(left, right, *width) {
                if inside((x as f64 + 0.5, y as f64 + 0.5)) {
                    rgb[(y * *width + x) * 3..][..3].copy_from_slice(&colour);
                }
            }
        }
    }

    pub(super) fn rectangle(&mut self, top_left: Point, bottom_right: Point, colour: Colour) {
        self.fill(top_left, bottom_right, colour, |_| true);
    }

    pub(super) fn disc(&mut self, centre: Point, radius: f64, colour: Colour) {
        self.rod(centre, centre, radius, colour);
    }

    /// A thick line with round ends.
    pub(super) fn rod(&mut self, from: Point, to: Point, radius: f64, colour: Colour) {
        let (dx, dy) = (to.0 - from.0, to.1 - from.1);
        let squared_length = (dx * dx + dy * dy).max(f64::EPSILON);
        let top_left = (from.0.min(to.0) - radius, from.1.min(to.1) - radius);
        let bottom_right = (from.0.max(to.0) + radius, from.1.max(to.1) + radius);
        self.fill(top_left, bottom_right, colour, |(x, y)| {
            let (x, y) = (x - from.0, y - from.1);
            let along = ((x * dx + y * dy) / squared_length).clamp(0.0, 1.0);
            (x - along * dx).powi(2) + (y - along * dy).powi(2) <= radius * radius
        });
    }

    /// A pennant on a pole that stands at `foot`.
    pub(super) fn flag(&mut self, foot: Point, height: f64, pole: Colour, cloth: Colour) {
        let (top, width, drop) = (foot.1 - height, height * 0.7, height * 0.56);
        self.fill((foot.0, top), (foot.0 + width, top + drop), cloth, |(x, y)| {
            (x - foot.0) / width + (2.0 * (y - top) / drop - 1.0).abs() <= 1.0
        });
        self.rod(foot, (foot.0, top), height * 0.05, pole);
    }

    pub(super) fn finish(self) -> Frame {
        self.0
    }
}
