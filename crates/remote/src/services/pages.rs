//! Listing a large folder in many stretches at once. A page's token only leads to the next, but a page can also start
//! after any name, so the names that are still to come are guessed from those of the last page.

use futures_util::stream::{FuturesUnordered, StreamExt};

use super::{Entry, Listed};
use crate::failure::Outcome;

/// The pages that are asked for at once.
const MOST_AT_ONCE: usize = 64;

/// Entries, of which folders end in a slash, and the token of the next page.
pub type Page = (Vec<(String, Entry)>, Option<String>);

/// The names after one, up to and with another.
#[derive(Clone, Default)]
pub struct Stretch {
    pub after: Option<String>,
    until: Option<String>,
    pub token: Option<String>,
}

impl Stretch {
    fn holds(&self, name: &str) -> bool {
        self.after.as_deref().is_none_or(|after| after < name)
            && self.until.as_deref().is_none_or(|until| name <= until)
    }
}

/// Names after `last`, in order, at which a page from `first` to `last` suggests that more begin.
fn boundaries(first: &str, last: &str) -> Vec<String> {
    let shared = first.chars().zip(last.chars()).take_while(|(a, b)| a == b).count();
    let places: Vec<_> = last.char_indices().take(shared + 1).filter(|(_, c)| c.is_ascii_alphanumeric()).collect();
    let later = |&(at, own): &(usize, char)| {
        let end = ['9', 'Z', 'z'].into_iter().find(|&end| own <= end).unwrap_or(own);
        (own..=end).skip(1).map(move |next| format!("{}{next}", &last[..at]))
    };
    places.iter().rev().take(3).flat_map(later).collect()
}

/// At least `most` entries, or all. The store `can_skip` if its pages are sorted and can start after a name.
pub async fn list<F: Future<Output = Outcome<Page>>>(
    most: usize,
    can_skip: bool,
    page: impl Fn(Stretch) -> F,
) -> Outcome<Listed> {
    let ask = |stretch: Stretch| {
        let answer = page(stretch.clone());
        async move { (stretch, answer.await) }
    };
    let (mut entries, mut asked) = (Vec::new(), FuturesUnordered::from_iter([ask(Stretch::default())]));
    while entries.len() < most
        && let Some((mut stretch, answer)) = asked.next().await
    {
        let (mut found, token) = answer?;
        found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let ends = found.first().zip(found.last()).map(|(first, last)| (first.0.clone(), last.0.clone()));
        let is_large = can_skip && most == usize::MAX && !entries.is_empty();
        entries.extend(found.into_iter().filter(|(name, _)| stretch.holds(name)));
        if token.is_none() || ends.as_ref().zip(stretch.until.as_ref()).is_some_and(|((_, last), until)| last >= until)
        {
            continue;
        }
        let mut cuts = ends.filter(|_| is_large).map_or(Vec::new(), |(first, last)| boundaries(&first, &last));
        cuts.retain(|cut| stretch.holds(cut));
        for cut in cuts.into_iter().take(MOST_AT_ONCE.saturating_sub(asked.len())).rev() {
            asked.push(ask(Stretch { after: Some(cut.clone()), until: stretch.until.replace(cut), token: None }));
        }
        asked.push(ask(Stretch { token, ..stretch }));
    }
    entries.iter_mut().for_each(|(name, _)| name.truncate(name.trim_end_matches('/').len()));
    Ok((entries, asked.is_empty()))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use super::*;

    #[test]
    fn every_name_comes_once_whatever_the_names_are() {
        let kinds: [fn(u64) -> String; 4] = [
            |i| format!("img_{i:06}.jpg"),
            |i| format!("{i}"),
            |i| format!("{:x}/", forebay_core::random::mix(i)),
            |i| format!("é{}-{i}", ["a", "B", "_", "ü"][i as usize % 4]),
        ];
        for (kind, heeds_start) in kinds.into_iter().flat_map(|kind| [(kind, true), (kind, false)]) {
            let mut names: Vec<_> = (0..5000).map(kind).collect();
            names.sort();
            let requests = AtomicU64::new(0);
            let page = |Stretch { after, token, .. }| {
                requests.fetch_add(1, Relaxed);
                let after = token.or(after.filter(|_| heeds_start)).unwrap_or_default();
                let left = &names[names.partition_point(|name| *name <= after)..];
                let found = left.iter().take(100).map(|name| (name.clone(), Entry::Folder)).collect();
                std::future::ready(Ok((found, (left.len() > 100).then(|| left[99].clone()))))
            };
            let listing =
                futures_util::FutureExt::now_or_never(tokio::task::unconstrained(list(usize::MAX, true, page)));
            let (found, is_whole) = listing.unwrap().unwrap();
            let mut found: Vec<_> = found.into_iter().map(|(name, _)| name).collect();
            let mut expected: Vec<_> = names.iter().map(|name| name.trim_end_matches('/')).collect();
            found.sort();
            expected.sort();
            assert!(is_whole && found == expected);
            assert!(!heeds_start || (51..400).contains(&requests.load(Relaxed)), "{requests:?} for {}", names[0]);
        }
    }
}
