//! Lines with interval bands.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::axis::Axis;
use super::*;
use crate::stats::{self, Estimate};

const PLOT_HEIGHT: i32 = 500;
/// The room for the horizontal axis's labels and name.
const FOOT: i32 = 100;
/// The length of the sample line beside a name in the legend.
const SAMPLE: i32 = 40;

/// How a line is drawn.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stroke {
    Solid,
    Dashed,
    Faint,
}

/// One line. It is in the legend unless its name is empty.
pub(crate) struct Series {
    pub(crate) name: String,
    /// A place in the palette.
    pub(crate) colour: usize,
    pub(crate) stroke: Stroke,
    pub(crate) points: Vec<(f64, Estimate)>,
}

impl Series {
    /// A line with a band.
    pub(crate) fn banded(name: &str, colour: usize, points: Vec<(f64, Estimate)>) -> Self {
        Self { name: name.into(), colour, stroke: Stroke::Solid, points }
    }

    /// A line with none.
    pub(crate) fn plain(name: &str, colour: usize, points: &[(f64, f64)]) -> Self {
        let exact = |&(x, value): &(f64, f64)| (x, Estimate { value, interval: None });
        Self::banded(name, colour, points.iter().map(exact).collect())
    }

    pub(crate) fn stroke(self, stroke: Stroke) -> Self {
        Self { stroke, ..self }
    }
}

/// A chart of lines.
#[derive(Default)]
pub(crate) struct Curves<'a> {
    pub(crate) title: &'a str,
    pub(crate) x: &'a str,
    pub(crate) y: &'a str,
    pub(crate) series: Vec<Series>,
    /// A named height to hold the lines against.
    pub(crate) level: Option<(&'a str, f64)>,
    /// Whether each axis should be logarithmic, if its values allow it.
    pub(crate) log_x: bool,
    pub(crate) log_y: bool,
}

/// A name in the legend, and where it starts.
struct Key {
    name: String,
    at: SheetPoint,
    colour: RGBAColor,
    stroke: Stroke,
}

impl Curves<'_> {
    pub(crate) fn svg(&self) -> String {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let values = || points().map(|(_, y)| y.value);
        // The wide bands of a few seeds run off the plot, so that they do not flatten the lines.
        let [low, high] = stats::range(values()).unwrap_or_default();
        let spare = if low < high { (high - low) / 4.0 } else { f64::INFINITY };
        let ends = points().filter_map(|(_, y)| y.interval).flatten().filter(|_| !self.log_y);
        let heights = values().chain(ends.map(|end| end.clamp(low - spare, high + spare)));
        let y_axis =
            Axis::covering(heights.chain(self.level.map(|level| level.1)), 0.05, self.log_y);
        let origin = (!self.log_x).then_some(0.0);
        let x_axis = Axis::covering(points().map(|point| point.0).chain(origin), 0.0, self.log_x);
        let (legend, y_ticks) = (self.legend(), y_axis.ticks(7));
        let top = legend.last().map_or(TITLE_HEIGHT + 8, |key| key.at.1 + LINE_HEIGHT);
        let labels = y_ticks.iter().map(|(_, label)| text_width(label)).max().unwrap_or(0);
        let across = [MARGIN + 58 + labels.max(44), WIDTH - 2 * MARGIN];
        let up = [top + PLOT_HEIGHT, top];
        let place = |x: f64, y: f64| (x_axis.place(x, across), y_axis.place(y, up));

        Sheet::svg(self.title, up[0] + FOOT, |sheet| {
            let middle = ((across[0] + across[1]) / 2, top + PLOT_HEIGHT / 2);
            if points().next().is_none() {
                return sheet.text("Nothing to show yet", middle, GREY, HPos::Center);
            }
            for (value, label) in &y_ticks {
                let y = y_axis.place(*value, up);
                sheet.line(across.map(|x| (x, y)), RULE.stroke_width(2));
                sheet.text(label, (across[0] - 14, y), GREY, HPos::Right);
            }
            let upright =
                sheet.font(TEXT_SIZE, INK, HPos::Center).transform(FontTransform::Rotate270);
            sheet.shape(&Text::new(self.y.to_owned(), (MARGIN + 14, middle.1), upright));
            sheet.foot(&x_axis, self.x, across, up[0]);
            self.series.iter().for_each(|series| band(sheet, series, &place));
            if let Some((_, level)) = self.level {
                let ends = across.map(|x| (x, y_axis.place(level, up)));
                sheet.stroke(ends.into(), INK.mix(0.7), Stroke::Dashed);
            }
            for Series { points, stroke, colour: index, .. } in &self.series {
                let finite = points.iter().filter(|(x, y)| x.is_finite() && y.value.is_finite());
                let line = finite.map(|(x, y)| place(*x, y.value)).collect();
                sheet.stroke(line, colour(*index), *stroke);
            }
            for &Key { ref name, at: (x, y), colour, stroke } in &legend {
                sheet.stroke(vec![(x, y), (x + SAMPLE, y)], colour, stroke);
                sheet.text(name, (x + SAMPLE + 10, y), INK, HPos::Left);
            }
        })
    }

    /// Lays the names out like words on a page, above the plot, where they hide nothing.
    fn legend(&self) -> Vec<Key> {
        let named = self.series.iter().filter(|series| !series.name.is_empty());
        let lines =
            named.map(|series| (series.name.as_str(), colour(series.colour), series.stroke));
        let level = self.level.map(|(name, _)| (name, INK.mix(0.7), Stroke::Dashed));
        let mut next = (MARGIN, TITLE_HEIGHT + 10);
        let key = |(name, colour, stroke)| {
            let name = shorten(name, 72);
            let width = SAMPLE + 10 + text_width(&name);
            let fits = next.0 == MARGIN || next.0 + width <= WIDTH;
            let at = if fits { next } else { (MARGIN, next.1 + LINE_HEIGHT) };
            next = (at.0 + width + 22, at.1);
            Key { name, at, colour, stroke }
        };
        lines.chain(level).map(key).collect()
    }
}

fn band(sheet: &Sheet<'_>, series: &Series, place: &impl Fn(f64, f64) -> SheetPoint) {
    let edge =
        |end: usize| series.points.iter().filter_map(move |(x, y)| Some((*x, y.interval?[end])));
    let outline: Vec<_> = edge(0).chain(edge(1).rev()).map(|(x, y)| place(x, y)).collect();
    match outline.len() {
        0 => {}
        2 => sheet.line(outline, colour(series.colour).mix(0.3).stroke_width(10)),
        _ => sheet.shape(&Polygon::new(outline, colour(series.colour).mix(0.17).filled())),
    }
}

impl Sheet<'_> {
    fn stroke(&self, points: Vec<SheetPoint>, colour: RGBAColor, stroke: Stroke) {
        match (points.as_slice(), stroke) {
            ([], _) => {}
            (&[only], _) => self.shape(&Circle::new(only, 8, colour.filled())),
            (_, Stroke::Solid) => self.line(points, colour.stroke_width(4)),
            (_, Stroke::Faint) => self.line(points, colour.mix(0.3).stroke_width(2)),
            (_, Stroke::Dashed) => self.dashes(points, colour.stroke_width(3)),
        }
    }

    /// Draws a horizontal axis at height `y`, and its labels and name below.
    pub(super) fn foot(&self, axis: &Axis, name: &str, across: [i32; 2], y: i32) {
        self.line(across.map(|x| (x, y)), GREY.stroke_width(2));
        for (value, label) in axis.ticks(7) {
            let x = axis.place(value, across);
            self.line([(x, y), (x, y + 9)], GREY.stroke_width(2));
            let half = text_width(&label) / 2;
            self.text(&label, (x.max(half).min(WIDTH - half), y + 30), GREY, HPos::Center);
        }
        self.text(name, ((across[0] + across[1]) / 2, y + 70), INK, HPos::Center);
    }
}
