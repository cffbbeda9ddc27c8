//! What `explain` had to assume, and what it could not see, in words.

use super::phrases::{Context, cause_name, layer_range, percent};
use crate::config::{Config, Positions};
use crate::diagnosis::replayed::{Note, Table};
use crate::language::{all_of, any_of, t};
use crate::model::positions::PAPERS_BASE;

/// What was assumed or left open, and what to do about it.
pub fn words(note: &Note, context: Context) -> (String, Option<&'static str>) {
    let (message, advice) = match note {
        Note::Undetermined(choices) => {
            let names: Vec<String> = choices.iter().map(|&name| name.to_owned()).collect();
            (
                t!("Other values of {names} fit these numbers as well.", names = all_of(&names)),
                t("Set them yourself before you run the model on another input."),
            )
        }
        Note::Invisible(forms) => {
            let names: Vec<String> = forms.iter().map(|form| cause_name(form.bug.into())).collect();
            (
                t!("These numbers would be the same with {names}.", names = any_of(&names)),
                t("A longer input, every layer's maps and the output leave less unseen."),
            )
        }
        Note::NormsAlike => (
            t("A layer's two norms have equal weights, so using one in the other's place would not show.").to_owned(),
            t("Norms start out equal. Check again after a few steps of training."),
        ),
        Note::NoPadding => (
            t("No token is padding, so the padding mask was not put to the test.").to_owned(),
            t("Run a batch whose items differ in length, and save its attention_mask."),
        ),
        Note::PaddingGuessed => (
            t("No mask was saved, so the last tokens that no query sees were taken for padding.").to_owned(),
            t("Save the attention_mask to check that those are the right tokens."),
        ),
        Note::PaddingMoved => (
            t("The padding does not follow the real tokens, so those were moved to the front, and rows count from the \
             first of them.")
                .to_owned(),
            t("Positions must skip the padding for that to fit. If only the padded items differ, give the model \
             position_ids = (mask.cumsum(-1) - 1).clamp(min=0)."),
        ),
        Note::LargeEps { eps, d_model } => {
            (
                match *eps == *d_model as f64 {
                    true => t!("The norms fit only with eps {eps}, which is d_model. A usual eps is 1e-5 or 1e-6.", eps),
                    false => t!("The norms fit only with eps {eps}. A usual eps is 1e-5 or 1e-6.", eps),
                },
                t("So large an eps keeps a norm from normalising. The second argument of nn.LayerNorm is eps, and so is \
                 the first of Flax's."),
            )
        }
        Note::NoOutput => (
            t("No output was saved, so what the last layer does after its softmax is unchecked.").to_owned(),
            t("Save the encoder's output beside the maps, under “output”."),
        ),
        Note::OutputNotCompared(shape) => (
            t!("The output has shape {shape}, which is not one state for each token, so it was not compared.", shape = format!("{shape:?}")),
            t("Save the encoder's output from before any pooling or task head."),
        ),
        Note::OutputBeforeFinalNorm => (
            t("The output is that of the last layer. The weights have a final norm, which played no part in it.")
                .to_owned(),
            t("That is right if you saved the output before that norm. Otherwise your code never applies it."),
        ),
        Note::MapsAveraged { heads } => (
            t!("Each map is the mean of {heads} heads.", heads),
            t("nn.MultiheadAttention gives each head's own with average_attn_weights=False."),
        ),
        Note::SomeLayers { saved, all } => (
            t!("The maps were read as those of {saved}, out of {all} layers.", saved = layer_range(saved), all),
            t("With every layer's maps, all are checked, and a mistake can be placed."),
        ),
        Note::VectorsAsEmbeddings => (
            t!("Before layer 0, the vectors get {steps}.", steps = context.config.map_or(String::new(), before_layers)),
            t("The fitted model takes vectors from after that."),
        ),
        Note::Projected(name) => {
            (t!("The vectors were sent through {name} first.", name), t("The fitted model takes vectors from after that."))
        }
        Note::SinesBeforeCosines => (
            t("The sinusoids have all sines before all cosines.").to_owned(),
            t("That is as good as the paper's order. The fitted model holds them as a table."),
        ),
        Note::SavedTable(table) => saved_table(*table),
        Note::Roles(changes) => (
            t!("The weights fit with {changes}.", changes = all_of(changes)),
            t("Names and shapes could not show that. Give these roles when you load the weights by themselves."),
        ),
        Note::Coarse(allowed) => (
            t!("The maps were saved in 16 bits, so a difference below {allowed} of the scores' size cannot be seen.", allowed = percent(*allowed)),
            t("Run the model in float32 for a closer check."),
        ),
        Note::Scatter => (
            t("The numbers scatter around ours by more than float32 allows, so a small mistake could hide in them.")
                .to_owned(),
            t("Autocast, TF32, or weights from another step of training do that. Save all three files from one run in \
             float32 on the CPU to be sure."),
        ),
        Note::BothNan => (
            t("Your weights give the same NaN here, so the code cannot be judged.").to_owned(),
            t("Check the weights with torch.isfinite. If training put NaN there, start again with a lower learning rate."),
        ),
        Note::HiddenByNan => return (t("NaN hides what your code does, so mend that and check again.").to_owned(), None),
        Note::AgreesWithOtherOptions(changes) => {
            let values: Vec<String> = changes.iter().map(|(name, value)| format!("{name} {value}")).collect();
            (
                t!("An encoder with {values} does give your numbers, and you said otherwise.", values = all_of(&values)),
                t("Either your code is not built as you meant it to be, or that setting is wrong."),
            )
        }
    };
    (message, Some(advice))
}

fn saved_table(table: Table) -> (String, &'static str) {
    match table {
        Table::EqualRows => (
            t("Your table of positions has the same vector for every place, so the model cannot tell where a token stands.")
                .to_owned(),
            t("That is right only for a learned table that starts at zero, before training. Otherwise look at the lines \
             that should fill it."),
        ),
        Table::OtherFormula => (
            t("Your table of positions follows a formula, but not that of the paper's sinusoids.").to_owned(),
            t("A saved table is added as it is, so the fit cannot show a mistake in it. Unless you meant another \
             formula, check its signs, brackets and divisions: column 2i should be \
             sin(pos / 10000 ** (2 * i / d_model)), and the next column the cosine of the same angle."),
        ),
        Table::Sinusoids { base } => (
            t!("Your table of positions holds sinusoids with base {base}, where the paper has {papers_base}.", base, papers_base = PAPERS_BASE),
            t("That works too. If you did not mean it, check the exponent, which is 2i / d_model."),
        ),
        Table::Other => (
            t("Your table of positions does not hold the usual sinusoids, so it was taken for a learned one.").to_owned(),
            t("A saved table is added as it is, so the fit cannot show a mistake in it. If your code computes the \
             table, check its formula."),
        ),
    }
}

fn before_layers(config: &Config) -> String {
    let steps = [
        (config.scale_embedding, t("a factor of √d_model")),
        (config.positions == Positions::Sinusoidal, t("sinusoids")),
        (config.positions == Positions::Learned, t("a table of positions")),
        (config.architecture.token_types > 0, t("a segment's vector")),
        (config.architecture.embedding_norm, t("a norm")),
    ];
    let taken: Vec<String> =
        steps.iter().filter(|(is_taken, _)| *is_taken).map(|(_, step)| (*step).to_owned()).collect();
    all_of(&taken)
}
