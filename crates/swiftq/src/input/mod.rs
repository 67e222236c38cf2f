//! From raw observations to the rows that a table or a network reads.

mod check;
mod curve;
mod goals;
mod grid;
mod images;
mod mask;
mod parts;
mod recall;
mod role;
mod scaling;
mod sets;
mod survey;

pub(crate) use check::check_mask;
pub(crate) use goals::GoalKeys;
pub(crate) use grid::{CodeGrid, HOT, MODULUS, codes_in, float_grids};
pub use images::{GridCodes, ImageLayout, Pictures};
pub(crate) use mask::MaskKey;
pub(crate) use parts::EncodedLeaf;
pub(crate) use recall::{Pasts, Recall, is_state};
pub(crate) use role::{PICTURE_SIDE, Role, pictures_in};
pub(crate) use scaling::{Bend, KNOTS, Scaling};
pub(crate) use survey::Survey;
use swiftq_nn::{Conv, Embedding, Image, Inputs, Pixels, RowSet};

use crate::Result;
use crate::env::{Digit, EnvSpec, Obs, Space};
use crate::error::refuse;

/// The most states in a table, so that a state's number is exact in an `f32`.
const MAX_STATES: usize = 1 << 24;
/// The channels of the layer that reads each cell of a grid of codes.
const CELL_CHANNELS: usize = 16;

/// The choices that decide how a space's observations are encoded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Encoding {
    pub(crate) stack: usize,
    pub(crate) layout: ImageLayout,
    pub(crate) pictures: Pictures,
    pub(crate) table: bool,
    /// See [`EnvSpec::precise`](crate::env::EnvSpec::precise).
    pub(crate) precise: bool,
    /// The width of the embedding, or 0 for none.
    pub(crate) embedding_size: usize,
    pub(crate) grid_codes: GridCodes,
    /// The count of actions, if tables are also to be read as sets of rows.
    pub(crate) actions_for_sets: Option<usize>,
}

#[cfg(test)]
impl Default for Encoding {
    fn default() -> Self {
        Self {
            stack: 1,
            layout: ImageLayout::Auto,
            pictures: Pictures::All,
            table: false,
            precise: false,
            embedding_size: 0,
            grid_codes: GridCodes::None,
            actions_for_sets: None,
        }
    }
}

/// Encodes observations. A table's row is its state's number. A network's row has the images and
/// the sets as planes, and then the features, with discrete ones one-hot. Labels go apart, as codes.
#[derive(Clone, Debug)]
pub(crate) struct Encoder {
    pub(crate) parts: Vec<EncodedLeaf>,
    pub(crate) stack: usize,
    pub(crate) table: bool,
    pub(crate) precise: bool,
    /// The `values` and `bytes` in one raw frame, remainders included.
    pub(crate) frame: (usize, usize),
    /// The floats and bytes in one row.
    pub(crate) row: (usize, usize),
    embedding: Embedding,
    pub(crate) mask_key: Option<MaskKey>,
    /// Whether a row is the raw observation as it stands.
    unchanged: bool,
}

/// Room for encoded rows.
#[derive(Default)]
pub(crate) struct EncodedRows {
    pub(crate) floats: Vec<f32>,
    remainders: Vec<f32>,
    bytes: Vec<u8>,
    codes: Vec<u32>,
}

impl Encoder {
    pub(crate) fn new(space: &Space, encoding: Encoding) -> Result<Self> {
        let Encoding { stack, table, precise, .. } = encoding;
        space.check(0)?;
        if table {
            check_indexable(space)?;
        }
        let (mut parts, mut embedding) = parts::choose(space, encoding)?;
        let mut row = (0usize, 0usize);
        for turn in 0..3 {
            for part in parts.iter_mut().filter(|part| part.turn() == turn) {
                let end = match part.role {
                    Role::Labels { .. } => &mut embedding.codes,
                    _ if part.stays_bytes() => &mut row.1,
                    _ => &mut row.0,
                };
                part.start = *end;
                *end = end.saturating_add(part.width().saturating_mul(stack));
            }
        }
        if table {
            row = (1, 0);
        } else if !(1..=64).contains(&stack) || row.0.max(row.1) > Space::MAX_ELEMENTS {
            refuse!(
                "{stack} frames of {space} give a network over {} inputs; use a smaller space",
                Space::MAX_ELEMENTS
            );
        }
        let unchanged = matches!(parts.as_slice(), [part] if part.is_copied() && !precise);
        let (values, bytes) = space.lengths();
        let frame = (values << usize::from(precise), bytes);
        Ok(Self { parts, stack, table, precise, frame, row, embedding, mask_key: None, unchanged })
    }

    /// With `finds_masks`, the `action_mask` in an observation of `env` is obeyed.
    pub(crate) fn for_env(env: &EnvSpec, encoding: Encoding, finds_masks: bool) -> Result<Self> {
        let encoder = Self::new(&env.observation_space, encoding)?;
        let key = finds_masks.then(|| MaskKey::new(&env.observation_space, &env.action_space));
        Ok(Self { mask_key: key.transpose()?, ..encoder })
    }

    /// The network's image inputs. Each is read by the `convs` for one frame's shape, and for
    /// whether it is an image or only a grid of codes.
    pub(crate) fn images(&self, convs: impl Fn([usize; 3], bool) -> Vec<Conv>) -> Vec<Image> {
        let image = |part: &EncodedLeaf| match part.role {
            Role::Image {
                shape: shape @ [channels, height, width], scale, stays_bytes, ..
            } => Some(Image {
                shape: [channels * self.stack, height, width],
                pixels: if stays_bytes { Pixels::Bytes(scale) } else { Pixels::Floats },
                convs: convs(shape, true),
            }),
            Role::Codes(grid @ CodeGrid { shape: [_, height, width], .. }) => {
                let cells = Conv::over_cells(CELL_CHANNELS, grid.cell());
                Some(Image {
                    shape: [self.stack, height, grid.sides()[1]],
                    pixels: Pixels::Bytes(f32::from(HOT).recip()),
                    convs: [vec![cells], convs([CELL_CHANNELS, height, width], grid.is_image)]
                        .concat(),
                })
            }
            _ => None,
        };
        self.parts.iter().filter(|part| part.set.is_none()).filter_map(image).collect()
    }

    /// The network's sets, whose rows go through layers of these `widths`, for a head of `atoms`.
    pub(crate) fn sets(&self, widths: &[usize], atoms: usize) -> Vec<RowSet> {
        let mut sets = Vec::new();
        for part in &self.parts {
            let Some((set, member)) = part.set else { continue };
            if set == sets.len() {
                let scores = usize::from(member.for_actions) * atoms;
                sets.push(RowSet { shape: [0, member.rows], widths: widths.into(), scores });
            }
            sets[set].shape[0] += self.stack * part.width() / member.rows;
        }
        sets
    }

    /// The network's labels, if it has any.
    #[inline]
    pub(crate) fn embedding(&self) -> Option<Embedding> {
        (self.embedding.codes > 0).then_some(self.embedding)
    }

    /// A network's float inputs, and the rows of its embedding.
    pub(crate) fn input_counts(&self) -> [usize; 2] {
        [self.row.0, self.embedding.rows]
    }

    /// The network's plain inputs.
    pub(crate) fn features(&self) -> usize {
        let plain = self
            .parts
            .iter()
            .filter(|part| part.turn() == 2 && !matches!(part.role, Role::Labels { .. }));
        plain.map(|part| part.width() * self.stack).sum()
    }

    /// Encodes `rows` stacked observations that have passed [`check`](Self::check).
    #[inline]
    pub(crate) fn encode<'a>(
        &self,
        raw: Obs<'a>,
        rows: usize,
        scaling: Option<&Scaling>,
        out: &'a mut EncodedRows,
    ) -> Inputs<'a> {
        if scaling.is_some_and(|scaling| !scaling.origin.is_empty()) {
            self.gather_remainders(raw.values, rows, &mut out.remainders);
        }
        let EncodedRows { floats, remainders, bytes, codes } = out;
        if self.unchanged && scaling.is_none() {
            return Inputs { rows, floats: raw.values, bytes: raw.bytes, codes: &[] };
        } else if self.unchanged {
            raw.values.clone_into(floats);
            codes.clear();
        } else {
            floats.clear();
            floats.resize(rows * self.row.0, 0.0);
            bytes.resize(rows * self.row.1, 0);
            codes.resize(rows * self.embedding.codes, 0);
            for row in 0..rows {
                let (floats, bytes) =
                    (&mut floats[row * self.row.0..], &mut bytes[row * self.row.1..]);
                for frame in 0..self.stack {
                    let index = row * self.stack + frame;
                    let (values, pixels) =
                        (&raw.values[index * self.frame.0..], &raw.bytes[index * self.frame.1..]);
                    self.encode_frame(
                        values,
                        pixels,
                        frame,
                        (floats, bytes, &mut codes[row * self.embedding.codes..]),
                    );
                }
            }
        }
        if let Some(scaling) = scaling {
            scaling.apply(floats, remainders);
        }
        Inputs { rows, floats, bytes: if self.unchanged { raw.bytes } else { bytes }, codes }
    }

    /// The floats of one row before scaling, and their remainders if it has any.
    #[inline]
    pub(crate) fn unscaled<'a>(
        &self,
        raw: Obs<'a>,
        out: &'a mut EncodedRows,
    ) -> (&'a [f32], &'a [f32]) {
        if self.unchanged {
            return (raw.values, &[]);
        }
        self.encode(raw, 1, None, out);
        self.gather_remainders(raw.values, 1, &mut out.remainders);
        (&out.floats, &out.remainders)
    }

    /// Lays out the remainders in `values` as rows of floats are, or leaves `out` empty.
    fn gather_remainders(&self, values: &[f32], rows: usize, out: &mut Vec<f32>) {
        out.clear();
        if !self.precise {
            return;
        }
        out.resize(rows * self.row.0, 0.0);
        for (index, frame) in values.chunks_exact(self.frame.0.max(1)).enumerate() {
            let row = &mut out[index / self.stack * self.row.0..];
            for part in self.parts.iter().filter(|part| part.has_remainders()) {
                let remainders = &frame[self.frame.0 / 2..][part.source.clone()];
                self.encode_floats(part, remainders, index % self.stack, row);
            }
        }
    }

    /// Observations of `frames` frames with zeros for their remainders, if they lack those.
    pub(crate) fn with_remainders<'a>(
        &self,
        obs: Obs<'a>,
        frames: usize,
        room: &'a mut Vec<f32>,
    ) -> Obs<'a> {
        if !self.precise || obs.values.is_empty() || 2 * obs.values.len() != frames * self.frame.0 {
            return obs;
        }
        room.clear();
        for frame in obs.values.chunks_exact(self.frame.0 / 2) {
            room.extend(frame.iter().chain(std::iter::repeat_n(&0.0, frame.len())));
        }
        Obs { values: room, ..obs }
    }

    #[inline]
    fn encode_frame(
        &self,
        values: &[f32],
        pixels: &[u8],
        frame: usize,
        (floats, bytes, codes): (&mut [f32], &mut [u8], &mut [u32]),
    ) {
        for part in &self.parts {
            let source = part.source.clone();
            if let Role::Labels { digits, first } = &part.role {
                let (mut first, codes) =
                    (*first as i64, &mut codes[part.start + frame * digits.len()..]);
                for ((digit, &value), code) in digits.iter().zip(&values[source]).zip(codes) {
                    *code = (first + value as i64 - digit.start) as u32;
                    first += digit.size as i64;
                }
            } else if let Role::Codes(grid) = &part.role {
                let out = &mut bytes[part.start + frame * part.width()..];
                if part.in_bytes {
                    grid.encode(&pixels[source], out)
                } else {
                    grid.encode(&values[source], out)
                }
            } else if part.stays_bytes() {
                part.copy(
                    &pixels[source],
                    &mut bytes[part.start + frame * part.source.len()..],
                    |byte| byte,
                );
            } else if part.in_bytes {
                self.encode_floats(part, &pixels[source], frame, floats);
            } else {
                self.encode_floats(part, &values[source], frame, floats);
            }
        }
    }

    #[inline]
    fn encode_floats<T: Copy + Into<f32>>(
        &self,
        part: &EncodedLeaf,
        source: &[T],
        frame: usize,
        row: &mut [f32],
    ) {
        let offset = |digit: &Digit, value: T| (value.into() as i64 - digit.start) as usize;
        match &part.role {
            Role::Digits(digits) if self.table => {
                let append = |state, (digit, &value): (&Digit, &T)| {
                    state * digit.size + offset(digit, value)
                };
                row[0] = digits.iter().zip(source).fold(row[0] as usize, append) as f32;
            }
            Role::Digits(digits) => {
                let mut start = part.start + frame * part.width();
                for (digit, &value) in digits.iter().zip(source) {
                    row[start + offset(digit, value)] = 1.0;
                    start += digit.size;
                }
            }
            role => {
                let scale = if let Role::Image { scale, .. } = role { *scale } else { 1.0 };
                part.copy(source, &mut row[part.start + frame * part.width()..], |value| {
                    value.into() * scale
                });
            }
        }
    }
}

fn check_indexable(space: &Space) -> Result<()> {
    let cure = "use a network, such as the default or the preset `dqn`";
    if let Some(leaf) = space.leaves().iter().find(|leaf| leaf.space.digits().is_none()) {
        refuse!(
            "a table needs a finite space, but `{}` is {}, whose values cannot be counted; {cure}",
            leaf.path,
            leaf.space
        );
    }
    if space.count().is_none_or(|states| states > MAX_STATES) {
        refuse!("a table can index {MAX_STATES} states, and {space} has more; {cure}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_planes_and_then_features_with_frames_side_by_side() {
        let space = Space::Dict(vec![
            ("kind".into(), Space::Discrete { n: 3, start: -1 }),
            ("board".into(), Space::floats(&[1, 2, 2])),
            ("ram".into(), Space::bytes(&[1])),
        ]);
        let encoder = Encoder::new(
            &space,
            Encoding { stack: 2, layout: ImageLayout::ChannelsLast, ..Encoding::default() },
        )
        .unwrap();
        let raw = Obs {
            values: &[-1.0, 1.0, 2.0, 3.0, 4.0, 1.0, 5.0, 6.0, 7.0, 8.0],
            bytes: &[200, 9],
            mask: &[],
        };
        let expected = [1., 3., 2., 4., 5., 7., 6., 8., 1., 0., 0., 0., 0., 1., 200., 9.];
        assert_eq!(encoder.encode(raw, 1, None, &mut EncodedRows::default()).floats, expected);
        assert_eq!(
            (encoder.features(), encoder.images(|_, _| Vec::new())[0].shape),
            (8, [4, 1, 2])
        );
    }

    #[test]
    fn room_that_another_encoder_has_used_leaves_no_trace() {
        let labels = Encoding { embedding_size: 2, ..Encoding::default() };
        let (labels, mut room) =
            (Encoder::new(&Space::discrete(1000), labels).unwrap(), EncodedRows::default());
        assert_eq!(labels.encode((&[7.0]).into(), 1, None, &mut room).codes, [7]);
        let plain = Encoder::new(&Space::floats(&[1]), Encoding::default()).unwrap();
        let scaling = Survey::new(&plain).unwrap().scaling;
        assert!(plain.encode((&[7.0]).into(), 1, Some(&scaling), &mut room).codes.is_empty());
    }

    #[test]
    fn a_table_numbers_its_states_with_the_last_digit_fastest() {
        let space = Space::Tuple(vec![
            Space::Discrete { n: 3, start: 5 },
            Space::bytes(&[1]),
            Space::multi_discrete(&[2]),
        ]);
        let encoder =
            Encoder::new(&space, Encoding { table: true, ..Encoding::default() }).unwrap();
        let raw = Obs { values: &[7.0, 1.0], bytes: &[10], mask: &[] };
        assert_eq!(
            encoder.encode(raw, 1, None, &mut EncodedRows::default()).floats,
            [((2 * 256 + 10) * 2 + 1) as f32]
        );
    }
}
