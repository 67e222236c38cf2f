//! Moments as a GIF, with the values beside the picture.

use std::convert::Infallible;

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::{FONT_9X18, FONT_9X18_BOLD};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::Rectangle;
use embedded_graphics::text::{Baseline, Text};

use super::{Moment, resize};
use crate::env::Frame;
use crate::{Error, Result};

/// A picture is enlarged or reduced by a whole factor, to have its longer side in this range.
const SIDES: std::ops::RangeInclusive<usize> = 300..=640;
const MARGIN: usize = 14;
const LETTER: usize = 9;
const LINE: usize = 21;
const BAR: usize = 90;
const NAME_LETTERS: usize = 14;
const VALUE_LETTERS: usize = 9;
/// The hundredths of a second for which an episode's end stays in view.
const PAUSE: u16 = 100;

const INK: Rgb888 = Rgb888::new(33, 39, 52);
const GREY: Rgb888 = Rgb888::new(98, 106, 120);
const PALE: Rgb888 = Rgb888::new(200, 206, 216);
const BLUE: Rgb888 = Rgb888::new(0, 114, 178);

/// A GIF that loops for ever. Its first moment decides its layout.
pub(crate) struct Animation {
    /// The hundredths of a second between frames.
    delay: u16,
    film: Option<Film>,
}

struct Film {
    encoder: gif::Encoder<Vec<u8>>,
    /// The width and height of the environment's picture.
    picture: (usize, usize),
    name_letters: usize,
    /// The latest frame. Only what differs from it is stored for the next.
    shown: GifFrame,
}

struct GifFrame(Frame);

impl Animation {
    pub(crate) fn new(frames_a_second: f64) -> Self {
        // Browsers slow down anything shorter than two hundredths.
        Self { delay: ((100.0 / frames_a_second).round() as u16).max(2), film: None }
    }

    pub(crate) fn add(&mut self, moment: &Moment) -> Result<()> {
        let film = self.film.take().map_or_else(|| Film::new(moment), Ok)?;
        let film = self.film.insert(film);
        let canvas = film.compose(moment);
        let mut frame = changes(&film.shown.0, &canvas.0);
        frame.delay = if moment.ended { PAUSE.max(self.delay) } else { self.delay };
        film.shown = canvas;
        film.encoder.write_frame(&frame).map_err(failed)
    }

    pub(crate) fn finish(self) -> Result<Vec<u8>> {
        self.film.expect("a moment was added").encoder.into_inner().map_err(failed)
    }
}

impl Film {
    fn new(first: &Moment) -> Result<Self> {
        let side = first.frame.width.max(first.frame.height);
        let fit = |length: usize| {
            (length * SIDES.start().div_ceil(side) / side.div_ceil(*SIDES.end())).max(1)
        };
        let picture = (fit(first.frame.width), fit(first.frame.height));
        let longest = first.choices.iter().map(|choice| choice.name.chars().count()).max();
        let name_letters = longest.unwrap_or(0).clamp(5, NAME_LETTERS);
        let width = picture.0 + (name_letters + VALUE_LETTERS + 1) * LETTER + BAR + 3 * MARGIN;
        let height = picture.1.max((first.choices.len() + 4) * LINE) + 2 * MARGIN;
        let mut encoder =
            gif::Encoder::new(Vec::new(), width as u16, height as u16, &[]).map_err(failed)?;
        encoder.set_repeat(gif::Repeat::Infinite).map_err(failed)?;
        let shown = GifFrame(Frame { width, height, rgb: Vec::new() });
        Ok(Self { encoder, picture, name_letters, shown })
    }

    fn compose(&self, moment: &Moment) -> GifFrame {
        let (Frame { width, height, .. }, (across, down)) = (&self.shown.0, self.picture);
        let mut canvas =
            GifFrame(Frame { width: *width, height: *height, rgb: vec![255; width * height * 3] });
        let fits = (moment.frame.width, moment.frame.height) == self.picture;
        let resized = (!fits).then(|| resize(&moment.frame, across, down));
        for (y, row) in
            resized.as_ref().unwrap_or(&moment.frame).rgb.chunks_exact(across * 3).enumerate()
        {
            canvas.0.rgb[((MARGIN + y) * width + MARGIN) * 3..][..row.len()].copy_from_slice(row);
        }
        let at = |letters: usize, line: usize| {
            Point::new(
                (across + 2 * MARGIN + letters * LETTER) as i32,
                (MARGIN + line * LINE) as i32,
            )
        };
        let [place, score, units] = moment.status();
        canvas.text(&place, at(0, 0), GREY, false);
        canvas.text(&score, at(0, 1), INK, true);
        canvas.text(&units, at(0, 3), GREY, false);
        let letters = self.name_letters;
        for (line, choice) in (4..).zip(moment.choices.iter().filter(|_| !moment.ended)) {
            let words =
                format!("{:letters$.letters$}{:>VALUE_LETTERS$}", choice.name, choice.label());
            canvas.text(&words, at(0, line), if choice.taken { BLUE } else { INK }, choice.taken);
            let size = Size::new((moment.bar(choice) * BAR as f64) as u32, 13);
            let bar =
                Rectangle::new(at(letters + VALUE_LETTERS + 1, line) + Point::new(0, 3), size);
            let Ok(()) = canvas.fill_solid(&bar, if choice.taken { BLUE } else { PALE });
        }
        canvas
    }
}

/// The smallest box round the pixels of `now` that differ from `before`, with the rest transparent.
fn changes(before: &Frame, now: &Frame) -> gif::Frame<'static> {
    let differs = |at: usize, pixels: usize| {
        let bytes = at * 3..(at + pixels) * 3;
        before.rgb.get(bytes.clone()) != Some(&now.rgb[bytes])
    };
    let span = |length: usize, changed: &dyn Fn(usize) -> bool| {
        (0..length).position(changed).unwrap_or(0)..(0..length).rposition(changed).unwrap_or(0) + 1
    };
    let rows = span(now.height, &|y| differs(y * now.width, now.width));
    let columns = span(now.width, &|x| rows.clone().any(|y| differs(y * now.width + x, 1)));
    let mut rgba = Vec::with_capacity(rows.len() * columns.len() * 4);
    for at in rows.clone().flat_map(|y| columns.clone().map(move |x| y * now.width + x)) {
        let pixel = &now.rgb[at * 3..];
        rgba.extend(if differs(at, 1) { [pixel[0], pixel[1], pixel[2], 255] } else { [0; 4] });
    }
    let frame = gif::Frame::from_rgba_speed(columns.len() as u16, rows.len() as u16, &mut rgba, 10);
    gif::Frame {
        left: columns.start as u16,
        top: rows.start as u16,
        dispose: gif::DisposalMethod::Keep,
        ..frame
    }
}

fn failed(error: gif::EncodingError) -> Error {
    Error::Resource(format!("cannot encode the GIF: {error}"))
}

impl GifFrame {
    fn text(&mut self, text: &str, at: Point, colour: Rgb888, bold: bool) {
        let style = MonoTextStyle::new(if bold { &FONT_9X18_BOLD } else { &FONT_9X18 }, colour);
        let Ok(_) = Text::with_baseline(text, at, style, Baseline::Top).draw(self);
    }
}

impl OriginDimensions for GifFrame {
    fn size(&self) -> Size {
        Size::new(self.0.width as u32, self.0.height as u32)
    }
}

impl DrawTarget for GifFrame {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        let bounds = self.bounding_box();
        for Pixel(point, colour) in pixels.into_iter().filter(|pixel| bounds.contains(pixel.0)) {
            let at = (point.y as usize * self.0.width + point.x as usize) * 3;
            self.0.rgb[at..at + 3].copy_from_slice(&[colour.r(), colour.g(), colour.b()]);
        }
        Ok(())
    }
}
