use std::ops::Range;
use std::sync::Arc;

use repin_source::{File, Span, Splice, Text};

use super::Placed;
use crate::{Outline, Role, Style, is_yaml, looks_typed};

/// YAML within a scalar is followed this deep: a patch within a patch within a file.
const MAX_NESTING: usize = 4;

/// Replaces values in one file. It knows the unquoted scalars, since only those can change their type.
#[derive(Default)]
pub struct Editor {
    /// In order, each with the quote that the text around it allows.
    plain: Vec<(Range<usize>, char)>,
}

impl Editor {
    /// In a file that is not YAML, such as an `.env` file, nothing is ever quoted.
    pub fn of(file: &Arc<File>) -> Self {
        let mut editor = Self::default();
        if is_yaml(file) {
            editor.collect(&Text::of(file), '"', 0);
        }
        editor
    }

    fn collect(&mut self, input: &Text, quote: char, depth: usize) {
        let sites = Outline::of(input).map_or_default(|outline| outline.sites);
        // A lone scalar within a scalar is just text.
        for site in sites
            .iter()
            .filter(|site| site.role != Role::Key && (depth == 0 || !site.field.is_empty()))
        {
            if site.style == Style::Plain {
                self.plain.extend(site.text.exact_span().map(|span| (span.range(), quote)));
            } else if depth < MAX_NESTING && site.text.contains([' ', '\n']) {
                self.collect(
                    &site.text,
                    if site.style == Style::DoubleQuoted { '\'' } else { quote },
                    depth + 1,
                );
            }
        }
    }

    /// Puts `new`, an image's name, tag or digest, in the place of `span`: a scalar's text or a part of it.
    /// The quoting stays, unless the scalar would then be read as something else than a string.
    pub fn replace(&self, span: &Span, new: &str) -> Placed {
        let (file, part) = (span.file(), span.range());
        let after = self.plain.partition_point(|(scalar, _)| scalar.start <= part.start);
        if let Some((scalar, quote)) =
            self.plain[..after].last().filter(|(scalar, _)| part.end <= scalar.end)
        {
            let (head, tail) =
                (&file.text()[scalar.start..part.start], &file.text()[part.end..scalar.end]);
            if looks_typed(&format!("{head}{new}{tail}")) {
                let splice = Splice::replace(
                    &file.span(scalar.clone()),
                    format!("{quote}{head}{new}{tail}{quote}"),
                );
                let value = 1 + head.len()..1 + head.len() + new.len();
                return Placed { splice, values: vec![value] };
            }
        }
        let value = 0..new.len();
        Placed { splice: Splice::replace(span, new), values: vec![value] }
    }
}
