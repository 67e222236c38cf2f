//! The grids that have a name.

use super::grid::{Rules, Terrain};
use super::{Board, Cell, Grid};

impl Grid {
    /// `grid3x3`, `gridworld`, `gridworld-player` or `cliff`.
    pub fn named(name: &str) -> Option<Self> {
        let open = |rows: usize, columns: usize, start: usize, rules: Rules| {
            let mut cells = vec![Cell::Floor; rows * columns];
            cells[rows * columns - 1] = Cell::Goal;
            Terrain { columns, cells, starts: vec![start], rules, map: None }
        };
        Some(Self::new(match name {
            "grid3x3" => open(3, 3, 0, Rules::THREE_BY_THREE),
            "gridworld" => Board::new(1, 10, 5, 15).ok()?.terrain(),
            "gridworld-player" => {
                let mut terrain = Board::new(0, 10, 5, 6).ok()?.terrain();
                terrain.starts =
                    (0..16).filter(|&cell| terrain.cells[cell] == Cell::Floor).collect();
                terrain
            }
            "cliff" => {
                let mut terrain = open(4, 12, 36, Rules::CLIFF);
                terrain.cells[37..47].fill(Cell::Cliff);
                terrain
            }
            _ => return None,
        }))
    }
}
