//! Parses each file once.

use std::sync::{Arc, OnceLock};

use repin_source::{Diagnostic, File, Memo, Text};

use crate::parse::parse_in_parts;
use crate::{Parsed, parse};

/// A large file is cut between documents into parts of about this many bytes.
const PART: usize = 32 << 10;

/// Parsed files, by the identity of their content. A tree and its edited copies share each file that
/// was not edited, so one cache serves them all.
#[derive(Default)]
pub struct ParseCache(Memo<usize, Arc<Slot>>);

/// Holding the file keeps its address from being used again.
struct Slot(Arc<File>, OnceLock<Arc<Parsed>>);

impl ParseCache {
    pub fn parse(&self, file: &Arc<File>) -> Arc<Parsed> {
        let slot = self.0.get_or(&(Arc::as_ptr(file) as usize), || {
            Arc::new(Slot(Arc::clone(file), OnceLock::new()))
        });
        let Slot(file, parsed) = &*slot;
        // Outside the lock: a thread that waits for its parts takes other work, which may want this file.
        if parsed.get().is_none()
            && file.is_text()
            && file.text().len() > 2 * PART
            && let Some(whole) = parse_in_parts(&Text::of(file), PART)
        {
            return Arc::clone(parsed.get_or_init(|| Arc::new(whole)));
        }
        Arc::clone(parsed.get_or_init(|| Arc::new(parse_file(file))))
    }
}

fn parse_file(file: &Arc<File>) -> Parsed {
    if file.is_text() {
        return parse(&Text::of(file));
    }
    let at = file.text().find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
    let error = Diagnostic::new("this file is neither UTF-8 nor UTF-16")
        .at(file.span(at..at))
        .with_help("save it as UTF-8");
    Parsed { documents: Vec::new(), error: Some(error) }
}
