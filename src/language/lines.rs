//! Breaks a paragraph into lines, also in a script that has no spaces.

use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter};

/// Lines of so many columns. A Chinese character takes two.
pub fn line_breaking(columns: usize) -> Options<'static> {
    Options::new(columns).word_separator(WordSeparator::Custom(words)).word_splitter(WordSplitter::NoHyphenation)
}

/// A line may end where Unicode allows it, but not inside an id such as "no-scale".
fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let is_in_id = |at: usize| line[..at].ends_with(['-', '/']) && at < line.len();
    let ends: Vec<usize> = unicode_linebreak::linebreaks(line).map(|(at, _)| at).filter(|&at| !is_in_id(at)).collect();
    Box::new(ends.into_iter().scan(0, |start, end| Some(Word::from(&line[std::mem::replace(start, end)..end]))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_starts_with_a_stop_or_inside_an_id() {
        let lines = textwrap::wrap("注意力，应当稀疏。见 no-scale", line_breaking(6).break_words(false));
        assert_eq!(lines, ["注意", "力，应", "当稀", "疏。见", "no-scale"]);
    }
}
