//! The words that count as evidence of what a column, a file, a folder or a field holds. No other code has such a list.

/// What a word stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// The value to be learnt.
    Label,
    /// What names a file.
    File,
    /// What tells rows apart, or numbers things.
    Id,
    /// What divides samples, and says nothing of what they show.
    Group,
    /// Who was recorded.
    Subject,
    /// The name of one split.
    Split,
    /// An image, as against its mask.
    Image,
    /// A class for each pixel.
    Mask,
    /// A distance for each pixel.
    Depth,
    /// What a file or a folder that is paired with an image may also be called.
    Truth,
    /// A position or a size.
    Geometry,
    /// Places in an image.
    Positions,
    /// What has masks that are not of pixels.
    Tokens,
    /// Free text.
    Prose,
    /// A table about the samples.
    Table,
    /// What a document calls its list of rows.
    Rows,
    /// Figures about a whole dataset.
    Summary,
    /// A table of made-up answers.
    Template,
    /// A file that only tells people about a dataset.
    Notice,
}

const WORDS: [(Word, &str); 19] = [
    (Word::Label, "label labels target targets y class cls category"),
    (Word::File, "file path name image img image photo sample fname key"),
    (Word::Id, "id ids uid uuid guid index idx no nr number row unnamed"),
    (
        Word::Group,
        "fold kfold split set subset partition group batch part shard chunk session site study series video clip seq \
         sequence scene case run trial day user speaker folds splits groups partitions",
    ),
    (Word::Subject, "participant subject sub patient subjects patients"),
    (Word::Split, "train training val valid validation dev eval test testing t10k unlabeled"),
    (Word::Image, "image images img imgs jpegimages rgb input inputs frames"),
    (Word::Mask, "mask masks seg segmentation"),
    (Word::Depth, "depth depths disparity"),
    (Word::Truth, "annotation annotations label labels gt ground truth groundtruth trimaps segmentations"),
    (Word::Geometry, "x w h width height size sizes box boxes bbox"),
    (Word::Positions, "box boxes bbox bboxes keypoint keypoints landmarks joints polygon polygons"),
    (Word::Tokens, "attention attn padding pad token tokens text"),
    (Word::Prose, "caption captions text prompt description sentence"),
    (Word::Table, "metadata meta annotations dataset"),
    (Word::Rows, "annotations samples data items records"),
    (Word::Summary, "classes info sizes stats"),
    (Word::Template, "submission"),
    (Word::Notice, "readme license licence copying notice citation changelog"),
];

/// The words of a name: runs of letters, which a capital after a small letter also begins, and runs of digits.
pub fn parts(name: &str) -> impl Iterator<Item = &str> + Clone {
    name.split(|c: char| !c.is_alphanumeric()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let begins = |(a, (_, b)): &(char, (usize, char))| {
                a.is_numeric() != b.is_numeric() || (a.is_lowercase() && b.is_uppercase())
            };
            let next = rest.chars().zip(rest.char_indices().skip(1)).find(begins).filter(|_| !Word::Split.is(rest));
            let word;
            (word, rest) = rest.split_at(next.map_or(rest.len(), |(_, (at, _))| at));
            (!word.is_empty()).then_some(word)
        })
    })
}

impl Word {
    fn all(self) -> impl Iterator<Item = &'static str> {
        WORDS[self as usize].1.split(' ')
    }

    /// Whether `word` is one of these, in any letter case.
    pub fn is(self, word: &str) -> bool {
        self.all().any(|own| own.eq_ignore_ascii_case(word))
    }

    /// Whether `word` is one of these and then one of `other`, as `patientid` is.
    fn is_joined(self, word: &str, other: Self) -> bool {
        let rest = |own: &str| word.split_at_checked(own.len()).filter(|(start, _)| start.eq_ignore_ascii_case(own));
        self.all().filter_map(rest).any(|(_, rest)| other.is(rest))
    }

    /// Whether any word of `name` is one of these.
    pub fn is_in(self, name: &str) -> bool {
        let is_glued = |word| WORDS.iter().any(|(first, _)| self == Self::Id && first.is_joined(word, self));
        parts(name).any(|word| self.is(word) || is_glued(word))
    }

    /// Whether `name` is one of these, alone or before a word such as `id` or `name`.
    pub fn names(self, name: &str) -> bool {
        let letters: String = name.chars().filter(|c| c.is_alphanumeric()).collect();
        self.is(&letters) || self.is_joined(&letters, Self::Id) || self.is_joined(&letters, Self::File)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_where_its_word_looks_for_it() {
        assert!(WORDS.iter().enumerate().all(|(row, (word, _))| *word as usize == row));
    }

    #[test]
    fn names_are_cut_into_words() {
        let words: Vec<_> = parts("seg_train2017/PatientID (3)-t10k").collect();
        assert_eq!(words, ["seg", "train", "2017", "Patient", "ID", "3", "t10k"]);
    }

    #[test]
    fn a_word_counts_only_whole() {
        assert!(["Class ID", "labelname", "TARGET"].iter().all(|name| Word::Label.names(name)));
        assert!(!["classic", "label_noise", "subclass"].iter().any(|name| Word::Label.names(name)));
        assert!(Word::Id.is_in("patientid") && !Word::Id.is_in("orchid"));
    }
}
