//! Text as an observation holds it.

/// The bytes that a [`Space::Text`](super::Space::Text) takes in an observation.
pub const TEXT_FLAGS: usize = 256;

/// Flags for the words of `text`, which are its runs of letters and digits in lower case.
///
/// Each word sets the flag that its CRC-32 names, modulo 256. So does each pair of neighbouring
/// words, joined by a space, which tells "red key, blue door" from "blue key, red door".
pub fn text_flags(text: &str) -> [u8; TEXT_FLAGS] {
    let (text, mut flags) = (text.to_lowercase(), [0; TEXT_FLAGS]);
    let mut earlier = None;
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        let own = crc32fast::Hasher::new();
        let mut sums = [Some(own), earlier.take()];
        for sum in sums.iter_mut().flatten() {
            sum.update(word.as_bytes());
            flags[sum.clone().finalize() as usize % TEXT_FLAGS] = 1;
        }
        earlier = sums[0].take();
        earlier.iter_mut().for_each(|sum| sum.update(b" "));
    }
    flags
}

#[test]
fn words_and_pairs_count_but_case_and_punctuation_do_not() {
    let mut expected = [0; TEXT_FLAGS];
    for part in ["get", "the", "key", "get the", "the key"] {
        expected[crc32fast::hash(part.as_bytes()) as usize % 256] = 1;
    }
    assert_eq!(text_flags("  Get the KEY!"), expected);
    assert_ne!(text_flags("red key, blue door"), text_flags("blue key, red door"));
}
