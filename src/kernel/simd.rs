//! Four f32 lanes: WebAssembly SIMD in wasm, and arrays for the compiler to vectorise elsewhere.

use std::ops::{Add, Div, Mul, Sub};

pub use lanes::F32x4;

/// Repeats a statement for each listed index. To keep the engine small, the compiler unrolls no loop itself.
macro_rules! unroll {
    ($name:ident in [$($index:literal),+] => $body:expr) => {$({
        const $name: usize = $index;
        $body;
    })+};
}
pub(super) use unroll;

#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod lanes {
    use std::arch::wasm32::*;

    #[derive(Clone, Copy)]
    #[repr(transparent)]
    pub struct F32x4(v128);

    macro_rules! binary {
        ($($name:ident = $instruction:ident,)+) => {$(
            #[inline(always)]
            pub fn $name(self, other: Self) -> Self {
                Self($instruction(self.0, other.0))
            }
        )+};
    }

    impl F32x4 {
        binary! {
            plus = f32x4_add,
            minus = f32x4_sub,
            times = f32x4_mul,
            over = f32x4_div,
            max = f32x4_pmax,
            min = f32x4_pmin,
            less = f32x4_lt,
            equal = f32x4_eq,
            and = v128_and,
            or = v128_or,
            and_not = v128_andnot,
            add_bits = i32x4_add,
        }

        #[inline(always)]
        pub fn splat(value: f32) -> Self {
            Self(f32x4_splat(value))
        }

        /// `self * factor + addend`, in one instruction where the engine has one.
        #[inline(always)]
        pub fn mul_add(self, factor: Self, addend: Self) -> Self {
            #[cfg(target_feature = "relaxed-simd")]
            return Self(f32x4_relaxed_madd(self.0, factor.0, addend.0));
            #[cfg(not(target_feature = "relaxed-simd"))]
            return self.times(factor).plus(addend);
        }

        #[inline(always)]
        pub fn abs(self) -> Self {
            Self(f32x4_abs(self.0))
        }

        #[inline(always)]
        pub fn from_upper_halves(bits: [u16; 4]) -> Self {
            // SAFETY: this reads the eight bytes of `bits`.
            let lower_halves = unsafe { u32x4_load_extend_u16x4(bits.as_ptr()) };
            Self(i32x4_shl(lower_halves, 16))
        }

        #[inline(always)]
        pub fn shift_right(self, places: u32) -> Self {
            Self(i32x4_shr(self.0, places))
        }

        #[inline(always)]
        pub fn bits_to_exponent(self) -> Self {
            Self(i32x4_shl(self.0, 23))
        }

        #[inline(always)]
        pub fn exponent_to_float(self) -> Self {
            Self(f32x4_convert_i32x4(i32x4_shr(self.0, 23)))
        }

        #[inline(always)]
        pub fn transpose([a, b, c, d]: [Self; 4]) -> [Self; 4] {
            let ab_low = i32x4_shuffle::<0, 4, 1, 5>(a.0, b.0);
            let ab_high = i32x4_shuffle::<2, 6, 3, 7>(a.0, b.0);
            let cd_low = i32x4_shuffle::<0, 4, 1, 5>(c.0, d.0);
            let cd_high = i32x4_shuffle::<2, 6, 3, 7>(c.0, d.0);
            [
                Self(i64x2_shuffle::<0, 2>(ab_low, cd_low)),
                Self(i64x2_shuffle::<1, 3>(ab_low, cd_low)),
                Self(i64x2_shuffle::<0, 2>(ab_high, cd_high)),
                Self(i64x2_shuffle::<1, 3>(ab_high, cd_high)),
            ]
        }
    }
}

#[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
mod lanes {
    use std::array::from_fn;

    #[derive(Clone, Copy)]
    #[repr(C, align(16))]
    pub struct F32x4([f32; 4]);

    macro_rules! binary {
        ($($name:ident = |$a:ident, $b:ident| $lane:expr,)+) => {$(
            #[inline(always)]
            pub fn $name(self, other: Self) -> Self {
                let lane = |$a: f32, $b: f32| $lane;
                let Self(a) = self;
                let Self(b) = other;
                Self([lane(a[0], b[0]), lane(a[1], b[1]), lane(a[2], b[2]), lane(a[3], b[3])])
            }
        )+};
    }

    #[inline(always)]
    fn mask(set: bool) -> f32 {
        f32::from_bits(if set { u32::MAX } else { 0 })
    }

    impl F32x4 {
        binary! {
            plus = |a, b| a + b,
            minus = |a, b| a - b,
            times = |a, b| a * b,
            over = |a, b| a / b,
            max = |a, b| if a < b { b } else { a },
            min = |a, b| if b < a { b } else { a },
            less = |a, b| mask(a < b),
            equal = |a, b| mask(a == b),
            and = |a, b| f32::from_bits(a.to_bits() & b.to_bits()),
            or = |a, b| f32::from_bits(a.to_bits() | b.to_bits()),
            and_not = |a, b| f32::from_bits(a.to_bits() & !b.to_bits()),
            add_bits = |a, b| f32::from_bits(a.to_bits().wrapping_add(b.to_bits())),
        }

        #[inline(always)]
        pub fn splat(value: f32) -> Self {
            Self([value; 4])
        }

        #[inline(always)]
        pub fn mul_add(self, factor: Self, addend: Self) -> Self {
            self.times(factor).plus(addend)
        }

        #[inline(always)]
        pub fn abs(self) -> Self {
            Self(self.0.map(f32::abs))
        }

        #[inline(always)]
        pub fn from_upper_halves(bits: [u16; 4]) -> Self {
            Self(bits.map(|lane| f32::from_bits(u32::from(lane) << 16)))
        }

        #[inline(always)]
        pub fn shift_right(self, places: u32) -> Self {
            Self(self.0.map(|lane| f32::from_bits((lane.to_bits() as i32 >> places) as u32)))
        }

        #[inline(always)]
        pub fn bits_to_exponent(self) -> Self {
            Self(self.0.map(|lane| f32::from_bits(lane.to_bits() << 23)))
        }

        #[inline(always)]
        pub fn exponent_to_float(self) -> Self {
            Self(self.0.map(|lane| (lane.to_bits() as i32 >> 23) as f32))
        }

        #[inline(always)]
        pub fn transpose(rows: [Self; 4]) -> [Self; 4] {
            from_fn(|column| Self(from_fn(|row| rows[row].0[column])))
        }
    }
}

// In both versions `shift_right` copies the sign bit, and comparisons give a mask for `and`.
// Where one side is NaN, `max` and `min` may return either: with relaxed SIMD that depends on the CPU.
impl F32x4 {
    #[inline(always)]
    pub fn new(lanes: [f32; 4]) -> Self {
        // SAFETY: both types are 16 bytes, and every bit pattern is valid in each.
        unsafe { std::mem::transmute(lanes) }
    }

    #[inline(always)]
    pub fn lanes(self) -> [f32; 4] {
        // SAFETY: as in `new`.
        unsafe { std::mem::transmute(self) }
    }

    #[inline(always)]
    pub fn zero() -> Self {
        Self::splat(0.0)
    }

    /// Up to three values, with `fill` in the other lanes.
    #[inline(always)]
    pub fn partial(values: &[f32], fill: f32) -> Self {
        let lane = |lane: usize| values.get(lane).copied().unwrap_or(fill);
        Self::new([lane(0), lane(1), lane(2), fill])
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        let [a, b, c, d] = self.lanes();
        (a + b) + (c + d)
    }

    #[inline(always)]
    pub fn largest(self) -> f32 {
        let [a, b, c, d] = self.lanes();
        Self::splat(a).max(Self::splat(b)).max(Self::splat(c).max(Self::splat(d))).lanes()[0]
    }

    #[inline(always)]
    pub fn smallest(self) -> f32 {
        let [a, b, c, d] = self.lanes();
        Self::splat(a).min(Self::splat(b)).min(Self::splat(c).min(Self::splat(d))).lanes()[0]
    }

    /// A polynomial of up to eight coefficients, from the highest power down.
    #[inline(always)]
    pub fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        const { assert!(N <= 8) };
        let mut sum = Self::splat(coefficients[0]);
        unroll!(INDEX in [1, 2, 3, 4, 5, 6, 7] => if let Some(&coefficient) = coefficients.get(INDEX) {
            sum = sum.mul_add(self, Self::splat(coefficient));
        });
        sum
    }
}

macro_rules! operators {
    ($($operator:ident::$method:ident = $lanewise:ident),+) => {$(
        impl $operator for F32x4 {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.$lanewise(other)
            }
        }
    )+};
}
operators!(Add::add = plus, Sub::sub = minus, Mul::mul = times, Div::div = over);

/// Calls `visit` on each four values. The last call is topped up with `fill`.
#[inline(always)]
pub fn visit(values: &[f32], fill: f32, mut visit: impl FnMut(F32x4)) {
    let (whole, rest) = values.as_chunks();
    for &four in whole {
        visit(F32x4::new(four));
    }
    if !rest.is_empty() {
        visit(F32x4::partial(rest, fill));
    }
}

/// Calls `visit` on each four values of two rows. The shorter one is topped up with zeros.
#[inline(always)]
pub fn visit_pairs(one: &[f32], other: &[f32], mut visit: impl FnMut(F32x4, F32x4)) {
    for (&one, &other) in one.as_chunks().0.iter().zip(other.as_chunks().0) {
        visit(F32x4::new(one), F32x4::new(other));
    }
    let done = one.len().min(other.len()) / 4 * 4;
    for first in (done..one.len().max(other.len())).step_by(4) {
        let four_of = |row: &[f32]| F32x4::new(std::array::from_fn(|lane| *row.get(first + lane).unwrap_or(&0.0)));
        visit(four_of(one), four_of(other));
    }
}

/// Replaces each four values by what `change` makes of them. The last call is topped up with `fill`.
#[inline(always)]
pub fn update(values: &mut [f32], fill: f32, mut change: impl FnMut(F32x4) -> F32x4) {
    let (whole, rest) = values.as_chunks_mut();
    for four in whole {
        *four = change(F32x4::new(*four)).lanes();
    }
    if !rest.is_empty() {
        let changed = change(F32x4::partial(rest, fill)).lanes();
        for (value, new) in rest.iter_mut().zip(changed) {
            *value = new;
        }
    }
}

/// As [`update`], with a second operand of the same length.
#[inline(always)]
pub fn combine(values: &mut [f32], others: &[f32], change: impl Fn(F32x4, F32x4) -> F32x4) {
    let (whole, rest) = values.as_chunks_mut();
    let (other_whole, other_rest) = others.as_chunks();
    for (four, &other) in whole.iter_mut().zip(other_whole) {
        *four = change(F32x4::new(*four), F32x4::new(other)).lanes();
    }
    if !rest.is_empty() {
        update(rest, 0.0, |four| change(four, F32x4::partial(other_rest, 0.0)));
    }
}
