//! The versions that went with a patch or a component that a commit took out of a kustomization.

use repin_kustomize::kustomization_file;
use repin_policy::Reference;
use repin_source::{Tree, TreePath};

use super::Version;
use super::state::State;
use crate::address::Addresses;

/// `tree` gives the files as they were before the commit, which `before` is of.
pub(super) fn versions(
    image: &str,
    (before, after): (&State, &State),
    tree: &dyn Fn() -> Option<Tree>,
) -> Vec<Version> {
    let Some(folder) = before.file.as_ref().and_then(|file| file.path().parent()) else {
        return Vec::new();
    };
    let dropped = overrides(before.addresses())
        .filter(|(address, _)| after.addresses().get(address).is_none());
    dropped
        .flat_map(|(address, value)| held_by(image, &folder, (&address, value), tree, true))
        .collect()
}

fn overrides(kustomization: &Addresses) -> impl Iterator<Item = (String, &str)> {
    ["|.patches", "|.components"].into_iter().flat_map(|list| {
        kustomization
            .below(list)
            .map(move |(rest, value)| (format!("{list}{rest}"), value.as_str()))
    })
}

/// What one value of such an entry sets: by itself, or in the file or component that it names.
fn held_by(
    image: &str,
    folder: &TreePath,
    (address, value): (&str, &str),
    tree: &dyn Fn() -> Option<Tree>,
    enters_components: bool,
) -> Vec<Version> {
    let is_path = address.ends_with(']') || address.ends_with("].path");
    let Some((tree, path)) = is_path.then(tree).flatten().zip(folder.join(value)) else {
        return Vec::from_iter(version_of(image, value));
    };
    let component = kustomization_file(&tree, &path).ok().flatten().filter(|_| enters_components);
    let Ok(file) = tree.read(component.as_ref().unwrap_or(&path)) else { return Vec::new() };
    let values = Addresses::of(&file);
    if component.is_none() {
        return values.below("").filter_map(|(_, value)| version_of(image, value)).collect();
    }
    let field = |key| values.get(&format!("|.images[{image}].{key}")).map(ToString::to_string);
    let entry = field("newtag").map(|tag| Version { tag: Some(tag), digest: field("digest") });
    let patches = overrides(&values).flat_map(|(address, value)| {
        held_by(image, &path, (&address, value), &|| Some(tree.clone()), false)
    });
    patches.chain(entry).collect()
}

fn version_of(image: &str, value: &str) -> Option<Version> {
    let Reference { name, tag, digest } = Reference::split(value);
    (name == image).then_some(Version { tag: Some(tag?.into()), digest: digest.map(Into::into) })
}
