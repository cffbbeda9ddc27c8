//! Which error a row shows: first by itself, then in the light of its whole layer.

use crate::diagnosis::Rule;
use crate::trace::Trace;
use crate::trace::survey::{HeadSurvey, RowMeasure};

/// The share of a row that may lie on keys it must not see.
const LEAK: f32 = 1e-3;

/// The fault of one row. `tolerance` is how far its sum may be from 1.
pub fn judge(row: &RowMeasure, tolerance: f32) -> Option<Rule> {
    let off = (row.sum - 1.0).abs() > tolerance;
    Some(match row {
        _ if !row.sum.is_finite() => Rule::NonFinite,
        // What a padding query attends to is thrown away. Only its NaN could spread.
        _ if !row.real => return None,
        _ if row.least < 0.0 => Rule::RawScores,
        _ if row.allowed > 1 && row.most == 1.0 && (row.least == 1.0 || row.sum == row.allowed as f32) => {
            Rule::AllOneRow
        }
        _ if off && row.most == 0.0 => Rule::ZeroRow,
        _ if off => Rule::RowSum,
        _ if row.on_padding > LEAK => Rule::PaddingLeak,
        _ if row.on_future > LEAK => Rule::FutureLeak,
        _ => return None,
    })
}

fn real_rows(heads: &[HeadSurvey]) -> impl Iterator<Item = &RowMeasure> + Clone {
    heads.iter().flat_map(|head| &head.rows).filter(|row| row.real && row.sum.is_finite())
}

fn rename(heads: &mut [HeadSurvey], symptoms: &[Rule], cause: Rule) {
    let faults = heads.iter_mut().flat_map(|head| &mut head.rows).filter_map(|row| row.fault.as_mut());
    faults.filter(|fault| symptoms.contains(fault)).for_each(|fault| *fault = cause);
}

/// Renames the faults that share a cause which no single row can show.
pub fn find_common_causes(heads: &mut [HeadSurvey], trace: &Trace) {
    const SUMS: &[Rule] = &[Rule::ZeroRow, Rule::RowSum];
    if real_rows(heads).all(|row| row.fault.is_none()) {
        return;
    }
    // Rows that look like ones or zeros, or that happen to sum to 1, are as wrong as their neighbours.
    let everything = &Rule::ALL[2..];
    if real_rows(heads).any(|row| row.fault == Some(Rule::RawScores))
        && real_rows(heads).filter(|row| row.counts()).count() * 2 < real_rows(heads).count()
    {
        rename(heads, everything, Rule::RawScores);
    }
    for head in heads.iter_mut().filter(|head| head.columns_sum_to_one) {
        if head.rows.iter().any(|row| row.fault == Some(Rule::RowSum)) {
            rename(std::slice::from_mut(head), everything, Rule::WrongAxis);
        }
    }
    if dropout_rate(heads, trace).is_some() {
        rename(heads, SUMS, Rule::Dropout);
    }
    // An inverted mask leaves an item with no padding nothing to see, so its rows are zeros.
    let inverted = |row: &RowMeasure| row.on_padding >= (1.0 - LEAK) * row.sum;
    if real_rows(heads).all(inverted) && real_rows(heads).any(|row| row.fault == Some(Rule::PaddingLeak)) {
        rename(heads, &[Rule::PaddingLeak, Rule::ZeroRow], Rule::InvertedMask);
    }
}

/// The p of dropout, if a layer's sums look like its work: spread to both sides of 1, with zeros scattered among the weights.
pub fn dropout_rate(heads: &[HeadSurvey], trace: &Trace) -> Option<f32> {
    let tolerance = trace.rounding.sum_tolerance(trace.shape.keys);
    let suspect = |row: &&RowMeasure| matches!(row.fault, Some(Rule::ZeroRow | Rule::RowSum | Rule::Dropout));
    let (rows, faulty) = (real_rows(heads), real_rows(heads).filter(suspect));
    let count = rows.clone().count() as f32;
    let high: Vec<&RowMeasure> = faulty.clone().filter(|row| row.sum > 1.0 + tolerance).collect();
    let mean_sum = rows.clone().map(|row| row.sum).sum::<f32>() / count;
    // The mean of the sums is 1 but for chance, and a lone sum deviates by less than 1 at any p up to a half.
    let centred = (mean_sum - 1.0).abs() < 0.02 + 1.5 / count.sqrt();
    let (zeros, cells) =
        faulty.clone().fold((0, 0), |(zeros, cells), row| (zeros + row.holes.0 as u64, cells + row.holes.1 as u64));
    if high.is_empty() || !centred || zeros == 0 || (faulty.count() as f32) < 0.3 * count {
        return None;
    }
    // A row that lost nothing sums to exactly 1/(1 − p), and no row sums to more.
    let highest = high.iter().map(|row| row.sum).fold(1.0, f32::max);
    let at_highest = high.iter().filter(|row| row.sum > highest - tolerance).count();
    let whole: Vec<f32> = rows.filter(|row| row.stray_zeros == 0).map(|row| row.sum).collect();
    if whole.iter().any(|&sum| sum < highest - 2.0 * tolerance) {
        return None;
    }
    Some(if !whole.is_empty() || at_highest as f32 > 2.0 + 0.02 * count {
        1.0 - 1.0 / highest
    } else {
        zeros as f32 / cells as f32
    })
}
