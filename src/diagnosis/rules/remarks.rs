//! What was noticed while an input or a file was read, as evidence.

use crate::diagnosis::evidence::{Evidence, Fact, Strength};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::{Observation, RowPlace};
use crate::trace::{Remark, SiteKind};

pub fn of_remark(remark: &Remark) -> Evidence {
    let (rule, site) = match *remark {
        Remark::TokensNumberTheBatch { tokens, keys } => {
            return Evidence::seen(Rule::SwappedAxes, 0, Observation::TokensNumberTheBatch { tokens, keys });
        }
        Remark::MaskBreached { layer, head, item, query, .. } => {
            let evidence =
                Evidence::new(Rule::MaskLeak, Strength::SeenInMaps, layer).at(RowPlace { head, item, query });
            return evidence.stating(Fact::Read(remark.clone())).into_aftermath();
        }
        Remark::UnknownTokens { .. } => (Rule::UnknownTokens, None),
        Remark::Truncated { .. } => (Rule::Truncated, None),
        Remark::WritingCutOff { .. } => (Rule::Truncated, Some(SiteKind::Decoder)),
        Remark::WritingDiffers { .. } => (Rule::FileRead, Some(SiteKind::Decoder)),
        Remark::AxesAssumed { .. } => (Rule::AxesAssumed, None),
        Remark::CausalNoticed { site } => (Rule::FileRead, Some(site)),
        Remark::DecoderLooksAhead { site } => (Rule::CausalInDoubt, Some(site)),
        Remark::EncoderIsCausal => (Rule::CausalInDoubt, None),
        Remark::UnusedWeights { .. } => (Rule::UnusedWeights, None),
        _ => (Rule::FileRead, None),
    };
    let evidence = Evidence::new(rule, Strength::SeenInMaps, None).stating(Fact::Read(remark.clone()));
    Evidence { site: site.unwrap_or_default(), ..evidence }
}
