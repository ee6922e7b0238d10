#![cfg(test)]

mod editing;
mod reading;

use repin_source::{File, Text};

fn text(content: &str) -> Text {
    Text::of(&File::detached("f", content))
}
