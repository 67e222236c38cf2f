//! Reads a grid from a text map.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::grid::{Rules, Terrain};
use super::{Cell, Direction, Grid};
use crate::error::{refuse, suggestion};
use crate::{Error, Result};

const MAX_SIDE: usize = 256;
const MAX_BYTES: usize = 1 << 20;
const MAX_REWARD: f64 = 1e6;
const KEY: &str = "`.` is floor, `#` a wall, `S` a start, `G` a goal and `P` a pit, with no spaces \
                   between them; a comment starts with `;` or `//`";

/// In the order in which they are written back. Steps cost so little that at a gamma of 0.99 or
/// less, no walk is long enough to make a pit the better choice.
const SETTINGS: [(&str, f64); 4] =
    [("slip", 0.0), ("step_reward", -0.01), ("goal_reward", 1.0), ("pit_reward", -1.0)];

impl Grid {
    /// Reads the text map in a file. See [`parse`](Self::parse).
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::Input(Error::io("read the map", path)(error).to_string()))?;
        Self::parse(&String::from_utf8_lossy(&bytes))
            .map_err(|error| Error::Input(format!("{}: {error}", path.display())))
    }

    /// Reads a text map of up to 256 by 256 cells: `.` is floor, `#` a wall, `S` a start, `G` a goal
    /// and `P` a pit. Other lines may set `slip`, `step_reward`, `goal_reward` and `pit_reward`.
    /// A comment starts with `;` or `//`.
    ///
    /// ```
    /// let grid = swiftq::env::builtin::Grid::parse("slip = 0.2\nS..G\n.P#.")?;
    /// assert_eq!((grid.rows(), grid.columns()), (2, 4));
    /// # Ok::<(), swiftq::Error>(())
    /// ```
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            refuse!("a map can be at most 1 MiB of text, and {MAX_SIDE} by {MAX_SIDE} cells");
        }
        let mut map = Map::default();
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (line, number) in lines.zip(1..) {
            let comment = [";", "//"].iter().filter_map(|mark| line.find(mark)).min();
            let line = line[..comment.unwrap_or(line.len())].trim();
            match line.split_once(['=', ':']) {
                _ if line.is_empty() => Ok(()),
                Some((name, value)) if name.starts_with(char::is_alphabetic) => {
                    map.set(name.trim(), value.trim())
                }
                _ => map.add_row(line, number),
            }
            .map_err(|error| Error::Input(format!("line {number}: {error}")))?;
        }
        map.finish()
    }
}

#[derive(Default)]
struct Map {
    settings: [Option<f64>; SETTINGS.len()],
    columns: usize,
    cells: Vec<Cell>,
    starts: Vec<usize>,
    /// Each row's line number.
    lines: Vec<usize>,
    /// The rows, without anything that makes no difference.
    text: String,
}

impl Map {
    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let names = SETTINGS.map(|(name, _)| name);
        let Some(index) = names.iter().position(|known| known.eq_ignore_ascii_case(name)) else {
            refuse!(
                "`{name:.40}` is not a setting{}; a comment starts with `;` or `//`",
                suggestion(name, names)
            );
        };
        let name = names[index];
        let (low, high) = if name == "slip" { (0.0, 1.0) } else { (-MAX_REWARD, MAX_REWARD) };
        let Some(number) = value.parse().ok().filter(|number| (low..=high).contains(number)) else {
            refuse!(
                "`{name}` must be a number from {low} to {high}, such as 0.2, not `{value:.40}`"
            );
        };
        if self.settings[index].replace(number).is_some() {
            refuse!("`{name}` is set twice; keep one");
        }
        Ok(())
    }

    fn add_row(&mut self, row: &str, line: usize) -> Result<()> {
        for (column, symbol) in row.chars().enumerate() {
            let cell = match symbol.to_ascii_uppercase() {
                '.' => Cell::Floor,
                '#' => Cell::Wall,
                'P' => Cell::Pit,
                'G' => Cell::Goal,
                'S' => {
                    self.starts.push(self.cells.len());
                    Cell::Floor
                }
                '\0' | char::REPLACEMENT_CHARACTER => {
                    refuse!("this is not UTF-8 text; save the map as plain text in UTF-8")
                }
                _ => refuse!(
                    "cell {} is {symbol:?}, but {KEY}, and a setting reads like `slip = 0.2`",
                    column + 1
                ),
            };
            self.cells.push(cell);
        }
        if row.len() > MAX_SIDE || self.lines.len() == MAX_SIDE {
            refuse!("a map can be at most {MAX_SIDE} by {MAX_SIDE} cells");
        }
        if let Some(first) = self.lines.first().filter(|_| row.len() != self.columns) {
            refuse!(
                "this row has {} cells, but the one on line {first} has {}; make them all equally long",
                row.len(),
                self.columns
            );
        }
        self.columns = row.len();
        self.lines.push(line);
        self.text += &(row.to_ascii_uppercase() + "\n");
        Ok(())
    }

    fn finish(self) -> Result<Grid> {
        let Self { settings, columns, cells, starts, lines, text } = self;
        let (Some(first), Some(last)) = (lines.first(), lines.last()) else {
            refuse!("the map has no rows; {KEY}");
        };
        let place = if first == last {
            format!("line {first}")
        } else {
            format!("lines {first} to {last}")
        };
        if starts.is_empty() {
            refuse!("{place}: the map has no start; mark a cell with `S`");
        }
        if !cells.contains(&Cell::Goal) {
            refuse!("{place}: the map has no goal; mark a cell with `G`");
        }
        let [slip, step_reward, goal_reward, pit_reward] =
            std::array::from_fn(|index| settings[index].unwrap_or(SETTINGS[index].1));
        let floor = cells.iter().filter(|&&cell| cell == Cell::Floor).count() as u64;
        let rules = Rules {
            slip,
            step_reward,
            goal_reward,
            pit_reward,
            time_limit: Rules::GRIDWORLD.time_limit.max(4 * floor),
            planes: false,
            ..Rules::GRIDWORLD
        };
        let given = SETTINGS.iter().zip(settings);
        let given = given.filter_map(|((name, _), value)| Some(format!("{name} = {}\n", value?)));
        let map = Some(given.chain([text]).collect());
        let grid = Grid::new(Terrain { columns, cells, starts, rules, map });
        if let Some(start) = stranded_start(&grid) {
            let (line, cell) = (lines[start / columns], start % columns + 1);
            refuse!(
                "line {line}: no goal can be reached from the start in cell {cell}; open a path"
            );
        }
        Ok(grid)
    }
}

/// A start that walls and pits cut off from every goal.
fn stranded_start(grid: &Grid) -> Option<usize> {
    let mut reached: Vec<bool> = grid.cells().iter().map(|&cell| cell == Cell::Goal).collect();
    let mut pending: Vec<usize> = (0..reached.len()).filter(|&cell| reached[cell]).collect();
    while let Some(cell) = pending.pop() {
        for next in Direction::ALL.into_iter().filter_map(|way| grid.neighbour(cell, way)) {
            if grid.cells()[next] == Cell::Floor && !std::mem::replace(&mut reached[next], true) {
                pending.push(next);
            }
        }
    }
    grid.starts().iter().copied().find(|&start| !reached[start])
}
