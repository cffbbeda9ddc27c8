//! Saved maps in another order: with the padding after the real tokens, or parted into other layers, items and heads.

use super::{SavedSite, SiteShape, Trace};
use crate::input::token::Token;

impl Trace {
    /// `orders` has, for each item, the place that each token comes from. The maps must be square.
    pub(crate) fn with_tokens_in(&self, orders: &[Vec<usize>]) -> Self {
        let mut sites = Vec::new();
        for (layer, site) in self.sites.iter().enumerate() {
            let mut values = Vec::new();
            for (item, head) in site.maps() {
                let map = self.whole_map(layer, head, item);
                for &query in &orders[item] {
                    values.extend(orders[item].iter().map(|&key| map[query * site.shape.keys + key]));
                }
            }
            let moved = |item: usize| orders[item].iter().map(|&place| site.keys_of(item)[place].clone()).collect();
            sites.push(self.site_like(layer, site.shape, values, (0..site.shape.items).map(moved).collect()));
        }
        Self::from_saved(sites, self.remarks.clone())
    }

    /// The same maps in the same order, as so many layers with a row of `tokens` for each item.
    pub(crate) fn parted(&self, layers: usize, tokens: &[Vec<Token>]) -> Self {
        let values: Vec<f32> = self.sites.iter().flat_map(|site| site.saved_values()).copied().collect();
        let (items, keys) = (tokens.len(), self.keys());
        let shape = SiteShape { items, heads: values.len() / (layers * items * keys * keys), queries: keys, keys };
        let sites =
            values.chunks(values.len() / layers).map(|maps| self.site_like(0, shape, maps.to_vec(), tokens.to_vec()));
        Self::from_saved(sites.collect(), self.remarks.clone())
    }

    fn site_like(&self, layer: usize, shape: SiteShape, values: Vec<f32>, queries: Vec<Vec<Token>>) -> SavedSite {
        let site = &self.sites[layer];
        let (causal, half_precision) = (site.causal, site.half_precision);
        SavedSite { kind: self.kind, shape, values, queries, keys: None, causal, half_precision }
    }
}
