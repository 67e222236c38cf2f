//! Pictures as SVG, in one style.

mod axis;
mod curves;
mod grid;
mod whiskers;

pub(crate) use curves::{Curves, Series, Stroke};
pub(crate) use grid::value_map;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
pub(crate) use whiskers::Whiskers;

use super::text::shorten;

/// Plotters rounds to whole units, so pictures are drawn at twice the size that a page shows.
const WIDTH: i32 = 1120;
const MARGIN: i32 = 24;
/// The height of the title's line, and of any other.
const TITLE_HEIGHT: i32 = 76;
const LINE_HEIGHT: i32 = 38;
const TEXT_SIZE: f64 = 26.0;
const FONT: &str = "Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif";

const INK: RGBColor = RGBColor(33, 39, 52);
const GREY: RGBColor = RGBColor(98, 106, 120);
const RULE: RGBColor = RGBColor(229, 231, 236);
/// Mostly Okabe and Ito's colours, which colour-blind readers can tell apart.
const PALETTE: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(102, 61, 163),
    RGBColor(120, 120, 120),
];

type SheetPoint = (i32, i32);

/// The colour of the series at `index`. Those past the palette go round the colour wheel.
fn colour(index: usize) -> RGBAColor {
    let further = || HSLColor((index as f64 * 0.618).fract(), 0.55, 0.38).to_rgba();
    PALETTE.get(index).map_or_else(further, Color::to_rgba)
}

/// A generous guess at the width of `text`, since the reader's font is not known.
fn text_width(text: &str) -> i32 {
    let ems = |letter: char| match letter {
        'm' | 'w' | 'M' | 'W' | '\u{2e80}'.. => 1.0,
        'A'..='Z' => 0.75,
        '0'..='9' => 0.64,
        ' ' | ',' | '.' | 'i' | 'l' => 0.3,
        _ => 0.56,
    };
    (text.chars().map(ems).sum::<f64>() * TEXT_SIZE) as i32
}

/// A titled sheet to draw on.
struct Sheet<'a>(DrawingArea<SVGBackend<'a>, Shift>);

impl Sheet<'_> {
    fn svg(title: &str, height: i32, draw: impl FnOnce(&Sheet<'_>)) -> String {
        let mut svg = String::with_capacity(1 << 14);
        let size = (WIDTH as u32, height as u32);
        let sheet = Sheet(SVGBackend::with_string(&mut svg, size).into_drawing_area());
        sheet.shape(&Rectangle::new([(0, 0), (WIDTH, height)], WHITE.filled()));
        let bold = sheet.font(31.0, INK, HPos::Left).font.style(FontStyle::Bold);
        let style = bold.color(&INK).pos(Pos::new(HPos::Left, VPos::Center));
        sheet.shape(&Text::new(shorten(title, 62), (MARGIN, 38), style));
        draw(&sheet);
        drop(sheet);
        svg.replacen("<svg ", "<svg stroke-linejoin=\"round\" ", 1)
    }

    fn shape<E>(&self, element: &E)
    where
        for<'b> &'b E: plotters::element::PointCollection<'b, SheetPoint>,
        E: for<'b> plotters::element::Drawable<SVGBackend<'b>>,
    {
        self.0.draw(element).expect("writing to a string cannot fail");
    }

    fn font(&self, size: f64, colour: RGBColor, anchor: HPos) -> TextStyle<'static> {
        // The SVG backend divides sizes by this much.
        (FONT, size * 1.24).into_font().color(&colour).pos(Pos::new(anchor, VPos::Center))
    }

    fn text(&self, text: &str, at: SheetPoint, colour: RGBColor, anchor: HPos) {
        self.shape(&Text::new(text.to_owned(), at, self.font(TEXT_SIZE, colour, anchor)));
    }

    fn line(&self, points: impl Into<Vec<SheetPoint>>, style: ShapeStyle) {
        self.shape(&PathElement::new(points, style));
    }

    fn dashes(&self, points: Vec<SheetPoint>, style: ShapeStyle) {
        self.shape(&plotters::element::DashedPathElement::new(points, 14, 9, style));
    }
}
