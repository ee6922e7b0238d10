//! A file's versions, as the walk meets them.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use repin_source::{File, TreePath};
use rustc_hash::FxHashMap;

use crate::address::Addresses;

/// A file at one point of the walk. It is parsed only if that cannot be avoided.
#[derive(Default)]
pub(super) struct State {
    pub file: Option<Arc<File>>,
    addresses: OnceCell<Addresses>,
}

impl State {
    pub fn of(file: Option<Arc<File>>) -> Rc<Self> {
        Rc::new(Self { file, addresses: OnceCell::new() })
    }

    pub fn addresses(&self) -> &Addresses {
        self.addresses.get_or_init(|| self.file.as_ref().map_or_default(Addresses::of))
    }

    pub fn text(&self) -> &str {
        self.file.as_ref().map_or("", |file| file.text())
    }
}

/// Parsing a file takes about as long as searching it this many times.
const SEARCHES_FOR_A_PARSE: usize = 200;

/// The later of two versions of a file, without the lines that they both start or end with.
pub(super) struct Difference<'a>(&'a str);

impl<'a> Difference<'a> {
    /// `None` where searching it for that many values would take longer than parsing the file.
    pub fn of(after: &'a str, before: &'a str, values: usize) -> Option<Self> {
        fn shared<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> usize {
            pairs.take_while(|(a, b)| a == b).map(|(line, _)| line.len()).sum()
        }
        let lines = |text: &'a str| text.split_inclusive('\n');
        let start = shared(lines(after).zip(lines(before)));
        let (a, b) = (&after[start..], &before[start..]);
        let end = shared(lines(a).rev().zip(lines(b).rev()));
        let a = &a[..a.len() - end];
        (values * a.len() <= SEARCHES_FOR_A_PARSE * after.len()).then_some(Self(a))
    }

    pub fn keeps(&self, value: &str) -> bool {
        !self.0.contains(value)
    }
}

pub(super) type States = FxHashMap<TreePath, Rc<State>>;
/// The files at one point of history.
pub(super) type Moment<'a> = &'a dyn Fn(&TreePath) -> Rc<State>;
