// What the cases that run a pretrained model share.

/** @param {number} tokens */
export const idsFor = (tokens) => [101, ...Array.from({ length: tokens - 2 }, (_, index) => 2000 + ((index * 7919) % 20_000)), 102];

/**
 * The operations in the matrix products of a pass through BERT or ModernBERT. Pairs outside a window do not count.
 * @param {Record<string, any>} config
 * @param {number} tokens
 */
export function operations(config, tokens) {
  const { num_hidden_layers: layers, hidden_size: width, intermediate_size: hidden } = config;
  const isModern = config.model_type === "modernbert";
  const feedForwardMatrices = isModern ? 3 : 2;
  let total = 0;
  for (let layer = 0; layer < layers; layer++) {
    const isLocal = isModern && layer % config.global_attn_every_n_layers !== 0;
    const keys = isLocal ? Math.min(tokens, config.local_attention + 1) : tokens;
    total += 2 * tokens * width * (4 * width + feedForwardMatrices * hidden + 2 * keys);
  }
  return total;
}
