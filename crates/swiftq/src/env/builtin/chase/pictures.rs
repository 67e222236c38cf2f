//! The game as the agent sees it, and as people do.

use std::sync::LazyLock;

use super::{Chase, MAZE, SIDE, Spot};
use crate::env::Frame;
use crate::env::builtin::canvas::{BLUE, Canvas, GOLD, INK, PAPER, Point, RED};

const CELL: usize = 6;
/// The agent's view holds the whole maze, this many pixels a side.
pub(super) const VIEW: usize = CELL * MAZE.len();

/// A grey level, and which pixels of a cell have it. None has a front or a back.
type Sprite = (u8, [u8; CELL]);
const PELLET: Sprite = (160, [0, 0b001100, 0b011110, 0b011110, 0b001100, 0]);
const PLAYER: Sprite = (110, [0b001100, 0b011110, 0b111111, 0b111111, 0b011110, 0b001100]);
const GHOST: Sprite = (255, [0b111111; CELL]);
const WALL_GREY: u8 = 70;

/// Each row of the maze's pixels twice over, so that a scrolled row is one slice.
static WALLS: LazyLock<[[u8; 2 * VIEW]; MAZE.len()]> = LazyLock::new(|| {
    MAZE.map(|row| std::array::from_fn(|x| WALL_GREY * u8::from(row[x % VIEW / CELL] == b'#')))
});

/// Adds the view to `bytes`. It scrolls to keep the player in the middle, so what a network learns
/// in one part of the maze holds in the rest.
pub(super) fn grey_view(game: &Chase, bytes: &mut Vec<u8>) {
    let pixel = |half_cells: u8| usize::from(half_cells) * CELL / 2;
    let scroll = |player: u8| (pixel(player) + (VIEW + CELL) / 2) % VIEW;
    let (top, left, start) = (scroll(game.player.row), scroll(game.player.column), bytes.len());
    for y in 0..VIEW {
        bytes.extend_from_slice(&WALLS[(top + y) % VIEW / CELL][left..left + VIEW]);
    }
    let mut stamp = |spot: Spot, (grey, shape): Sprite| {
        for (down, bits) in shape.into_iter().enumerate() {
            let row = start + (pixel(spot.row) + down + VIEW - top) % VIEW * VIEW;
            for right in (0..CELL).filter(|right| bits >> right & 1 == 1) {
                bytes[row + (pixel(spot.column) + right + VIEW - left) % VIEW] = grey;
            }
        }
    };
    game.pellets.iter().for_each(|&pellet| stamp(pellet, PELLET));
    stamp(game.player, PLAYER);
    game.ghosts.iter().for_each(|ghost| stamp(ghost.spot, GHOST));
}

const HALF_CELL: f64 = 30.0;

/// The maze in colour, held still.
pub(super) fn portrait(game: &Chase) -> Frame {
    let (side, size) = (2.0 * HALF_CELL, f64::from(SIDE) * HALF_CELL);
    let mut canvas = Canvas::new(size as usize, size as usize, INK);
    let centre =
        |spot: Spot| (f64::from(spot.column + 1) * HALF_CELL, f64::from(spot.row + 1) * HALF_CELL);
    // Whatever crosses the right or bottom edge comes back on the other side.
    let copies = |spot: Spot| {
        let (x, y) = centre(spot);
        [(x, y), (x - size, y), (x, y - size)]
    };
    for (row, cells) in MAZE.iter().enumerate() {
        for column in (0..cells.len()).filter(|&column| cells[column] == b'#') {
            let (left, top) = (column as f64 * side, row as f64 * side);
            canvas.rectangle((left, top), (left + side, top + side), BLUE);
        }
    }
    game.pellets.iter().for_each(|&pellet| canvas.disc(centre(pellet), 8.0, PAPER));
    canvas.disc(centre(game.player), 24.0, GOLD);
    for middle in game.ghosts.iter().flat_map(|ghost| copies(ghost.spot)) {
        draw_ghost(&mut canvas, middle);
    }
    canvas.finish()
}

fn draw_ghost(canvas: &mut Canvas, (x, y): Point) {
    canvas.disc((x, y - 2.0), 21.0, RED);
    for fold in [-14.0, 0.0, 14.0] {
        canvas.rod((x + fold, y), (x + fold, y + 16.0), 7.0, RED);
    }
    for eye in [-9.0, 9.0] {
        canvas.disc((x + eye, y - 5.0), 6.5, PAPER);
        canvas.disc((x + eye, y - 5.0), 3.0, INK);
    }
}
