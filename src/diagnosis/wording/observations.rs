//! A sentence for each observation.

use super::phrases::fill;
use crate::diagnosis::catalogue::clues;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::{FaultyRow, Mask, Observation, ScoreScale};
use crate::diagnosis::rules::saturation::ONE_HOT;
use crate::limits::counted;
use crate::trace::connections::Carried;

/// `place` is such as "layer 2". It is empty for an observation that the sentence before it has said.
pub fn sentence(seen: &Observation, place: &str) -> String {
    use Observation::*;
    match *seen {
        Clue(ref clue) => clues::kind(&clue.id).map_or_else(String::new, |kind| fill(kind.message, clue, place)),
        Observation::FaultyRow(ref row) => faulty_row(row, place),
        EmptyItem { item } => format!("Item {item} is all padding, so none of its rows has a key to attend to."),
        NoRealRow => format!("Every query is marked as padding, so no row of {place} was judged."),
        PartialRows { least, also_unmasked: true } => format!(
            "From {place} on, rows sum to as little as {least:.3}, and fall short of 1 even where no key is masked."
        ),
        PartialRows { least, also_unmasked: false } => {
            format!("From {place} on, rows sum to as little as {least:.3}. Every row has some masked key.")
        }
        SoftmaxHasSink => "The softmax has one more key than the maps.".into(),
        SilentHead => "The whole head is zeros, in every item.".into(),

        CellsSumOverHeads => format!("Each cell of {place} sums to 1 across the heads."),
        ColumnsSumToOne => format!("In every head of {place}, the columns sum to 1."),
        SoftmaxOfScoresTwice => format!("The weights of {place} are the softmax of the softmax of its scores."),
        RatioBounded { largest } => format!(
            "In {place}, no row's largest weight exceeds e = 2.718 times its least, and the sharpest reaches {largest:.3}."
        ),

        DropoutRate { rate } => format!("The sums and the scattered zeros fit dropout with p ≈ {rate:.2}."),
        EqualSumsAboveOne => "Every row has that sum, and no weight is 0.".into(),
        SumsScatterAroundOne => "The sums scatter on both sides of 1, and their mean is 1.".into(),

        AllOnPadding => "Wherever a query can reach padding, all its weight is there.".into(),
        PaddingKeysBoosted => {
            "The padding keys share that weight equally, and the items with no padding are healthy.".into()
        }
        NoRowHasWeight => format!("No row of {place} has any weight."),
        EveryScoreMasked => format!("In {place}, the mask hides every key from every query."),
        HiddenByOtherMask { item, other } => format!(
            "In every head of {place}, item {item} has exactly 0 on its real tokens just where item {other} has padding."
        ),
        MaskOfOtherItem { head, item, other } => {
            format!("In {place}, head {head} of item {item} sees as many keys as item {other} has.")
        }
        ZerosBelowDiagonal => format!(
            "In every head of {place}, each query has exactly 0 on all earlier tokens, and weight on later ones."
        ),
        ZerosAfterOwnIndex { keys } => format!(
            "In every head of {place}, query i has exactly 0 on all keys after key i, though there are {keys} keys."
        ),
        CachedRowsOnFirstKey { rows } => format!(
            "In every head of {place}, key 0 has all the weight of the last {}, and the other keys exactly 0.",
            counted(rows, "row")
        ),

        PaddingRowsBlank => "The rows of padding are blanked, and its columns are not.".into(),
        HiddenKeysEqual => "Within a row, every masked key has the same weight, so they all had one score.".into(),
        HiddenScoresZero => "The masked keys' scores are 0, though their q·k is not.".into(),
        HiddenKeysUnequal(Mask::Padding) => "Padding keys have unequal weights in every head, as real ones do.".into(),
        HiddenKeysUnequal(Mask::Causal) => {
            "All later tokens have weight, and unequal weights, as earlier ones do.".into()
        }
        SeesNextKey => "Each query sees the token after it, and has exactly 0 on all beyond that.".into(),
        ShortWhereMasked { .. } => {
            "The masked keys have no weight, and only rows that have such keys fall short.".into()
        }
        ScoresUntouched(_) => "Their scores reach the softmax unmasked.".into(),
        ScoresShifted { shift } => {
            format!("The mask only moves the masked keys' scores by {shift:+.0}, as a mask of ones and zeros does.")
        }
        OnePaddingKey => {
            "No item has two neighbouring padding keys, whose weights would tell a missing mask from a wrong fill."
                .into()
        }
        PaddingTokensAlike | TokensAlikeAnyway => {
            "The padding keys have equal weights, but the tokens look alike too, so that says nothing of the mask."
                .into()
        }

        InputNotFinite => "The input to layer 0 holds NaN or infinity already.".into(),
        StatesNotFinite => format!("The output of {place} holds NaN or infinity, though its attention is finite."),
        WholeItemNan { item } => format!("All of item {item} is NaN, in every head."),
        EmptyItemNan { item } => format!("Item {item} is all padding, so its rows have no key and are NaN."),
        AllMapsNan => format!("All your maps in {place} are NaN, though the input is finite."),
        PaddingRowsNan => "In this layer, just the rows of padding are NaN.".into(),
        SameRowsNanInEveryHead => "The same rows are NaN in every head.".into(),
        NanInSomeHeadsOfF16 => {
            "The weights are f16, and those rows are finite in other heads, so neither the input nor a mask did it."
                .into()
        }

        Observation::ScoreScale(scale) => wrong_scale(scale, place),
        OneHotRows { share, later_layers } => one_hot_rows(share, later_layers, place),
        OneHotForNoKnownReason => String::new(),
        SharperWithDepth => "The rows are soft in layer 0, and sharpen from each layer to the next.".into(),
        OnlyFirstLayer => "No later layer is like that.".into(),
        RowsAgreeOnKeys => "In each map, nearly all of them pick the same one or two keys.".into(),
        RowsPickOwnKeys => "In each map, nearly every one picks a key that no other picks.".into(),
        ScaleIsRight => "The scores have the scale that they are meant to have.".into(),
        LargeInput { rms, .. } => format!("The input to {place} has an RMS of {rms:.1}, where about 1 is usual."),

        TiledHeadsAgree { key_heads } => {
            format!("Just the heads agree that keep their keys when {key_heads} shared key heads are tiled.")
        }

        Observation::Carried(carried) => wrongly_carried(carried, place),
        NormChangedNothing { rms } => {
            format!("In {place}, states with an RMS of {rms:.2} leave the norm just as they came.")
        }
        NormRanOverTokens => {
            format!("In {place}, each feature is normalised over the tokens, and no token over its features.")
        }
        LayerReadsEmbeddings => {
            format!("The input to {place} is the embeddings, not the output of the layer before it.")
        }

        NoPositionVectors => "Nothing is added to the embeddings to tell the positions apart.".into(),
        OnePositionVector => "Every token of item 0 has the same position vector added to it.".into(),
        NoPositionsInScores => {
            "Copies of one token all get the same score, so no rotation and no bias tells their places apart.".into()
        }
        TwinsAlike { ref token, first, second } => format!(
            "“{token}” at positions {first} and {second} gets the same weight from every query, in every head of {place}."
        ),
        EqualItemsDiffer { first, second } => {
            format!("Yet items {first} and {second}, which have the same tokens, have different maps.")
        }
        TokensNumberTheBatch { tokens, keys } => {
            format!("There are {tokens} tokens, but the maps are {keys} × {keys}, and there is one for each token.")
        }
        ReadTokensFirst { tokens, items } => format!(
            "Attention runs along the input's first axis, so it was read as {tokens} tokens in a batch of {items}."
        ),

        NearlyUniform { entropy, .. } => {
            format!("The mean normalised entropy of {place} is {entropy:.3}, where 1 is perfectly flat.")
        }
        ExactlyUniform => format!("Every row of {place} is perfectly flat."),
        CopiedLayers { copies, layers } => {
            format!("{} of the {layers} layers have exactly the weights of a neighbour.", copies + 1)
        }
        TokensAlike { cosine } => {
            format!("After {place} the tokens are nearly one vector: their mean cosine is {cosine:.3}.")
        }
    }
}

fn faulty_row(row: &FaultyRow, place: &str) -> String {
    let name = row.token.as_ref().map_or(String::new(), |token| format!(" (“{token}”)"));
    let of_item = if row.is_in_batch { format!(" of item {}", row.place.item) } else { String::new() };
    let others = match row.others {
        0 => String::new(),
        1 => " One more row has the same fault.".to_owned(),
        more => format!(" {more} more rows have the same fault."),
    };
    format!("In {place}, head {}, row {}{name}{of_item} {}.{others}", row.place.head, row.place.query, fault(row))
}

fn fault(row: &FaultyRow) -> String {
    let measure = row.measure;
    let sum = measure.sum;
    match row.rule {
        Rule::NonFinite => "holds NaN or infinity".to_owned(),
        Rule::RawScores if !sum.is_finite() => "holds −∞, as masked scores do".to_owned(),
        Rule::RawScores => format!("sums to {sum:.3}, and its least value is {:.3}", measure.least),
        Rule::ZeroRow => "is all zeros".to_owned(),
        Rule::AllOneRow => format!("gives each of its {} keys a weight of 1", measure.weighted),
        Rule::PaddingLeak => format!("has {:.3} of its weight on padding", measure.on_padding),
        Rule::FutureLeak => format!("has {:.3} of its weight on later tokens", measure.on_future),
        _ => format!("sums to {sum:.4}, not to 1"),
    }
}

fn one_hot_rows(share: f32, later_layers: usize, place: &str) -> String {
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

fn wrong_scale(scale: ScoreScale, place: &str) -> String {
    let ScoreScale { factor, expected, head_width, .. } = scale;
    format!(
        "In {place}, the scores are q·k times {factor:.4}, where heads of width {head_width} call for {expected:.4}. So \
         they are {:.2} times the usual size.",
        factor / expected
    )
}

fn wrongly_carried(carried: Carried, place: &str) -> String {
    match carried {
        Carried::Nothing => {
            format!("In {place}, a sublayer's output goes on alone: nothing of its input is added to it.")
        }
        Carried::BlockInput => format!(
            "In {place}, what is added to the feed-forward network's output is the block's input, not that network's own."
        ),
        Carried::NormedInput => {
            format!("In {place}, what is added to a sublayer's output is the norm's result, not the states themselves.")
        }
    }
}
