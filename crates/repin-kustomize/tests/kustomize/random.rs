//! Makes a random tree of kustomizations from a seed.

mod entries;
mod objects;
mod patches;
mod yaml;

use fastrand::Rng;
use repin_yaml::Node;

use crate::judge::{Files, build};
use yaml::{Yaml, map, raw};

pub const TOP: &str = "top";

pub struct Case {
    pub seed: u64,
    pub files: Files,
    /// It builds, and has nothing that counts only at the top or reaches other bases.
    pub can_be_a_base: bool,
}

struct Maker {
    rng: Rng,
    seed: u64,
    files: Files,
    folder: String,
    /// The objects that the kustomization being made will work on.
    objects: Vec<Node>,
    count: usize,
    needs_top: bool,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let mut maker = Maker {
            rng: Rng::with_seed(seed),
            seed,
            files: Files::new(),
            folder: String::new(),
            objects: Vec::new(),
            count: 0,
            needs_top: false,
        };
        let builds = maker.layer(TOP, 0);
        Self { seed, can_be_a_base: builds && !maker.needs_top, files: maker.files }
    }
}

impl Maker {
    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn one_of(&mut self, choices: &[&str]) -> Yaml {
        raw(self.pick(choices))
    }

    /// From one to `most` of something.
    fn some(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> Yaml) -> Yaml {
        Yaml::Seq((0..self.rng.usize(1..=most)).map(|_| make(self)).collect())
    }

    fn maybe(&mut self, percent: u8, make: impl FnOnce(&mut Self) -> Yaml) -> Yaml {
        if self.chance(percent) { make(self) } else { Yaml::Absent }
    }

    /// Names are few, so that they meet, and hold the seed, so that they do not meet those of other trees.
    fn name(&mut self) -> String {
        format!("{}{}", self.pick(&["web", "db", "web-side", "a.b"]), self.seed)
    }

    fn namespace(&mut self) -> String {
        format!("{}{}", self.pick(&["one", "two"]), self.seed)
    }

    fn unique(&mut self, start: &str) -> String {
        self.count += 1;
        format!("{start}{}", self.count)
    }

    fn text(&mut self, documents: &[Yaml]) -> String {
        let texts: Vec<_> =
            documents.iter().map(|document| document.print(&mut self.rng)).collect();
        texts.join(self.pick(&["---\n", "---\n", "--- # next\n", "---\n---\n"]))
    }

    /// Adds a file to the current folder, and gives its name.
    fn file(&mut self, bytes: impl Into<Vec<u8>>) -> String {
        let name = self.unique("f") + ".yaml";
        self.files.insert(format!("{}/{name}", self.folder), bytes.into());
        name
    }

    fn yaml_file(&mut self, documents: &[Yaml]) -> Yaml {
        let text = self.text(documents);
        raw(match self.rng.u8(..30) {
            0 => self.file(text.replace('\n', "\r\n")),
            1 => self.file(format!("\u{feff}{text}")),
            2 => self.file(format!("---\n{}", text.trim_end())),
            _ => self.file(text),
        })
    }

    /// Writes the folder's kustomization, and gives its objects if it builds.
    fn try_out(&mut self, folder: &str, entries: &[(String, Yaml)]) -> Option<Vec<Node>> {
        let text = Yaml::Map(entries.to_vec()).print(&mut self.rng);
        self.files.insert(format!("{folder}/kustomization.yaml"), text.into());
        let build = build(&self.files, folder);
        let unhashed = build.objects.into_iter().map(|mut object| {
            let metadata = object.node.as_map_mut()?.value_mut("metadata")?.as_map_mut()?;
            metadata.set("name", Node::string(object.id.name));
            Some(object.node)
        });
        (build.error.is_none() && build.gaps.is_empty()).then(|| unhashed.flatten().collect())
    }

    /// Makes a kustomization, and says whether it builds. Entries that make it fail are mostly drawn
    /// again, since a tree that fails tests little else.
    fn layer(&mut self, folder: &str, depth: usize) -> bool {
        let mut bases = Vec::new();
        for _ in 0..if depth < 2 { self.pick(&[0, 1, 1, 1, 2]) / (depth + 1) } else { 0 } {
            bases.push(self.base(depth + 1));
        }
        let mut entries = Vec::new();
        let mut builds = self.until_it_builds(folder, &mut entries, |maker| {
            let files = maker.maybe(if bases.is_empty() { 100 } else { 40 }, |maker| {
                maker.some(2, Self::resource_file)
            });
            if maker.chance(10) && files != Yaml::Absent {
                map([("resources", files), ("bases", Yaml::Seq(bases.clone()))])
            } else {
                map([("resources", Yaml::Seq([&bases, files.items()].concat()))])
            }
        });
        builds = builds && self.until_it_builds(folder, &mut entries, Self::inputs);
        builds && self.until_it_builds(folder, &mut entries, |maker| maker.transformers(depth == 0))
    }

    /// A base, or two overlays of one.
    fn base(&mut self, depth: usize) -> Yaml {
        let name = self.unique("base");
        self.layer(&name, depth);
        if self.chance(85) {
            return raw(format!("../{name}"));
        }
        let sides = ["left", "right"].map(|side| {
            let key = self.pick(&["namePrefix", "nameSuffix", "namespace"]);
            let text = format!("resources: [../{name}]\n{key}: {side}{}\n", self.seed);
            self.files.insert(format!("{name}-{side}/kustomization.yaml"), text.into());
            format!("../{name}-{side}")
        });
        self.files.insert(
            format!("{name}-both/kustomization.yaml"),
            format!("resources: {sides:?}").into(),
        );
        raw(format!("../{name}-both"))
    }

    fn until_it_builds(
        &mut self,
        folder: &str,
        entries: &mut Vec<(String, Yaml)>,
        mut more: impl FnMut(&mut Self) -> Yaml,
    ) -> bool {
        let before = (self.files.clone(), self.needs_top);
        for _ in 0..12 {
            self.folder = folder.into();
            let mut tried = [&entries[..], more(self).entries()].concat();
            if self.chance(5) {
                tried.iter_mut().for_each(|(key, _)| *key = key.to_lowercase());
            }
            if let Some(objects) = self.try_out(folder, &tried) {
                (self.objects, *entries) = (objects, tried);
                return true;
            }
            if self.chance(4) {
                return false;
            }
            (self.files, self.needs_top) = before.clone();
        }
        self.try_out(folder, entries).is_some()
    }
}
