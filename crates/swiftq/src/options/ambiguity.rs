//! Numbers that people write with more than one meaning, which are refused and never guessed at.

/// Why `text` cannot be read as a count and what to write, if it is one of the usual slips.
pub fn count_doubt(text: &str) -> Option<String> {
    let text = text.trim();
    let digits = text.trim_end_matches(|c: char| c.is_alphabetic()).trim_end();
    let unit = text[digits.len()..].trim_start();
    let is_number = digits.replace('_', "").parse::<f64>().is_ok();
    if is_number && unit == "m" {
        Some(format!(
            "`{text}` is ambiguous: write `{digits}M` for millions, or give a time as `minutes = {digits}`"
        ))
    } else if is_number && ["s", "sec", "min", "mins", "minutes", "h", "hours"].contains(&unit) {
        Some(format!("`{text}` is a time: give a budget of time as a plain number of `minutes`"))
    } else {
        let whole =
            text.strip_suffix(".000").filter(|whole| is_digits(whole, 1..=3) && *whole != "0")?;
        Some(format!("`{text}` is ambiguous: write `{whole}000` or `{whole}`"))
    }
}

/// The same for a list, where a comma may also be marking thousands. Numbers such as `64,128` are
/// far more likely to be two than one, and pass. `strict` also doubts those such as `1,500`.
pub(crate) fn list_doubt(text: &str, strict: bool) -> Option<String> {
    let items: Vec<_> = text.trim().trim_matches(['[', ']']).split(',').collect();
    let grouped = items.windows(2).find_map(|pair| {
        let (first, second) = (pair[0].trim_start(), pair[1].trim_end());
        let joined: u32 = format!("{first}{second}").parse().ok()?;
        let likely_one = second.starts_with('0')
            || (strict && !text.contains('[') && (first.len() == 1 || joined.is_power_of_two()));
        (is_digits(first, 1..=3) && first != "0" && is_digits(second, 3..=3) && likely_one).then(|| {
            format!(
                "`{first},{second}` is ambiguous: write `{joined}` for one number, or `{first}, {}` with a \
                 space for two",
                joined % 1000
            )
        })
    });
    let padded = |item: &&&str| is_digits(item, 2..=9) && item.starts_with('0');
    grouped
        .or_else(|| {
            let item = items.iter().find(padded)?;
            Some(format!("`{item}` has a leading zero; write a decimal with a point, not a comma"))
        })
        .or_else(|| items.iter().filter(|_| strict).find_map(|item| count_doubt(item)))
}

fn is_digits(text: &str, lengths: std::ops::RangeInclusive<usize>) -> bool {
    lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}
