//! Prints where each part of each image comes from, as lines of JSON.
//!
//! Usage: image_origins ROOT FOLDER...

use std::error::Error;

use repin_kustomize::{Kustomize, LoadRestrictor, Options};
use repin_source::{Folder, Text, Tree, TreeName, TreePath};
use repin_yaml::Node;
use serde_json::{Value, json};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let tree = Tree::new(TreeName::here(), Folder::new(arguments.next().ok_or("name a root")?));
    let options = Options { load_restrictor: LoadRestrictor::None, ..Options::default() };
    let kustomize = Kustomize::new(tree, Default::default(), options);
    for folder in arguments {
        let build = kustomize.build(&TreePath::new(&folder).ok_or("a folder is outside the root")?);
        if let Some(error) = build.error {
            return Err(error.into());
        }
        for (index, object) in build.objects.iter().enumerate() {
            each_image(&object.node, &mut Vec::new(), &mut |field, image| {
                for (part, text) in parts(image).into_iter().filter(|(_, text)| !text.is_empty()) {
                    for (file, range) in origins(&text) {
                        let claim = json!({
                            "folder": folder, "object": index, "field": field, "part": part,
                            "file": file, "start": range.start, "end": range.end,
                        });
                        println!("{claim}");
                    }
                }
            });
        }
    }
    Ok(())
}

/// Each string under a key `image`.
fn each_image(node: &Node, field: &mut Vec<Value>, found: &mut impl FnMut(&[Value], &Text)) {
    if let Some(image) = node.as_text().filter(|_| field.last().is_some_and(|key| key == "image")) {
        found(field, image);
    }
    let items = node.items().iter().enumerate().map(|(index, item)| (json!(index), item));
    for (step, child) in
        items.chain(node.entries().iter().map(|(key, value)| (json!(key.as_str()), value)))
    {
        field.push(step);
        each_image(child, field, found);
        field.pop();
    }
}

fn parts(image: &Text) -> [(&'static str, Text); 3] {
    let (rest, digest) = image.split_once('@').unwrap_or((image, ""));
    let (name, tag) =
        rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((rest, ""));
    [("name", name), ("tag", tag), ("digest", digest)]
        .map(|(part, text)| (part, image.sub(text.trim())))
}

/// Text that is not wholly accounted for has one origin with no file.
fn origins(text: &Text) -> Vec<(Option<TreePath>, std::ops::Range<usize>)> {
    let parts: Vec<_> = text.parts().filter(|part| !part.range.is_empty()).collect();
    if parts.iter().map(|part| part.range.len()).sum::<usize>() < text.len() {
        return vec![(None, 0..0)];
    }
    parts.iter().map(|part| (Some(part.span.path().clone()), part.span.range())).collect()
}
