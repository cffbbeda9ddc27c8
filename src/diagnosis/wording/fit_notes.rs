//! What `explain` had to assume, and what it could not see, in words.

use super::explanation::{layer_range, percent};
use super::{cause_name, list, with_suspects};
use crate::config::{Cause, Positions};
use crate::diagnosis::evidence::Suspects;
use crate::diagnosis::explain::{Account, NanSource, Note, Table};
use crate::diagnosis::{Finding, Rule};
use crate::model::positions::PAPERS_BASE;

/// `None` for a note that would only distract from a named mistake.
pub fn finding(note: &Note, account: &Account) -> Option<Finding> {
    let fitted = |message: String, advice: &str| Finding::new(Rule::Fitted, message, advice);
    let doubt = |message: String, advice: &str| Finding::new(Rule::FitInDoubt, message, advice);
    let is_at_fault = !account.named.is_empty() || account.leftover.is_some();
    Some(match note {
        Note::Undetermined(_) | Note::NormsAlike | Note::NoPadding | Note::NoOutput if is_at_fault => return None,
        Note::Undetermined(choices) => {
            let names: Vec<String> = choices.iter().map(|choice| choice.name().to_owned()).collect();
            fitted(
                format!("Other values of {} fit these numbers as well.", list(&names, "and")),
                "Set them yourself before you run the model on another input.",
            )
        }
        Note::Invisible(causes) => invisible(causes),
        Note::NormsAlike => fitted(
            "A layer's two norms have equal weights, so using one in the other's place would not show.".to_owned(),
            "Norms start out equal. Check again after a few steps of training.",
        ),
        Note::NoPadding => fitted(
            "No token is padding, so the padding mask was not put to the test.".to_owned(),
            "Run a batch whose items differ in length, and save its attention_mask.",
        ),
        Note::PaddingGuessed => fitted(
            "No mask was saved, so the last tokens that no query sees were taken for padding.".to_owned(),
            "Save the attention_mask to have checked that those are the right tokens.",
        ),
        Note::NoOutput => fitted(
            "No output was saved, so what the last layer does after its softmax is unchecked.".to_owned(),
            "Save the encoder's output beside the maps, under “output”.",
        ),
        Note::OutputNotCompared(shape) => fitted(
            format!("The output has shape {shape:?}, which is not one state for each token, so it was not compared."),
            "Save the encoder's output from before any pooling or task head.",
        ),
        Note::OutputBeforeFinalNorm => doubt(
            "The output is that of the last layer. The weights have a final norm, which played no part in it."
                .to_owned(),
            "That is right if you saved the output before that norm. Otherwise your code never applies it.",
        ),
        Note::MapsAveraged => fitted(
            format!("Each map is the mean of {} heads.", account.config.heads),
            "nn.MultiheadAttention gives each head's own with average_attn_weights=False.",
        ),
        Note::SomeLayers(layers) => fitted(
            format!("The maps were read as those of {}, out of {} layers.", layer_range(layers), account.config.layers),
            "With every layer's maps, all are checked, and a mistake can be placed.",
        ),
        Note::TokensFirst { tokens, items } => tokens_first(*tokens, *items),
        Note::VectorsAsEmbeddings => fitted(
            format!("Before layer 0, the vectors {}.", before_layers(account)),
            "The fitted model takes vectors from after that.",
        ),
        Note::Projected(name) => fitted(
            format!("The vectors were sent through {name} first."),
            "The fitted model takes vectors from after that.",
        ),
        Note::SinesBeforeCosines => fitted(
            "The sinusoids have all sines before all cosines.".to_owned(),
            "That is as good as the paper's order. The fitted model holds them as a table.",
        ),
        Note::SavedTable(table) => saved_table(*table).filter(|finding| finding.is_fault() || !is_at_fault)?,
        Note::Roles(changes) => fitted(
            format!("The weights fit with {}.", list(changes, "and")),
            "Names and shapes could not show that. Give these roles when you load the weights by themselves.",
        ),
        Note::Coarse(_) if account.notes.contains(&Note::Scatter) => return None,
        Note::Coarse(allowed) => fitted(
            format!(
                "The maps were saved in 16 bits, so a difference below {} of the scores' size cannot be seen.",
                percent(*allowed)
            ),
            "Run the model in float32 for a closer check.",
        ),
        Note::Scatter => doubt(
            "The numbers scatter around ours by more than float32 allows, so a small mistake could hide in them."
                .to_owned(),
            "Autocast, TF32, or weights from another step of training do that. Save all three files from one run in \
             float32 on the CPU to be sure.",
        ),
        Note::BothNan => Finding::new(
            Rule::NonFinite,
            "A correct encoder gives the same NaN from these weights, so the code cannot be judged.".to_owned(),
            "Check the weights with torch.isfinite. If training put NaN there, start again with a lower learning rate.",
        ),
        Note::HiddenByNan(source) => hidden_by_nan(*source),
        Note::AgreesWithOtherOptions { changes } => {
            let values: Vec<String> =
                changes.iter().map(|(choice, value)| format!("{} {value}", choice.name())).collect();
            doubt(
                format!(
                    "A correct encoder with {} does give your numbers, and you said otherwise.",
                    list(&values, "and")
                ),
                "Either your code is not built as you meant it to be, or that setting is wrong.",
            )
        }
    })
}

/// `None` for the usual sinusoids.
fn saved_table(table: Table) -> Option<Finding> {
    let unseen = "A table that is saved with the weights is added as it is, so the fit cannot show a mistake in it.";
    Some(match table {
        Table::EqualRows => Finding::new(
            Rule::NoPositions,
            "Your table of positions has the same vector for every place, so the model cannot tell where a token stands."
                .to_owned(),
            "That is right only for a learned table that starts at zero, before training. Otherwise look at the lines \
             that should fill it.",
        ),
        Table::OtherFormula => {
            let message = "Your table of positions follows a formula, but not that of the paper's sinusoids.";
            let advice = format!(
                "{unseen} Unless you meant another formula, check its signs, brackets and divisions: column 2i should \
                 be sin(pos / 10000 ** (2 * i / d_model)), and the next column the cosine of the same angle."
            );
            Finding::new(Rule::FitInDoubt, message.to_owned(), advice)
        }
        Table::Sinusoids { base: PAPERS_BASE } => return None,
        Table::Sinusoids { base } => Finding::new(
            Rule::Fitted,
            format!("Your table of positions holds sinusoids with base {base}, where the paper has {PAPERS_BASE}."),
            "That works too. If you did not mean it, check the exponent, which is 2i / d_model.",
        ),
        Table::Other => Finding::new(
            Rule::Fitted,
            "Your table of positions does not hold the usual sinusoids, so it was taken for a learned one.".to_owned(),
            format!("{unseen} If your code computes the table, check its formula."),
        ),
    })
}

fn invisible(causes: &[Cause]) -> Finding {
    // If not even the scale shows, the maps say nearly nothing about the code.
    let rule = if causes.contains(&Cause::NoScale) { Rule::FitInDoubt } else { Rule::Fitted };
    let names: Vec<String> = causes.iter().map(|&cause| cause_name(cause)).collect();
    Finding::new(
        rule,
        format!("These numbers would be the same with {}.", list(&names, "or")),
        "A longer input, every layer's maps and the output leave less unseen.",
    )
}

fn tokens_first(tokens: usize, items: usize) -> Finding {
    let rule = if tokens > items { Rule::Fitted } else { Rule::FitInDoubt };
    let finding = Finding::new(
        rule,
        format!(
            "Attention runs along the input's first axis, so it was read as {tokens} tokens in a batch of {items}."
        ),
        "That is PyTorch's default. If you meant the first axis for the batch, the layers need batch_first=True.",
    );
    Finding { alternatives: vec![Cause::BatchFirst], ..finding }
}

fn before_layers(account: &Account) -> String {
    let config = &account.config;
    let steps = [
        (config.scale_embedding, "are multiplied by √d_model"),
        (config.positions == Positions::Sinusoidal, "get sinusoids"),
        (config.positions == Positions::Learned, "get a table of positions"),
        (config.architecture.token_types > 0, "get a segment's vector"),
        (config.architecture.embedding_norm, "are normalised"),
    ];
    let taken: Vec<String> =
        steps.iter().filter(|(is_taken, _)| *is_taken).map(|(_, step)| (*step).to_owned()).collect();
    list(&taken, "and")
}

fn hidden_by_nan(source: NanSource) -> Finding {
    let (what, layer, suspects) = match source {
        NanSource::Input => ("What enters layer 0 holds NaN or infinity".to_owned(), 0, Cause::NanInput.into()),
        NanSource::EmptyItem(item) => {
            (format!("Item {item} is all padding, so its rows have no key and are NaN"), 0, Cause::MaskedRow.into())
        }
        NanSource::Unknown { layer } => (
            format!("All your maps in layer {layer} are NaN, though the input is finite"),
            layer,
            Suspects::any_of(&[Cause::MaskInverted, Cause::HalfOverflow]),
        ),
    };
    let message = format!("{what}. NaN hides what your code does, so mend that and check again.");
    let advice = "Look for a mask that is multiplied by −∞, since 0 · ∞ is NaN: use masked_fill.";
    with_suspects(Finding::new(Rule::NonFinite, message, advice), &suspects, None).in_layer(layer)
}
