//! The command line of `attnscope check`. The Python package and the npm package only find and read the files.

use lexopt::{Arg, Parser, ValueExt};

use super::check::{CheckOptions, check};
use crate::diagnosis::Level;
use crate::error::{Error, Result, fail};
use crate::formats::File;
use crate::language::t;
use crate::limits;

pub const USAGE: &str = "Usage: attnscope check [OPTIONS] FILE...
Judges saved attention, or explains weights, input and attention. A folder stands for the files in it.

  --json                 print the result as JSON
  --allow-warnings       let only errors set the exit status
  --causal, --no-causal  whether later tokens should be hidden
  --axes LETTERS         the axes of saved attention, such as LBHQK
  --heads NUMBER         the heads of the weights, or of each layer in one long list of maps
  --language CODE        the language of the findings: en or zh

The exit status is 0 if no fault is found, 1 if one is, and 2 if the files cannot be checked.";

#[derive(Debug, Default)]
pub struct Command {
    /// Empty if only the usage was asked for.
    pub paths: Vec<String>,
    pub language: Option<String>,
    options: CheckOptions,
    prints_json: bool,
    allows_warnings: bool,
}

impl Command {
    /// `arguments` are what follows "check".
    pub fn parse(arguments: &[String]) -> Result<Self> {
        Self::read(Parser::from_args(arguments)).map_err(|error| Error::InvalidInput(format!("{error}\n{USAGE}")))
    }

    fn read(mut parser: Parser) -> std::result::Result<Self, lexopt::Error> {
        let mut command = Self::default();
        while let Some(argument) = parser.next()? {
            match argument {
                Arg::Long("json") => command.prints_json = true,
                Arg::Long("allow-warnings") => command.allows_warnings = true,
                Arg::Long("causal") => command.options.causal = Some(true),
                Arg::Long("no-causal") => command.options.causal = Some(false),
                Arg::Long("axes") => command.options.axes = Some(parser.value()?.string()?),
                Arg::Long("heads") => command.options.heads = Some(parser.value()?.parse()?),
                Arg::Long("language") => command.language = Some(parser.value()?.string()?),
                Arg::Long("help") | Arg::Short('h') => return Ok(Self::default()),
                Arg::Value(path) => command.paths.push(path.string()?),
                other => return Err(other.unexpected()),
            }
        }
        if command.paths.is_empty() { Err(t("Name the files to check.").into()) } else { Ok(command) }
    }

    /// What to print, and the exit status.
    pub fn run(self, files: Vec<File>) -> Result<(String, u8)> {
        if self.paths.is_empty() {
            return Ok((USAGE.to_owned(), 0));
        }
        let language = crate::Language::named(self.language.as_deref().unwrap_or("en"))?;
        let checked = language.during(|| check(files, self.options))?;
        let passes = checked.level == Level::Ok || (checked.level == Level::Warning && self.allows_warnings);
        let text = if self.prints_json { checked.json } else { checked.text.trim_end().to_owned() };
        Ok((text, u8::from(!passes)))
    }
}

/// Refuses files, each given as its name and its size, that are too large to be read whole.
pub fn check_sizes(files: &[(String, u64)]) -> Result<()> {
    let total: u64 = files.iter().map(|(_, size)| size).sum();
    let Some((largest, _)) = files.iter().max_by_key(|(_, size)| size) else { return Ok(()) };
    let [size, limit] = limits::readable_apart(total, limits::FILE_BYTES);
    match files.len() {
        _ if total <= limits::FILE_BYTES => Ok(()),
        1 => fail!(TooLarge, "{largest}: it takes {size}, and the limit is {limit}.", largest, size, limit),
        _ => fail!(
            TooLarge,
            "{largest}: it takes {size} with the other files, and the limit is {limit}.",
            largest,
            size,
            limit
        ),
    }
}
