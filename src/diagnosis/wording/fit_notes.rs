//! What `explain` had to assume, and what it could not see, in words.

use super::phrases::{Context, cause_name, layer_range, list, percent};
use crate::config::{Config, Positions};
use crate::diagnosis::replayed::{Note, Table};
use crate::model::positions::PAPERS_BASE;

/// What was assumed or left open, and what to do about it.
pub fn words(note: &Note, context: Context) -> (String, Option<&'static str>) {
    let (message, advice) = match note {
        Note::Undetermined(choices) => {
            let names: Vec<String> = choices.iter().map(|&name| name.to_owned()).collect();
            (
                format!("Other values of {} fit these numbers as well.", list(&names, "and")),
                "Set them yourself before you run the model on another input.",
            )
        }
        Note::Invisible(forms) => {
            let names: Vec<String> = forms.iter().map(|form| cause_name(form.bug.into())).collect();
            (
                format!("These numbers would be the same with {}.", list(&names, "or")),
                "A longer input, every layer's maps and the output leave less unseen.",
            )
        }
        Note::NormsAlike => (
            "A layer's two norms have equal weights, so using one in the other's place would not show.".to_owned(),
            "Norms start out equal. Check again after a few steps of training.",
        ),
        Note::NoPadding => (
            "No token is padding, so the padding mask was not put to the test.".to_owned(),
            "Run a batch whose items differ in length, and save its attention_mask.",
        ),
        Note::PaddingGuessed => (
            "No mask was saved, so the last tokens that no query sees were taken for padding.".to_owned(),
            "Save the attention_mask to have checked that those are the right tokens.",
        ),
        Note::PaddingMoved => (
            "The padding does not follow the real tokens, so those were moved to the front, and rows count from the \
             first of them."
                .to_owned(),
            "Positions must skip the padding for that to fit. If only the padded items differ, give the model \
             position_ids = (mask.cumsum(-1) - 1).clamp(min=0).",
        ),
        Note::LargeEps { eps, d_model } => {
            let is_width = if *eps == *d_model as f64 { ", which is d_model" } else { "" };
            (
                format!("The norms fit only with eps {eps}{is_width}. A usual eps is 1e-5 or 1e-6."),
                "So large an eps keeps a norm from normalising. The second argument of nn.LayerNorm is eps, and so is \
                 the first of Flax's.",
            )
        }
        Note::NoOutput => (
            "No output was saved, so what the last layer does after its softmax is unchecked.".to_owned(),
            "Save the encoder's output beside the maps, under “output”.",
        ),
        Note::OutputNotCompared(shape) => (
            format!("The output has shape {shape:?}, which is not one state for each token, so it was not compared."),
            "Save the encoder's output from before any pooling or task head.",
        ),
        Note::OutputBeforeFinalNorm => (
            "The output is that of the last layer. The weights have a final norm, which played no part in it."
                .to_owned(),
            "That is right if you saved the output before that norm. Otherwise your code never applies it.",
        ),
        Note::MapsAveraged { heads } => (
            format!("Each map is the mean of {heads} heads."),
            "nn.MultiheadAttention gives each head's own with average_attn_weights=False.",
        ),
        Note::SomeLayers { saved, all } => (
            format!("The maps were read as those of {}, out of {all} layers.", layer_range(saved)),
            "With every layer's maps, all are checked, and a mistake can be placed.",
        ),
        Note::VectorsAsEmbeddings => (
            format!("Before layer 0, the vectors {}.", context.config.map_or(String::new(), before_layers)),
            "The fitted model takes vectors from after that.",
        ),
        Note::Projected(name) => {
            (format!("The vectors were sent through {name} first."), "The fitted model takes vectors from after that.")
        }
        Note::SinesBeforeCosines => (
            "The sinusoids have all sines before all cosines.".to_owned(),
            "That is as good as the paper's order. The fitted model holds them as a table.",
        ),
        Note::SavedTable(table) => saved_table(*table),
        Note::Roles(changes) => (
            format!("The weights fit with {}.", list(changes, "and")),
            "Names and shapes could not show that. Give these roles when you load the weights by themselves.",
        ),
        Note::Coarse(allowed) => (
            format!(
                "The maps were saved in 16 bits, so a difference below {} of the scores' size cannot be seen.",
                percent(*allowed)
            ),
            "Run the model in float32 for a closer check.",
        ),
        Note::Scatter => (
            "The numbers scatter around ours by more than float32 allows, so a small mistake could hide in them."
                .to_owned(),
            "Autocast, TF32, or weights from another step of training do that. Save all three files from one run in \
             float32 on the CPU to be sure.",
        ),
        Note::BothNan => (
            "Your weights give the same NaN here, so the code cannot be judged.".to_owned(),
            "Check the weights with torch.isfinite. If training put NaN there, start again with a lower learning rate.",
        ),
        Note::HiddenByNan => return ("NaN hides what your code does, so mend that and check again.".to_owned(), None),
        Note::AgreesWithOtherOptions(changes) => {
            let values: Vec<String> = changes.iter().map(|(name, value)| format!("{name} {value}")).collect();
            (
                format!("An encoder with {} does give your numbers, and you said otherwise.", list(&values, "and")),
                "Either your code is not built as you meant it to be, or that setting is wrong.",
            )
        }
    };
    (message, Some(advice))
}

fn saved_table(table: Table) -> (String, &'static str) {
    match table {
        Table::EqualRows => (
            "Your table of positions has the same vector for every place, so the model cannot tell where a token stands."
                .to_owned(),
            "That is right only for a learned table that starts at zero, before training. Otherwise look at the lines \
             that should fill it.",
        ),
        Table::OtherFormula => (
            "Your table of positions follows a formula, but not that of the paper's sinusoids.".to_owned(),
            "A saved table is added as it is, so the fit cannot show a mistake in it. Unless you meant another \
             formula, check its signs, brackets and divisions: column 2i should be \
             sin(pos / 10000 ** (2 * i / d_model)), and the next column the cosine of the same angle.",
        ),
        Table::Sinusoids { base } => (
            format!("Your table of positions holds sinusoids with base {base}, where the paper has {PAPERS_BASE}."),
            "That works too. If you did not mean it, check the exponent, which is 2i / d_model.",
        ),
        Table::Other => (
            "Your table of positions does not hold the usual sinusoids, so it was taken for a learned one.".to_owned(),
            "A saved table is added as it is, so the fit cannot show a mistake in it. If your code computes the \
             table, check its formula.",
        ),
    }
}

fn before_layers(config: &Config) -> String {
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
