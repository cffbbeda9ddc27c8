//! A sentence for each piece of evidence.

use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation};
use crate::diagnosis::rules::saturation::ONE_HOT;
use crate::input::token::Kind;
use crate::limits::counted;
use crate::trace::Trace;
use crate::trace::survey::RowMeasure;

pub struct Context<'a> {
    pub observation: &'a Observation,
    pub trace: &'a Trace,
    /// "layer 2", "decoder layer 0"
    pub place: String,
}

impl Context<'_> {
    pub fn sentence(&self, evidence: &Evidence) -> String {
        let place = &self.place;
        match *evidence {
            Evidence::FaultyRow { ref measure, others } => self.faulty_row(measure, others),
            Evidence::Experiment(ref outcome) => super::experiments::sentence(outcome, place),
            Evidence::EmptyItem { item } => {
                format!("Item {item} is all padding, so none of its rows has a key to attend to.")
            }
            Evidence::NoRealRow => format!("Every query is marked as padding, so no row of {place} was judged."),
            Evidence::PartialRows { least, also_unmasked: true } => {
                format!(
                    "From {place} on, rows sum to as little as {least:.3}, and fall short of 1 even where no key is masked."
                )
            }
            Evidence::PartialRows { least, also_unmasked: false } => {
                format!("From {place} on, rows sum to as little as {least:.3}. Every row has some masked key.")
            }
            Evidence::SilentHead => "The whole head is zeros, in every item.".to_owned(),

            Evidence::CellsSumOverHeads => format!("Each cell of {place} sums to 1 across the heads."),
            Evidence::ColumnsSumToOne => format!("In every head of {place}, the columns sum to 1."),
            Evidence::SoftmaxOfScoresTwice => {
                format!("The weights of {place} are the softmax of the softmax of its scores.")
            }
            Evidence::RatioBounded { largest } => format!(
                "In {place}, no row's largest weight exceeds e = 2.718 times its least, and the sharpest reaches {largest:.3}."
            ),
            Evidence::DropoutRate { rate } => {
                format!("The sums and the scattered zeros fit dropout with p ≈ {rate:.2}.")
            }
            Evidence::EqualSumsAboveOne => "Every row has that sum, and no weight is 0.".to_owned(),

            Evidence::SumsScatterAroundOne => "The sums scatter on both sides of 1, and their mean is 1.".to_owned(),

            Evidence::AllOnPadding => "Wherever a query can reach padding, all its weight is there.".to_owned(),
            Evidence::PaddingKeysBoosted => {
                "The padding keys share that weight equally, and the items with no padding are healthy.".to_owned()
            }
            Evidence::HiddenByOtherMask { other } => {
                let item = self.observation.row.map_or(0, |row| row.item);
                format!(
                    "In every head of {place}, item {item} has exactly 0 on its real tokens just where item {other} has padding."
                )
            }
            Evidence::EveryKeyHidden => format!("No row of {place} has any weight."),
            Evidence::MaskOfOtherItem { other } => {
                let row = self.observation.row.unwrap_or_default();
                format!("In {place}, head {} of item {} sees as many keys as item {other} has.", row.head, row.item)
            }
            Evidence::PaddingRowsBlank => "The rows of padding are blanked, and its columns are not.".to_owned(),
            Evidence::HiddenKeysEqual => {
                "Within a row, every masked key has the same weight, so they all had one score.".to_owned()
            }
            Evidence::HiddenScoresZero => "The padding keys' scores are 0, though their q·k is not.".to_owned(),
            Evidence::PaddingKeysUnequal => {
                "Padding keys have unequal weights in every head, as real ones do.".to_owned()
            }
            Evidence::PaddingScoresUntouched => "Their scores reach the softmax unmasked, in every head.".to_owned(),
            Evidence::OnePaddingKey => {
                "No item has two neighbouring padding keys, whose weights would tell a missing mask from a wrong fill."
                    .to_owned()
            }
            Evidence::PaddingTokensAlike => {
                "The padding keys have equal weights, but the tokens look alike too, so that says nothing of the mask."
                    .to_owned()
            }
            Evidence::ZerosBelowDiagonal => {
                format!(
                    "In every head of {place}, each query has exactly 0 on all earlier tokens, and weight on later ones."
                )
            }
            Evidence::ZerosAfterOwnIndex { keys } => {
                format!(
                    "In every head of {place}, query i has exactly 0 on all keys after key i, though there are {keys} keys."
                )
            }

            Evidence::CachedRowsOnFirstKey { rows } => {
                let rows = counted(rows, "row");
                format!(
                    "In every head of {place}, key 0 has all the weight of the last {rows}, and the other keys exactly 0."
                )
            }

            Evidence::InputNotFinite => "The input to layer 0 holds NaN or infinity already.".to_owned(),
            Evidence::StatesNotFinite => {
                format!("The output of {place} holds NaN or infinity, though its attention is finite.")
            }
            Evidence::WholeItemNan { item } => format!("All of item {item} is NaN, in every head."),
            Evidence::PaddingRowsNan => "In this layer, just the rows of padding are NaN.".to_owned(),
            Evidence::SameRowsNanInEveryHead => "The same rows are NaN in every head.".to_owned(),
            Evidence::NanInSomeHeadsOfF16 => {
                "The weights are f16, and those rows are finite in other heads, so neither the input nor a mask did it."
                    .to_owned()
            }

            Evidence::OneHotRows { layer, share, later_layers } => self.one_hot_rows(layer, share, later_layers),
            Evidence::SharperWithDepth => {
                "The rows are soft in layer 0, and sharpen from each layer to the next.".to_owned()
            }
            Evidence::OnlyFirstLayer => "No later layer is like that.".to_owned(),
            Evidence::RowsAgreeOnKeys => "In each map, nearly all of them pick the same one or two keys.".to_owned(),
            Evidence::RowsPickOwnKeys => "In each map, nearly every one picks a key that no other picks.".to_owned(),
            Evidence::ScaleAndNormsRight => "The scores are q·k/√d_k, as they should be.".to_owned(),
            Evidence::LargeInput { layer, rms } => {
                format!("The input to layer {layer} has an RMS of {rms:.1}, where about 1 is usual.")
            }
            Evidence::ScoreSlope { slope, expected, head_width } => format!(
                "In {place}, the scores are q·k times {slope:.4}, where heads of width {head_width} call for {expected:.4}."
            ),
            Evidence::NothingCarried => {
                format!("In {place}, a sublayer's output goes on alone: nothing of its input is added to it.")
            }
            Evidence::BlockInputCarried => format!(
                "In {place}, what is added to the feed-forward network's output is the block's input, not that network's own."
            ),
            Evidence::NormChangedNothing { rms } => {
                format!("In {place}, states with an RMS of {rms:.2} leave the norm just as they came.")
            }
            Evidence::NormRanOverTokens => {
                format!("In {place}, each feature is normalised over the tokens, and no token over its features.")
            }
            Evidence::LayerReadsEmbeddings => {
                format!("The input to {place} is the embeddings, not the output of the layer before it.")
            }

            Evidence::NoPositionVectors => "Nothing is added to the embeddings to tell the positions apart.".to_owned(),
            Evidence::OnePositionVector => "Every token of item 0 has the same position vector added to it.".to_owned(),
            Evidence::NoPositionsInScores => {
                "Q and K are not rotated, and no bias is added to the scores, so nothing tells the positions apart."
                    .to_owned()
            }
            Evidence::TwinsAlike { first, second } => {
                let item = self.observation.row.map_or(0, |row| row.item);
                let text = &self.trace.site(0).keys_of(item)[second].text;
                format!(
                    "“{text}” at positions {first} and {second} gets the same weight from every query, in every head of {place}."
                )
            }
            Evidence::EqualItemsDiffer { first, second } => {
                format!("Yet items {first} and {second}, which have the same tokens, have different maps.")
            }
            Evidence::TokensNumberTheBatch { tokens, keys } => {
                format!("There are {tokens} tokens, but the maps are {keys} × {keys}, and there is one for each token.")
            }

            Evidence::NearlyUniform { entropy } => {
                format!("The mean normalised entropy of {place} is {entropy:.3}, where 1 is perfectly flat.")
            }
            Evidence::ExactlyUniform => format!("Every row of {place} is perfectly flat."),
            Evidence::CopiedLayers { copies } => {
                format!("{} of the {} layers have exactly the weights of a neighbour.", copies + 1, self.trace.layers())
            }
            Evidence::TokensAlike { cosine } => {
                format!("After {place} the tokens are nearly one vector: their mean cosine is {cosine:.3}.")
            }
        }
    }

    fn faulty_row(&self, measure: &RowMeasure, others: usize) -> String {
        let row = self.observation.row.unwrap_or_default();
        let site = self.trace.site(self.observation.layer.unwrap_or(0));
        let token = &site.queries_of(row.item)[row.query];
        let name = if token.kind == Kind::Numbered { String::new() } else { format!(" (“{}”)", token.text) };
        let of_item = if site.shape.items > 1 { format!(" of item {}", row.item) } else { String::new() };
        let others = match others {
            0 => String::new(),
            1 => " One more row has the same fault.".to_owned(),
            more => format!(" {more} more rows have the same fault."),
        };
        let fault = fault(self.observation.rule, measure);
        format!("In {}, head {}, row {}{name}{of_item} {fault}.{others}", self.place, row.head, row.query)
    }

    fn one_hot_rows(&self, layer: usize, share: f32, later_layers: usize) -> String {
        let place = if self.observation.layer == Some(layer) { self.place.clone() } else { format!("layer {layer}") };
        let others = match later_layers {
            0 => String::new(),
            1 => " One later layer is like that too.".to_owned(),
            more => format!(" {more} later layers are like that too."),
        };
        let percent = 100.0 * share;
        format!(
            "In {place}, {percent:.0}% of the rows put over {ONE_HOT} on one key; pretrained models stay under 25%.{others}"
        )
    }
}

fn fault(rule: Rule, row: &RowMeasure) -> String {
    let sum = row.sum;
    match rule {
        Rule::RawScores if !sum.is_finite() => "holds −∞, as masked scores do".to_owned(),
        _ if !sum.is_finite() => "holds NaN or infinity".to_owned(),
        Rule::RawScores => format!("sums to {sum:.3}, and its least value is {:.3}", row.least),
        _ if row.most == 0.0 => "is all zeros".to_owned(),
        Rule::AllOneRow => format!("gives each of its {} keys a weight of 1", row.weighted),
        Rule::InvertedMask if row.on_padding >= 0.99 * sum => {
            format!("has {:.3} of its weight on padding, and none on real tokens", row.on_padding)
        }
        Rule::InvertedMask => "is flat, as when every key is masked".to_owned(),
        Rule::PaddingLeak => format!("has {:.3} of its weight on padding", row.on_padding),
        Rule::FutureLeak => format!("has {:.3} of its weight on later tokens", row.on_future),
        _ => format!("sums to {sum:.4}, not to 1"),
    }
}
