//! What every enum of named choices has in common.

/// `#[apply(choice)]` gives an enum `ALL`, `name` and `Display`.
///
/// Serde alone spells the variants, in kebab-case unless one is renamed, so JSON, links and TypeScript cannot disagree.
macro_rules! choice {
    ($(#[$attribute:meta])* pub enum $name:ident $variants:tt) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, strum::VariantArray)]
        #[cfg_attr(feature = "js", derive(tsify::Tsify))]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        $(#[$attribute])*
        pub enum $name $variants

        impl $name {
            /// Every choice, in the order of declaration.
            pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

            /// The spelling used in JSON and in the JavaScript API.
            pub fn name(self) -> &'static str {
                serde_variant::to_variant_name(&self).expect("every variant of an enum has a name")
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str(self.name())
            }
        }
    };
}
pub(crate) use choice;
