//! Numbers and names, made fit to show.

use crate::stats::Estimate;

/// `text` without the characters that would drive a terminal, spoil an SVG or reorder a line.
pub(crate) fn printable(text: &str) -> String {
    let unfit = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(unfit, "\u{fffd}")
}

/// [`printable`] text of at most `most` characters. The middle goes, since names differ at the ends.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    let letters: Vec<_> = printable(text).chars().collect();
    if letters.len() <= most {
        return letters.into_iter().collect();
    }
    letters[..most / 2]
        .iter()
        .chain(&['…'])
        .chain(&letters[letters.len() - (most - 1) / 2..])
        .collect()
}

/// `value` to about three figures.
pub(crate) fn number(value: f64) -> String {
    like(value, value.abs())
}

/// `value [low, high]`, all written alike.
pub(crate) fn estimate(estimate: Estimate) -> String {
    let Some([low, high]) = estimate.interval else { return number(estimate.value) };
    let [value, low, high] =
        [estimate.value, low, high].map(|one| like(one, low.abs().max(high.abs())));
    format!("{value} [{low}, {high}]")
}

/// Writes `value` as suits a number of this size.
pub(super) fn like(value: f64, size: f64) -> String {
    match size {
        0.0 => "0".into(),
        0.0001..0.001 => format!("{value:.5}"),
        0.001..0.1 => format!("{value:.4}"),
        0.1..9.995 => format!("{value:.2}"),
        9.995..1e3 => format!("{value:.1}"),
        1e3..1e6 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, count(value.abs().round() as u64))
        }
        1e6..1e9 => format!("{:.2}M", value / 1e6),
        _ => format!("{value:.2e}"),
    }
}

/// A whole number with commas.
pub(crate) fn count(count: u64) -> String {
    if count < 1000 {
        count.to_string()
    } else {
        format!("{},{:03}", self::count(count / 1000), count % 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_figures() {
        let written = [0.0, 0.01234, -2.14259, 499.96, -123_456.7, 1.234e7, 2e15, 3e-7].map(number);
        assert_eq!(
            written,
            ["0", "0.0123", "-2.14", "500.0", "-123,457", "12.34M", "2.00e15", "3.00e-7"]
        );
        assert_eq!(
            estimate(Estimate { value: 0.05, interval: Some([-0.5, 12.0]) }),
            "0.1 [-0.5, 12.0]"
        );
    }

    #[test]
    fn names_lose_control_characters_and_their_middles() {
        assert_eq!(shorten("a\u{1b}[2Jb", 9), "a\u{fffd}[2Jb");
        assert_eq!(shorten("ééé-middle-end", 7), "ééé…end");
    }
}
