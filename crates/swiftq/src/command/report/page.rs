//! A page of words, tables and pictures, written as HTML or for a terminal.

use std::fmt;
use std::path::{Path, PathBuf};

use maud::{DOCTYPE, Html, html};

use super::text::printable;
use crate::{Error, Result};

/// The folder beside a page that holds each of its pictures as a file.
const PLOTS: &str = "plots";
/// Even if markup did slip into a page, it could neither run nor fetch anything.
const CONTENT_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src 'self' file: data:";

pub(crate) struct Page {
    title: String,
    subtitle: String,
    blocks: Vec<PageBlock>,
}

enum PageBlock {
    Heading(String),
    Text(String),
    /// Something that should not be missed.
    Note(String),
    Equation(String),
    Command(String),
    /// Large values, each under its name.
    Tiles(Vec<(&'static str, String)>),
    /// Many small names and values.
    Settings(Vec<(String, String)>),
    /// The first row is the heading, and the first column names the others.
    Table(Vec<Vec<String>>),
    Figures(Vec<Figure>),
}

struct Figure {
    /// The name of its file.
    file: String,
    caption: String,
    picture: Picture,
}

enum Picture {
    Svg(String),
    Gif(Vec<u8>),
}

impl Page {
    pub(crate) fn new(title: impl Into<String>, subtitle: impl Into<String>) -> Self {
        Self { title: title.into(), subtitle: subtitle.into(), blocks: Vec::new() }
    }

    pub(crate) fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(PageBlock::Heading(text.into()));
    }

    pub(crate) fn text(&mut self, text: impl Into<String>) {
        self.blocks.push(PageBlock::Text(text.into()));
    }

    pub(crate) fn note(&mut self, text: impl Into<String>) {
        self.blocks.push(PageBlock::Note(text.into()));
    }

    pub(crate) fn equation(&mut self, text: impl Into<String>) {
        self.blocks.push(PageBlock::Equation(text.into()));
    }

    /// Adds a shell command, whose words must be quoted already.
    pub(crate) fn command(&mut self, text: impl Into<String>) {
        self.blocks.push(PageBlock::Command(text.into()));
    }

    pub(crate) fn tiles(&mut self, tiles: Vec<(&'static str, String)>) {
        self.blocks.push(PageBlock::Tiles(tiles));
    }

    pub(crate) fn settings(&mut self, settings: Vec<(String, String)>) {
        self.blocks.push(PageBlock::Settings(settings));
    }

    pub(crate) fn table(&mut self, heading: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let heading = heading.iter().map(|&name| name.to_owned()).collect();
        self.blocks.push(PageBlock::Table([heading].into_iter().chain(rows).collect()));
    }

    /// Adds a picture from [`draw`](super::draw). `name` becomes a file's, so it is never a user's text.
    pub(crate) fn figure(&mut self, name: &str, svg: String, caption: impl Into<String>) {
        self.picture(format!("{name}.svg"), Picture::Svg(svg), caption.into());
    }

    pub(crate) fn animation(&mut self, name: &str, gif: Vec<u8>, caption: impl Into<String>) {
        self.picture(format!("{name}.gif"), Picture::Gif(gif), caption.into());
    }

    fn picture(&mut self, file: String, picture: Picture, caption: String) {
        let figure = Figure { file, caption, picture };
        match self.blocks.last_mut() {
            Some(PageBlock::Figures(figures)) => figures.push(figure),
            _ => self.blocks.push(PageBlock::Figures(vec![figure])),
        }
    }

    /// Writes it to `folder` under `name`, with its pictures, and gives its path. All of this can be
    /// made again, so nothing waits for the disk.
    pub(crate) fn save(&self, folder: &Path, name: &str) -> Result<PathBuf> {
        let write =
            |path: &Path, bytes| std::fs::write(path, bytes).map_err(Error::io("write", path));
        let (plots, path, html) = (folder.join(PLOTS), folder.join(name), self.html());
        std::fs::create_dir_all(&plots).map_err(Error::io("create", &plots))?;
        // The pictures of the page that this replaces would otherwise pass for current ones.
        let earlier = std::fs::read_to_string(&path).unwrap_or_default();
        for link in earlier.split(&format!("<a href=\"{PLOTS}/")).skip(1) {
            if let Some(file) = link.split('"').next().and_then(|file| Path::new(file).file_name())
            {
                let _ = std::fs::remove_file(plots.join(file));
            }
        }
        for block in &self.blocks {
            let PageBlock::Figures(figures) = block else { continue };
            for Figure { file, picture, .. } in figures {
                match picture {
                    Picture::Svg(svg) => write(&plots.join(file), svg.as_bytes())?,
                    Picture::Gif(gif) => write(&plots.join(file), gif)?,
                }
            }
        }
        write(&path, html.as_bytes())?;
        Ok(path)
    }

    fn html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
                    title { (self.title) " · swiftq" }
                    style { (Html::from_already_escaped_const(include_str!("page.css"))) }
                }
                body {
                    header { h1 { (self.title) } p { (self.subtitle) } }
                    main { @for block in &self.blocks { (block.html()) } }
                    footer { "Made by swiftq " (env!("CARGO_PKG_VERSION")) }
                }
            }
        };
        page.into_string()
    }
}

impl PageBlock {
    fn html(&self) -> Html {
        html! {
            @match self {
                Self::Heading(text) => h2 { (text) },
                Self::Text(text) => p { (text) },
                Self::Note(text) => p.note { (text) },
                Self::Equation(text) => p.equation { (text) },
                Self::Command(text) => pre { code { (text) } },
                Self::Tiles(tiles) => dl.tiles {
                    @for (name, value) in tiles { div { dt { (name) } dd { (value) } } }
                },
                Self::Settings(settings) => dl.settings {
                    @for (name, value) in settings { div { dt { (name) } dd { (value) } } }
                },
                Self::Table(rows) => div.table { table {
                    thead { tr { @for name in &rows[0] { th { (name) } } } }
                    tbody { @for row in &rows[1..] { tr { @for cell in row { td { (cell) } } } } }
                } },
                Self::Figures(figures) => div.figures { @for figure in figures { (figure.html()) } },
            }
        }
    }
}

impl Figure {
    fn html(&self) -> Html {
        let link = format!("{PLOTS}/{}", self.file);
        html! {
            figure {
                @match &self.picture {
                    // The plotting library has escaped the text in it.
                    Picture::Svg(svg) => div role="img" aria-label=(self.caption) { (Html::from_already_escaped(svg.clone())) },
                    Picture::Gif(_) => img src=(link) alt=(self.caption);,
                }
                figcaption { (self.caption) " " a href=(link) { (self.file) } }
            }
        }
    }
}

/// Its words and tables, for a terminal.
impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}\n{}",
            console::style(printable(&self.title)).bold(),
            wrap(&self.subtitle, "")
        )?;
        for block in &self.blocks {
            match block {
                PageBlock::Heading(text) => {
                    writeln!(f, "\n{}", console::style(printable(text)).bold())?
                }
                PageBlock::Text(text) => writeln!(f, "\n{}", wrap(text, ""))?,
                PageBlock::Note(text) => writeln!(f, "\n{}", wrap(text, "> "))?,
                PageBlock::Equation(text) | PageBlock::Command(text) => {
                    writeln!(f)?;
                    text.lines().try_for_each(|line| writeln!(f, "    {}", printable(line)))?;
                }
                PageBlock::Table(rows) => write!(f, "\n{}", columns(rows))?,
                PageBlock::Tiles(_) | PageBlock::Settings(_) | PageBlock::Figures(_) => {}
            }
        }
        Ok(())
    }
}

fn wrap(text: &str, prefix: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split(' ') {
        match lines.last_mut().filter(|line| line.chars().count() + word.chars().count() < 80) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(format!("{prefix}{word}")),
        }
    }
    lines.join("\n")
}

fn columns(rows: &[Vec<String>]) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let cell = |(column, text): (usize, &String)| match column {
        0 => format!("  {:<1$}", printable(text), width(0)),
        _ => format!("  {:>1$}", printable(text), width(column)),
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<String>() + "\n").collect()
}
