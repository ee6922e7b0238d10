//! What the real kustomize makes of a tree.

use std::fs;
use std::process::Command;

use repin_fleet::each_scalar;
use repin_source::{File, Text, Tree, TreePath};
use repin_yaml::Node;

/// The objects of `kustomize build` after each `kustomize edit`; `None` where one of them fails.
pub fn built(tree: &Tree, folder: &str, edits: &[Vec<String>]) -> Option<Vec<Node>> {
    let copy = tempfile::tempdir().unwrap();
    for path in tree.walk(&TreePath::root()).into_iter().flatten() {
        let target = copy.path().join(path.as_str());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::write(target, tree.read(&path).unwrap().bytes()).unwrap();
    }
    let run = |command: &str, arguments: &[String]| {
        let output = Command::new("kustomize")
            .arg(command)
            .args(arguments)
            .current_dir(copy.path().join(folder))
            .output()
            .unwrap();
        output.status.success().then_some(output.stdout)
    };
    edits.iter().try_for_each(|edit| run("edit", edit).map(drop))?;
    Some(repin_yaml::parse(&Text::of(&File::detached("build", run("build", &[])?))).documents)
}

/// The values of all `image` keys, in order.
pub fn images_in(objects: &[Node]) -> Vec<String> {
    let mut images = Vec::new();
    for object in objects {
        each_scalar(object, &mut |field, scalar| {
            images.extend(
                (field.keys().next_back() == Some("image")).then(|| scalar.text.to_string()),
            );
        });
    }
    images
}
