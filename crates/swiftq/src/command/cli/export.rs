//! `swiftq export`.

use clap::{ArgMatches, Command};

use super::{Host, arguments, output};
use crate::Result;
use crate::error::refuse;

pub(super) fn command() -> Command {
    Command::new("export")
        .about("Write a policy as ONNX, from raw observations to Q-values and the action")
        .arg(arguments::policy())
        .arg(arguments::path_flag("onnx", "FILE", "The file to write").required(true))
}

pub(super) fn run(matches: &ArgMatches, _: &dyn Host) -> Result<()> {
    let path = arguments::path(matches, "onnx").expect("the file is required");
    if path.exists() && !path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx"))
    {
        refuse!(
            "{} exists, and only a file that ends in .onnx is replaced; give another name",
            path.display()
        );
    }
    arguments::load_policy(matches)?.export_onnx(path)?;
    output::print(&format!("Wrote {}", path.display()))
}
