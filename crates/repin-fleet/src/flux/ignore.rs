//! Which files Flux leaves out of an artifact.

use repin_gosyntax::Glob;
use repin_source::TreePath;

use super::Recipe;
use crate::survey::folder_of;
use crate::world::World;

const ALWAYS: &str = ".git/ .gitignore .gitmodules .gitattributes";
const WITHOUT_OWN_RULES: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ \
                                 .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml \
                                 cloudbuild.yaml codeship-services.yml codeship-steps.yml \
                                 .goreleaser.yml .sops.yaml .flux.yaml";

/// Rules in the style of `.gitignore`. The last one that matches a file or any folder above it decides.
pub(super) struct Ignore(Vec<Rule>);

struct Rule {
    /// The folder of the file that it stands in.
    folder: TreePath,
    /// One for each name of a path; `None` is `**`.
    names: Vec<Option<Glob>>,
    is_exception: bool,
    is_for_folders: bool,
}

impl Ignore {
    pub fn of(world: &World, recipe: &Recipe) -> Self {
        let mut checkouts = world.checkouts.iter().zip(world.surveys.iter());
        let surveyed =
            checkouts.find(|(checkout, _)| checkout.tree.identity() == recipe.tree.identity());
        let walked =
            if surveyed.is_some() { Vec::new() } else { recipe.tree.walk(&TreePath::root()) };
        let paths = surveyed.map_or(&walked, |(_, survey)| &survey.files).iter().flatten();
        let mut paths: Vec<_> = paths.filter(|path| path.name() == ".sourceignore").collect();
        paths.sort_by_key(|path| folder_of(path));
        let mut own = Vec::new();
        for file in paths.into_iter().filter_map(|path| recipe.tree.read(path).ok()) {
            own.extend(rules(&folder_of(file.path()), file.text().lines()));
        }
        own.extend(rules(&TreePath::root(), recipe.ignore.iter().flat_map(|text| text.lines())));
        Self::new(own)
    }

    fn new(own: Vec<Rule>) -> Self {
        let usual = if own.is_empty() { WITHOUT_OWN_RULES } else { "" };
        let mut all = rules(&TreePath::root(), ALWAYS.split(' ').chain(usual.split(' ')));
        all.extend(own);
        Self(all)
    }

    pub fn excludes(&self, path: &TreePath, is_folder: bool) -> bool {
        let last = self.0.iter().rfind(|rule| {
            let rest = path.relative_to(&rule.folder).filter(|rest| !rest.is_empty());
            rest.is_some_and(|rest| rule.matches(rest, is_folder))
        });
        last.is_some_and(|rule| !rule.is_exception)
    }

    pub fn has_exceptions(&self) -> bool {
        self.0.iter().any(|rule| rule.is_exception)
    }
}

/// A line that is no pattern matches nothing, as in Flux.
fn rules<'a>(folder: &TreePath, lines: impl Iterator<Item = &'a str>) -> Vec<Rule> {
    let rule = |line: &str| {
        let line = if line.ends_with("\\ ") { line } else { line.trim_end_matches(' ') };
        let pattern = line.trim_prefix('!');
        let path = pattern.trim_suffix('/');
        let anywhere = (!path.contains('/')).then_some("**");
        let names = anywhere.into_iter().chain(path.split('/').filter(|name| !name.is_empty()));
        let names = names.map(|name| (name != "**").then(|| Glob::new(name)).transpose().ok());
        Some(Rule {
            folder: folder.clone(),
            names: names.collect::<Option<_>>()?,
            is_exception: pattern.len() < line.len(),
            is_for_folders: path.len() < pattern.len(),
        })
    };
    lines
        .filter(|line| !line.starts_with('#') && !line.trim().is_empty())
        .filter_map(rule)
        .collect()
}

impl Rule {
    /// Whether it matches `path` or a folder above it.
    fn matches(&self, path: &str, is_folder: bool) -> bool {
        // The places in the pattern that the names so far can have led to.
        let mut reached = vec![0];
        let mut names = path.split('/').peekable();
        while let Some(name) = names.next() {
            let mut next = Vec::new();
            for mut at in reached {
                while let Some(None) = self.names.get(at) {
                    next.push(at);
                    at += 1;
                }
                match self.names.get(at) {
                    Some(Some(glob)) if glob.is_match(name) => next.push(at + 1),
                    None => next.push(at),
                    Some(_) => {}
                }
            }
            if next.contains(&self.names.len()) {
                return !self.is_for_folders || is_folder || names.peek().is_some();
            }
            next.sort_unstable();
            next.dedup();
            reached = next;
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excludes(text: &str, file: &str) -> bool {
        Ignore::new(rules(&TreePath::root(), text.lines()))
            .excludes(&TreePath::new(file).unwrap(), false)
    }

    #[test]
    fn the_last_matching_rule_decides() {
        let cases = [
            ("", "a/.sops.yaml", true),
            ("*.md", "a/.sops.yaml", false),
            ("*.md", "a/b/c.md", true),
            ("/*\n!/deploy/prod/", "deploy/prod/a.yaml", false),
            ("/*\n!/deploy/prod/", "deploy/dev/a.yaml", true),
            ("*.yaml\n!/deploy", "deploy/a.yaml", false),
            ("tests/", "a/tests/b.yaml", true),
            ("tests/", "a/tests", false),
            ("a/b.yaml", "x/a/b.yaml", false),
            ("a/**/b.yaml", "a/b.yaml", true),
            ("a/**/b.yaml", "a/x/y/b.yaml", true),
            ("a/**", "a/x", true),
        ];
        for (text, file, expected) in cases {
            assert_eq!(excludes(text, file), expected, "{text} on {file}");
        }
    }
}
