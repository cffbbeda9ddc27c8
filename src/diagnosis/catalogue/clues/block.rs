//! Steps around attention that are of no known form: the input, the norms, the residuals and the feed-forward network.

use super::{ClueKind, clue};
use crate::diagnosis::finding::Rule;
use crate::language::msg;

pub const KINDS: &[ClueKind] = &[
    clue(
        "odd-sinusoids",
        Rule::OddPositions,
        msg("The table of positions is made of waves, but they are not sinusoids of any usual base."),
    )
    .advice(msg(
        "Columns 2i and 2i + 1 are the sine and the cosine of position / 10000^(2i / d_model). Look for a doubled \
         index, an integer division or a lost sign in the exponent.",
    ))
    .lines(
        "rates = 10000 ** (-2 * torch.arange(0, d_model, 2) / d_model)",
        "rates = 10000 ** (-torch.arange(0, d_model, 2) / d_model)",
    ),
    clue(
        "patches-scrambled",
        Rule::OddPatches,
        msg("The tokens that are made of the picture are not its patches: a reshape has mixed places with colours or \
         with features."),
    )
    .advice(msg("Move the axes first, and reshape then."))
    .lines("tokens = patches.reshape(batch, -1, width)", "tokens = patches.flatten(2).transpose(1, 2)"),
    clue("one-position", Rule::NoPositions, msg("One row of the table of positions is added to every token."))
        .advice(msg("Take as many rows as there are tokens. A slice needs its colon."))
        .lines("x = x + table[tokens]", "x = x + table[:tokens]"),
    clue(
        "attention-not-bypassed",
        Rule::Residual,
        msg("In {place}, nothing of the attention's input is added to its output."),
    ),
    clue(
        "feed-forward-not-bypassed",
        Rule::Residual,
        msg("In {place}, nothing of the feed-forward network's input is added to its output."),
    ),
    clue(
        "block-input-carried",
        Rule::Residual,
        msg("In {place}, what is added to a sublayer's output is an earlier state, and not that sublayer's own input."),
    ),
    clue(
        "normed-input-carried",
        Rule::Residual,
        msg("In {place}, the block starts with a norm, and the residual adds that norm's result and not the states \
         themselves."),
    ),
    clue("input-added-twice", Rule::Residual, msg("In {place}, a sublayer's input is added to its result twice."))
        .advice(msg("The sublayer or the block has a residual connection of its own, so its caller needs none."))
        .lines("x = x + block(x)", "x = block(x)"),
    clue("norm-missing", Rule::Unnormalised, msg("Nothing in {place} normalises the states that it passes on.")),
    clue("norm-spans-tokens", Rule::Unnormalised, msg("In {place}, a norm takes its statistics over several tokens.")),
    clue(
        "odd-norm",
        Rule::Unnormalised,
        msg("In {place}, a norm is neither LayerNorm nor RMSNorm: its result is not the states over their size."),
    )
    .advice(msg(
        "Divide by the root of the variance, or of the mean square, with an eps near 1e-5. The second argument of \
         nn.LayerNorm is eps.",
    ))
    .lines("x = (x - mean) / (variance + eps)", "x = (x - mean) / (variance + eps).sqrt()"),
    clue("one-gain", Rule::Design, msg("In {place}, a LayerNorm has one gain for all features."))
        .advice(msg("The usual one has a gain and a bias for each feature. One number works too, and can learn less.")),
    clue(
        "norm-shared",
        Rule::SharedModule,
        msg("In {place}, the attention and the feed-forward network use one and the same norm, {name}."),
    )
    .advice(msg("Give each its own. One gain and one bias must otherwise serve two kinds of states.")),
    clue("called-twice", Rule::SharedModule, msg("{name} runs twice, and {other}, which is built alike, never does."))
        .advice(msg("One was most likely called in the other's place."))
        .explaining(&[Rule::UnusedWeights]),
    clue(
        "module-repeated",
        Rule::SharedModule,
        msg("The list {name} holds one module several times, so those layers share all their weights."),
    )
    .advice(msg("Build each by itself, unless the sharing is meant, as in ALBERT."))
    .lines("layers = nn.ModuleList([Layer()] * count)", "layers = nn.ModuleList(Layer() for _ in range(count))"),
    clue(
        "no-activation",
        Rule::OddActivation,
        msg("In {place}, nothing but a linear function lies between the feed-forward network's two linear maps, so \
         together they are one."),
    )
    .advice(msg("Put the activation between them."))
    .lines("x = down(up(x))", "x = down(F.gelu(up(x)))"),
    clue(
        "odd-gelu",
        Rule::OddActivation,
        msg("In {place}, the activation is written like GELU, and differs from it by up to {error}."),
    )
    .advice(msg("Look at its constants, or call F.gelu."))
    .lines(
        "y = 0.5 * x * (1 + torch.tanh(math.sqrt(2 * math.pi) * (x + 0.044715 * x**3)))",
        "y = 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))",
    ),
    clue(
        "activation-after",
        Rule::OddActivation,
        msg("In {place}, the feed-forward network's result passes an activation before it joins the residual."),
    )
    .advice(msg(
        "Only the wide states are activated. A result that is never negative can only push the states one way.",
    ))
    .lines("x = F.relu(down(F.relu(up(x))))", "x = down(F.relu(up(x)))"),
    clue("layers-ignored", Rule::Unchained, msg("The output reads nothing that any layer made."))
        .advice(msg("Look for a result that is not assigned, or for an earlier variable that is read in its place."))
        .explaining(&[Rule::UnusedWeights]),
    clue(
        "earlier-layer-ignored",
        Rule::Unchained,
        msg("Neither {place} nor the model's output reads anything that the layer before it made."),
    )
    .explaining(&[Rule::UnusedWeights]),
];
