//! Text maps, as people write and save them.

use proptest::prelude::*;
use swiftq::Env;
use swiftq::env::builtin::{self, Grid};
use swiftq::env::{EnvSpec, IntoEnvSource};

use crate::{assert_near, assert_refused, seeded};

const CLEAN: &str = "slip = 0.2\nS..#\n.P.G\n";

fn spec_of(file: &str, bytes: &[u8]) -> swiftq::Result<EnvSpec> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(file);
    std::fs::write(&path, bytes).unwrap();
    Ok(path.to_str().unwrap().into_source()?.spec().clone())
}

#[test]
fn how_a_map_is_saved_makes_no_difference() {
    for text in [
        CLEAN,
        "\u{feff}slip = 0.2\r\nS..#\r\n.P.G",
        "slip = 0.2\rS..#\r.P.G\r",
        "; my maze: v2\n\n  s..#  // top\n\n  .p.g\t\nSLIP:.20 ; icy\n\n",
    ] {
        for file in ["maze.txt", "MAZE.TXT", "maze"] {
            assert_eq!(spec_of(file, text.as_bytes()).unwrap().map.as_deref(), Some(CLEAN));
        }
    }
}

#[test]
fn a_saved_spec_needs_no_file() {
    let spec = spec_of("maze.txt", CLEAN.as_bytes()).unwrap();
    assert_eq!(builtin::from_spec(&spec).unwrap().unwrap().spec(), &spec);
    assert_eq!(Grid::from_spec(&spec).unwrap().unwrap().columns(), 4);
    assert_refused(builtin::find(&spec.name.unwrap()), "cannot read the map");
    assert_refused(builtin::find("missing.TXT"), "missing.TXT");
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (text, words) in [
        ("", "no rows"),
        ("; empty\n...\n..G", "lines 2 to 3: the map has no start"),
        ("S..", "line 1: the map has no goal"),
        ("S..\n\n.G", "line 3: this row has 2 cells, but the one on line 1 has 3"),
        ("S..\n.xG", "line 2: cell 2 is 'x'"),
        ("S . G", "line 1: cell 2 is ' '"),
        ("# my maze\nS.G", "a comment starts with"),
        ("..G\n##P\n.S.", "line 3: no goal can be reached"),
        ("slip = 20%\nSG", "line 1: `slip` must be a number from 0 to 1"),
        ("SG\nslip = nan", "line 2: `slip` must be"),
        ("slipp = 0.1\nSG", "the nearest is `slip`"),
        ("slip = 0\nslip = 1\nSG", "line 2: `slip` is set twice"),
        (&format!("SG{}", ".".repeat(255)), "at most 256 by 256"),
        (&"SG\n".repeat(257), "line 257"),
        (&" ".repeat(2 << 20), "1 MiB"),
    ] {
        assert_refused(spec_of("maze.txt", text.as_bytes()), words);
    }
    assert_refused(spec_of("maze.txt", b"\xff\xfeS\0G\0"), "UTF-8");
}

#[test]
fn a_far_goal_still_beats_a_near_pit() {
    let grid = Grid::parse(&format!("PS{}G", ".".repeat(149))).unwrap();
    let mdp = grid.mdp(0.99).unwrap();
    let score = mdp.expected_return(&mdp.solve().unwrap().policy, grid.time_limit().unwrap());
    assert_near(score.unwrap(), 1.0 - 1.49, 1e-9);
}

#[test]
fn the_largest_map_is_read_and_drawn() {
    let text = format!("S{}G\n", ".".repeat(254)).repeat(256);
    assert_eq!(Grid::parse(&text).unwrap().render().unwrap().width, 768);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_text_is_refused_or_gives_a_grid_that_solves(text in prop_oneof![
        "\\PC{0,40}",
        "([SGPsg#. ;/=:é\u{feff}\r\n]|slip|goal_reward|0\\.5|1e999){0,20}",
        "(slip=(0|1|0\\.3)\n)?([SGP#.]{3}\r?\n){1,4}",
    ]) {
        if let Ok(grid) = Grid::parse(&text) {
            prop_assert!(grid.mdp(0.9)?.solve()?.start_value.abs() <= 5.0);
        }
    }
}
