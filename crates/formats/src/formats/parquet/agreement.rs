//! Shards that different programs wrote, or one program from different rows, state one column in different ways.

use std::collections::BTreeMap;

use forebay_core::DType;

use super::leaf::{Item, Leaf};

/// For each column, the leaf that the other shards go by: one with values, and with the finest unit.
#[derive(Default)]
pub struct Agreement(BTreeMap<String, Leaf>);

impl Agreement {
    pub fn of<'a>(leaves: impl Iterator<Item = &'a Leaf> + Clone) -> Self {
        let mut agreed = BTreeMap::<String, Leaf>::new();
        for leaf in leaves.clone().filter(|leaf| !leaf.is_blank) {
            let Some(lead) = agreed.get_mut(&leaf.name) else {
                agreed.insert(leaf.name.clone(), leaf.clone());
                continue;
            };
            if lead.meaning.what == leaf.meaning.what {
                lead.meaning.is_utc = lead.meaning.is_utc.or(leaf.meaning.is_utc);
                if lead.meaning.per_second != leaf.meaning.per_second {
                    (lead.meaning.per_second, lead.item) =
                        (lead.meaning.per_second.max(leaf.meaning.per_second), Item::Number(DType::I64));
                }
            }
        }
        let mut agreed = Self(agreed);
        for leaf in leaves.filter(|leaf| leaf.is_blank) {
            if agreed.leads(leaf).next().is_none() {
                agreed.0.insert(leaf.name.clone(), leaf.clone());
            }
        }
        agreed
    }

    /// The leaves that `leaf` goes by. A blank one may stand for a whole struct.
    fn leads(&self, leaf: &Leaf) -> impl Iterator<Item = &Leaf> {
        let parts = self.0.range(format!("{}/", leaf.name)..format!("{}0", leaf.name)).map(|(_, lead)| lead);
        let are_parts = leaf.is_blank && !self.0.contains_key(&leaf.name);
        self.0.get(&leaf.name).into_iter().chain(parts.filter(move |_| are_parts))
    }

    /// What `leaf` has to become, unless it agrees as it is, or cannot. With each goes the leaf that describes it.
    pub fn adapted(&self, leaf: &Leaf) -> Option<Vec<(Leaf, &Leaf)>> {
        let first = self.leads(leaf).next()?;
        if leaf.is_blank {
            let adopt = |lead| {
                let Leaf { name, item, meaning, .. } = Leaf::clone(lead);
                (Leaf { name, item, meaning, cell: None, ..leaf.clone() }, lead)
            };
            let is_alike = first.field() == leaf.field() && first.meaning == leaf.meaning;
            return (!is_alike).then(|| self.leads(leaf).map(adopt).collect());
        }
        let (own, agreed) = (&leaf.meaning, &first.meaning);
        let factor = agreed.per_second? / own.per_second?;
        let fits = own.what == agreed.what && own.is_utc.is_none_or(|_| own.is_utc == agreed.is_utc);
        (fits && own != agreed && leaf.lists.len() == first.lists.len())
            .then(|| vec![(Leaf { factor, item: first.item, meaning: agreed.clone(), ..leaf.clone() }, first)])
    }
}
