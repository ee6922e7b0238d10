//! A repository's tags: every page, or an error.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering::Relaxed;

use repin_policy::{Answer, ScanError, ScanErrorKind, TagList, TagListBuilder};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use url::{Position, Url};

use super::repository::{Call, Repository};
use crate::http::{self, Reply};

/// The largest page that ECR allows.
const PAGE: usize = 1000;
/// Sizes at which registries cut a list. One of these with no link may have more behind it.
const USUAL_CAPS: [usize; 3] = [100, 1000, 10_000];
const MAX_PAGES: usize = 20_000;
const MAX_BYTES: usize = 256 << 20;

/// Follows a paged list, and notices when it would never end.
pub(super) struct Pages<'a> {
    repository: &'a Repository,
    visited: HashSet<u64>,
    bytes: usize,
}

impl<'a> Pages<'a> {
    pub fn new(repository: &'a Repository) -> Self {
        Self { repository, visited: HashSet::new(), bytes: 0 }
    }

    /// The reply for a page, whatever its status.
    pub async fn get(&mut self, target: &str) -> Answer<Reply> {
        if !self.visited.insert(hash(target)) {
            return Err(self.broken("its pages lead in a circle"));
        }
        if self.visited.len() > MAX_PAGES {
            return Err(self.broken(format!("it has more than the limit of {MAX_PAGES} pages")));
        }
        let reply = self.repository.send(&Call::json(target, MAX_BYTES)).await?;
        self.bytes += reply.body.len();
        if self.bytes > MAX_BYTES {
            return Err(
                self.broken(format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20))
            );
        }
        Ok(reply)
    }

    /// The target of the page after `reply`, in the list at `list`.
    pub fn next(&self, list: &str, reply: &Reply) -> Answer<Option<String>> {
        let link = reply.next_page().map_err(|error| self.repository.failure(&error))?;
        let Some(link) = link else { return Ok(None) };
        let next = next_target(list, &reply.url, &link);
        next.map(Some).ok_or_else(|| self.broken("its next page is on another host"))
    }

    fn broken(&self, why: impl fmt::Display) -> ScanError {
        let (host, path) = (&self.repository.host.address.host, &self.repository.path);
        let message = format!("{host} did not list {path} in full: {why}");
        ScanError::new(ScanErrorKind::Other, message)
    }
}

/// Servers behind proxies link to the wrong host, port or prefix, so only the cursor is taken.
fn next_target(list: &str, current: &Url, link: &Url) -> Option<String> {
    match link.query() {
        Some(cursor) if link.path().rsplit('/').next() == list.rsplit('/').next() => {
            Some(format!("{list}?{cursor}"))
        }
        _ => (link.origin() == current.origin())
            .then(|| link[Position::BeforePath..Position::AfterQuery].to_owned()),
    }
}

fn hash(text: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text)
}

impl Repository {
    pub async fn tags(&self) -> Answer<TagList> {
        let list = self.target("tags/list");
        let mut tags = TagListBuilder::new();
        let mut pages = Pages::new(self);
        let mut contents = HashSet::new();
        let mut target = format!("{list}?n={PAGE}");
        // A full page that had no link, while we ask whether more follows it.
        let mut doubted: Option<Page> = None;
        // Once the list is asked for in one piece: how many tags it is known to have.
        let mut at_least = None;
        loop {
            let reply = pages.get(&target).await?;
            if pages.visited.len() == 1 && matches!(reply.status.as_u16(), 400 | 405 | 413 | 422) {
                // The server thinks the page too large, so it may choose the size.
                target.clone_from(&list);
                continue;
            }
            let reply = reply.success().map_err(|error| match self.failure(&error) {
                // The repository was there a page ago.
                failure if !contents.is_empty() && failure.kind == ScanErrorKind::NotFound => {
                    pages.broken(failure)
                }
                failure => failure,
            })?;
            let page = Page::read(&reply, &mut tags).map_err(|error| self.failure(&error))?;
            if page.has_uploads {
                self.host.lists_uploads.store(true, Relaxed);
            }
            if page.invalid > 0 {
                tracing::warn!(repository = self.path, "passed over {} invalid tags", page.invalid);
            }
            let repeated = page.count > 0 && !contents.insert(page.content);
            if let Some(full) = doubted.take() {
                if repeated {
                    // It ignores both `n` and `last`, so what it sent is all.
                    self.host.unpaged.store(true, Relaxed);
                    break;
                }
                if page.first == full.first && page.count < full.count {
                    // It obeys `n` and ignores `last`, so only a list without `n` is whole.
                    contents.remove(&full.content);
                    at_least = Some(full.count);
                    target.clone_from(&list);
                    continue;
                }
            }
            target = match pages.next(&list, &reply)? {
                _ if repeated => return Err(pages.broken("it sends the same page again")),
                Some(next) => {
                    at_least = None;
                    next
                }
                None if at_least > Some(page.count) => {
                    return Err(pages.broken("it gives no way to the next page"));
                }
                None if at_least.is_some() => break,
                None if page.may_be_cut() && !self.host.unpaged.load(Relaxed) => {
                    // A smaller `n` shows whether the server heeds it.
                    let next = format!("{list}?{}", page.after(page.count.min(PAGE) - 1));
                    doubted = Some(page);
                    next
                }
                None if asked_size(&target) == Some(page.count) && page.count < PAGE => {
                    format!("{list}?{}", page.after(page.count))
                }
                None => break,
            };
        }
        Ok(tags.finish())
    }
}

fn asked_size(target: &str) -> Option<usize> {
    let mut pairs = url::form_urlencoded::parse(target.split_once('?')?.1.as_bytes());
    pairs.find(|(name, _)| name == "n")?.1.parse().ok().filter(|size| *size > 0)
}

/// What paging needs to know of a page. Its tags go straight into the list.
#[derive(Default)]
struct Page {
    count: usize,
    invalid: usize,
    first: String,
    last: String,
    /// A hash of the tags that ignores their order.
    content: u64,
    /// It has `tags` or `name`; an empty repository may have only the latter.
    is_list: bool,
    has_uploads: bool,
}

impl Page {
    fn read(reply: &Reply, tags: &mut TagListBuilder) -> Result<Self, http::Error> {
        let mut page = Self::default();
        let mut json = serde_json::Deserializer::from_slice(&reply.body);
        let read = json.deserialize_map(Reader { page: &mut page, tags });
        read.and_then(|()| json.end()).map_err(|error| reply.bad_json(&error))?;
        if page.is_list { Ok(page) } else { Err(reply.malformed("it is no list of tags")) }
    }

    fn may_be_cut(&self) -> bool {
        USUAL_CAPS.contains(&self.count)
    }

    /// The query for the tags after this page.
    fn after(&self, size: usize) -> String {
        let last: String = url::form_urlencoded::byte_serialize(self.last.as_bytes()).collect();
        format!("n={size}&last={last}")
    }
}

/// Reads a page's object, and the array of tags within it.
struct Reader<'a> {
    page: &'a mut Page,
    tags: &'a mut TagListBuilder,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a page of tags")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Name(key)) = map.next_key()? {
            self.page.is_list |= matches!(&*key, "tags" | "name");
            self.page.has_uploads |= key == "manifest";
            match &*key {
                "tags" => map.next_value_seed(Tags(Reader { page: self.page, tags: self.tags }))?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

struct Tags<'a>(Reader<'a>);

impl<'de> DeserializeSeed<'de> for Tags<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Tags<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("tags, or null")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut names: A) -> Result<(), A::Error> {
        let Reader { page, tags } = self.0;
        let mut last = Cow::default();
        while let Some(Name(tag)) = names.next_element()? {
            // Nobody can pull a name that is no tag, so leaving it out changes no choice.
            page.invalid += usize::from(tags.push(&tag).is_err());
            page.content = page.content.wrapping_add(hash(&tag));
            if page.count == 0 {
                page.first = tag.to_string();
            }
            page.count += 1;
            last = tag;
        }
        page.last = last.into_owned();
        Ok(())
    }
}
