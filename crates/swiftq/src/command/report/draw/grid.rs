//! A grid world's values as a heat map, with an arrow for each chosen move.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::axis::Axis;
use super::*;
use crate::command::report::text::number;
use crate::env::builtin::{Cell, Direction, Grid};

const MOST_HEIGHT: i32 = 560;
/// The smallest cells that have room for an arrow, and for words too.
const ARROW_SIDE: i32 = 14;
const WORD_SIDE: i32 = 80;

/// Draws `grid`. `values` has a row for each cell, with the value of each legal action in it.
pub(crate) fn value_map(title: &str, grid: &Grid, values: &[[Option<f64>; 4]]) -> String {
    let (rows, columns) = (grid.rows() as i32, grid.columns() as i32);
    let side = ((WIDTH - 2 * MARGIN) / columns).min((MOST_HEIGHT / rows).max(4));
    let (left, bottom) = ((WIDTH - side * columns) / 2, TITLE_HEIGHT + side * rows);
    let best = |cell: usize| values[cell].into_iter().flatten().reduce(f64::max);
    let floor = (0..values.len()).filter(|&cell| grid.cells()[cell] == Cell::Floor);
    let axis = Axis::covering(floor.filter_map(best), 0.0, false);
    let gap = (side / 30).min(3);

    Sheet::svg(title, bottom + 150, |sheet| {
        for (index, cell) in grid.cells().iter().enumerate() {
            let corner = (
                left + index as i32 % columns * side,
                TITLE_HEIGHT + index as i32 / columns * side,
            );
            let value = best(index).filter(|_| *cell == Cell::Floor);
            let depth = value.map_or(0, |value| axis.place(value, [0, 100]));
            let (fill, word) = match cell {
                Cell::Floor => (shade(depth), value.map(number).unwrap_or_default()),
                Cell::Wall => (RGBColor(62, 68, 82), "wall".into()),
                Cell::Goal => (RGBColor(0, 140, 100), "goal".into()),
                Cell::Pit => (RGBColor(200, 70, 50), "pit".into()),
                Cell::Cliff => (RGBColor(200, 70, 50), "cliff".into()),
            };
            let corners = [gap, side - gap].map(|inset| (corner.0 + inset, corner.1 + inset));
            sheet.shape(&Rectangle::new(corners, fill.filled()));
            let ink = if value.is_some() && depth < 55 { INK } else { WHITE };
            let middle = (corner.0 + side / 2, corner.1 + side / 2);
            let shift = if value.is_some() && side >= WORD_SIDE { side / 7 } else { 0 };
            if side >= WORD_SIDE {
                let size = TEXT_SIZE.min(f64::from(side) * 1.5 / word.len().max(1) as f64);
                let style = sheet.font(size, ink, HPos::Center);
                sheet.shape(&Text::new(word, (middle.0, middle.1 + 2 * shift), style));
            }
            if value.is_some() && side >= ARROW_SIDE {
                let chosen = (0..4).filter(|&action| values[index][action] == value);
                let ways: Vec<_> = chosen.map(|action| grid.directions()[action]).collect();
                arrows(
                    sheet,
                    &ways,
                    (middle.0, middle.1 - shift),
                    (side - 2 * shift) * 3 / 10,
                    ink,
                );
            }
            if grid.starts() == [index] {
                let [(x0, y0), (x1, y1)] = corners;
                let outline = [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0), (x1, y0)];
                sheet.line(outline, PALETTE[4].stroke_width(2 * gap.max(1) as u32));
            }
        }
        let (across, y) = ([WIDTH / 2 - 350, WIDTH / 2 + 350], bottom + 50);
        for depth in (0..100).step_by(4) {
            let x = across[0] + 7 * depth;
            sheet.shape(&Rectangle::new([(x, y - 22), (x + 29, y)], shade(depth + 2).filled()));
        }
        sheet.foot(&axis, "value of the best action", across, y);
    })
}

/// From pale at 0 to deep blue at 100.
fn shade(depth: i32) -> RGBColor {
    let mix = |pale: i32, deep: i32| (pale + (deep - pale) * depth / 100) as u8;
    RGBColor(mix(236, 8), mix(243, 81), mix(250, 156))
}

/// One arrow through `middle`, or a smaller one away from it for each of several tied moves.
fn arrows(sheet: &Sheet<'_>, ways: &[Direction], middle: SheetPoint, reach: i32, ink: RGBColor) {
    let (tail, head) = if ways.len() == 1 { (-1.0, 0.45) } else { (0.0, 0.28) };
    for way in ways {
        let (down, right) = (way.offset().0 as f64, way.offset().1 as f64);
        let at = |ahead: f64, aside: f64| {
            let units = |length: f64| (length * f64::from(reach)).round() as i32;
            (
                middle.0 + units(ahead * right + aside * down),
                middle.1 + units(ahead * down + aside * right),
            )
        };
        let neck = 1.0 - 1.6 * head;
        sheet.line(
            [at(tail, 0.0), at(neck + 0.05, 0.0)],
            ink.stroke_width((reach / 6).max(1) as u32),
        );
        sheet.shape(&Polygon::new([at(1.0, 0.0), at(neck, head), at(neck, -head)], ink.filled()));
    }
}
