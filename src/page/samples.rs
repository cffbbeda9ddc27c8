//! Texts that bring out something in a model.

use super::{Input, InputKind, State};

/// Unrelated words, so that only copying can tell which comes next. The second round stops one word short.
const REPEATED: &str = "river candle seven monkey paper violet engine forest butter window tiger marble \
                        river candle seven monkey paper violet engine forest butter window tiger";

/// Each with what follows it for a model that fills in words.
const SEVERAL: [(&str, &str); 4] = [
    ("The capital of France is", "."),
    ("She opened the door and turned on the", "."),
    ("After a long day at work, he finally went to", "."),
    ("One, two, three, four,", ", six."),
];

#[derive(Debug, Clone, PartialEq)]
pub enum Sample {
    /// It shows induction heads.
    Repeated,
    /// A sentence with a gap, which this mask token fills.
    Gap(String),
    /// A task for a model with a decoder.
    Translation,
    /// A batch. Each text has a gap, if the model has a mask token.
    Several(Option<String>),
}

impl Sample {
    pub(super) fn text(&self) -> String {
        let with_gap = |(start, end): (&str, &str), mask: &str| format!("{start} {mask}{end}");
        match self {
            Self::Repeated => REPEATED.to_owned(),
            Self::Translation => "translate English to German: The old house has a small garden.".to_owned(),
            Self::Gap(mask) => with_gap(SEVERAL[1], mask),
            Self::Several(Some(mask)) => SEVERAL.map(|parts| with_gap(parts, mask)).join("\n"),
            Self::Several(None) => SEVERAL.map(|(start, _)| start).join("\n"),
        }
    }
}

impl State {
    pub(super) fn use_sample(&mut self, sample: &Sample) {
        let before = self.tabs.input().clone();
        self.set_input(Input {
            kind: InputKind::Text,
            text: sample.text(),
            one_text: false,
            paired: false,
            target: String::new(),
            ..before
        });
    }
}
