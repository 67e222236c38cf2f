//! Each seed's score, with the mean and its interval.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::axis::Axis;
use super::*;
use crate::stats::Estimate;

const ROW_HEIGHT: i32 = 112;
/// More dots than this in a row add size and no insight.
const MOST_DOTS: usize = 200;

/// A chart with a row for each named set of scores.
pub(crate) struct Whiskers<'a> {
    pub(crate) title: &'a str,
    pub(crate) x: &'a str,
    /// Each one's name, its scores and their mean.
    pub(crate) rows: Vec<(&'a str, &'a [f64], Option<Estimate>)>,
}

impl Whiskers<'_> {
    pub(crate) fn svg(&self) -> String {
        let ends = self.rows.iter().filter_map(|row| row.2?.interval).flatten();
        let scores = self.rows.iter().flat_map(|row| row.1.iter().copied()).chain(ends);
        let (axis, across) = (Axis::covering(scores, 0.04, false), [MARGIN, WIDTH - MARGIN]);
        let bottom = TITLE_HEIGHT + ROW_HEIGHT * self.rows.len() as i32 + 8;
        Sheet::svg(self.title, bottom + 100, |sheet| {
            sheet.foot(&axis, self.x, across, bottom);
            for (index, (name, scores, mean)) in self.rows.iter().enumerate() {
                let (y, colour) = (TITLE_HEIGHT + ROW_HEIGHT * index as i32 + 70, colour(index));
                sheet.text(&shorten(name, 76), (MARGIN, y - 46), INK, HPos::Left);
                sheet.line(across.map(|x| (x, y)), RULE.stroke_width(2));
                let at = |score| (axis.place(score, across), y);
                for (seed, &score) in
                    scores.iter().filter(|score| score.is_finite()).take(MOST_DOTS).enumerate()
                {
                    // Equal scores are spread a little, so that each can be seen.
                    let spread = (seed * 3 % 7) as i32 * 6 - 18;
                    sheet.shape(&Circle::new(
                        (at(score).0, y + spread),
                        6,
                        colour.mix(0.35).filled(),
                    ));
                }
                let Some(mean) = mean else { continue };
                if let Some(interval) = mean.interval {
                    sheet.line(interval.map(at), colour.stroke_width(8));
                }
                sheet.shape(&Circle::new(at(mean.value), 15, WHITE.filled()));
                sheet.shape(&Circle::new(at(mean.value), 12, colour.filled()));
            }
        })
    }
}
