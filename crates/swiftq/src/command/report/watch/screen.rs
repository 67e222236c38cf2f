//! A moment as text for a terminal, with two pixels in each character.

use std::fmt::Write;

use console::{Alignment, pad_str};

use super::{Moment, resize};

/// The characters across the panel of values, and across a full bar.
const PANEL: usize = 38;
const BAR: usize = 12;

/// The colours that a terminal has.
#[derive(Clone, Copy)]
pub(crate) enum Colours {
    Full,
    Indexed,
}

impl Colours {
    fn code(self, pixel: &[u8]) -> String {
        let level = |channel: u8| if channel < 48 { 0 } else { (channel.max(75) - 35) / 40 };
        match self {
            Self::Full => format!("2;{};{};{}", pixel[0], pixel[1], pixel[2]),
            Self::Indexed => {
                format!("5;{}", 16 + 36 * level(pixel[0]) + 6 * level(pixel[1]) + level(pixel[2]))
            }
        }
    }
}

/// The lines that show `moment` in at most this many rows and columns.
pub(crate) fn screen(
    moment: &Moment,
    rows: usize,
    columns: usize,
    colours: Colours,
) -> Vec<String> {
    let (frame, room) = (&moment.frame, columns.saturating_sub(PANEL + 2).max(columns / 3));
    let scale = (room as f64 / frame.width as f64).min(2.0 * rows as f64 / frame.height as f64);
    let width = ((frame.width as f64 * scale) as usize).max(1);
    let small = resize(frame, width, 2 * ((frame.height as f64 * scale / 2.0) as usize).max(1));
    let pairs = small.rgb.chunks_exact(6 * width);
    let picture: Vec<_> =
        pairs.map(|pair| half_blocks(pair.split_at(3 * width), colours)).collect();
    let (panel, blank) = (panel(moment), " ".repeat(width));
    let line = |row: usize| {
        let words = panel.get(row).map_or("", String::as_str);
        let words = console::truncate_str(words, columns.saturating_sub(width + 3), "");
        format!("{}  {words}", picture.get(row).unwrap_or(&blank))
    };
    (0..picture.len().max(panel.len()).min(rows)).map(line).collect()
}

fn half_blocks((upper, lower): (&[u8], &[u8]), colours: Colours) -> String {
    let (mut line, mut before) = (String::new(), None);
    for pair in upper.as_chunks::<3>().0.iter().zip(lower.as_chunks::<3>().0) {
        if before.replace(pair) != Some(pair) {
            let _ = write!(line, "\x1b[38;{};48;{}m", colours.code(pair.0), colours.code(pair.1));
        }
        line.push('▀');
    }
    line + "\x1b[0m"
}

fn panel(moment: &Moment) -> Vec<String> {
    let rows = moment.choices.iter().map(|choice| {
        let name = pad_str(&choice.name, 13, Alignment::Left, Some("…"));
        let (mark, block) = if choice.taken { ('>', "█") } else { (' ', "░") };
        let bar = block.repeat((moment.bar(choice) * BAR as f64).round() as usize);
        format!("{mark} {name} {:>8} {bar}", choice.label())
    });
    moment.status().into_iter().chain(rows).collect()
}
