//! One sort for short lists of any type.
//!
//! The standard library compiles its sort again for each type and comparison, and each copy adds about 2 KB to the
//! page's download. Here it only ever sorts indices.

use std::cmp::Ordering;

/// Stable, like `slice::sort_by`.
pub fn sort_by<T>(items: &mut Vec<T>, compare: impl Fn(&T, &T) -> Ordering) {
    let order = order(items.len(), &|a, b| compare(&items[a], &items[b]));
    let mut unsorted: Vec<Option<T>> = items.drain(..).map(Some).collect();
    for index in order {
        items.extend(unsorted[index].take());
    }
}

pub fn sort_by_key<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    sort_by(items, |a, b| key(a).cmp(&key(b)));
}

fn order(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..count).collect();
    indices.sort_by(|&a, &b| compare(a, b));
    indices
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_sorts_as_the_standard_library_does() {
        let mut ours: Vec<(usize, String)> = (0..100).map(|index| (index * 37 % 11, index.to_string())).collect();
        let mut expected = ours.clone();
        super::sort_by_key(&mut ours, |item| item.0);
        expected.sort_by_key(|item| item.0);
        assert_eq!(ours, expected);
    }
}
