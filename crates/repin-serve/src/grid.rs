//! How the page lays out a repository's rows: a line for each image, a column for each cluster, and
//! a tile for each tag there.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use repin_plan::{Overview, Row};

/// With more, tiles follow one another and name their place themselves.
const MAX_COLUMNS: usize = 6;

/// The one word for a value, by which it can be filtered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Pending,
    Held,
    Behind,
    Current,
    Unknown,
}

pub(crate) struct Grid<'a> {
    /// Empty where the lines have one cell.
    pub columns: Vec<&'a str>,
    pub lines: Vec<Line<'a>>,
}

pub(crate) struct Line<'a> {
    pub name: &'a str,
    pub cells: Vec<Vec<Tile<'a>>>,
}

/// The rows of one cell that have the same tag and the same future.
pub(crate) struct Tile<'a> {
    pub first: &'a Row,
    /// How many rows it has besides the first.
    pub more: usize,
    /// The rows, by how they came to have that tag.
    pub stories: Vec<Vec<&'a Row>>,
    pub state: State,
}

type Label = fn(&Row) -> &str;

impl State {
    pub const ALL: [Self; 5] =
        [Self::Pending, Self::Held, Self::Behind, Self::Current, Self::Unknown];

    fn of(row: &Row, overview: &Overview) -> Self {
        let chosen = || overview.policies.get(row.policy?)?.0.chosen.as_ref();
        match row {
            Row { pending: Some(_), .. } => Self::Pending,
            Row { held: Some(_), .. } => Self::Held,
            Row { newer: Some(newer), .. } if !newer.is_empty() => Self::Behind,
            Row { newer: Some(_), .. } => Self::Current,
            // A tag that is no version can only be compared by a policy.
            _ if chosen() == Some(&row.version) => Self::Current,
            _ => Self::Unknown,
        }
    }

    pub fn class(self) -> &'static str {
        if self == Self::Unknown { "unknown" } else { self.word() }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Held => "held",
            Self::Behind => "behind",
            Self::Current => "current",
            Self::Unknown => "not compared",
        }
    }
}

impl<'a> Grid<'a> {
    pub fn of(overview: &'a Overview) -> Self {
        let labels: [Label; 2] =
            [|row| row.cluster.as_deref().unwrap_or("in no cluster"), |row| &row.deployment];
        let columns = |label: Label| {
            let columns: BTreeSet<&str> = overview.rows.iter().map(label).collect();
            (2..=MAX_COLUMNS).contains(&columns.len()).then(|| (Vec::from_iter(columns), label))
        };
        let (columns, label) = labels.into_iter().find_map(columns).unwrap_or((Vec::new(), |_| ""));

        let line = |rows: &'a [Row]| {
            let cell = |column| tiles(rows.iter().filter(|row| label(row) == column), overview);
            let only = columns.is_empty().then_some("");
            Some(Line {
                name: &rows.first()?.name,
                cells: columns.iter().copied().chain(only).map(cell).collect(),
            })
        };
        let lines = overview.rows.chunk_by(|a, b| a.name == b.name).filter_map(line).collect();
        Self { columns, lines }
    }

    pub fn count(&self, state: State) -> usize {
        let tiles = self.lines.iter().flat_map(|line| &line.cells).flatten();
        tiles.filter(|tile| tile.state == state).count()
    }
}

fn tiles<'a>(rows: impl Iterator<Item = &'a Row>, overview: &Overview) -> Vec<Tile<'a>> {
    let tile = |rows: Vec<&'a Row>| {
        let (first, more) = (*rows.first()?, rows.len() - 1);
        let stories = grouped(rows, |row| &row.story);
        Some(Tile { first, more, stories, state: State::of(first, overview) })
    };
    let groups = grouped(rows, |row| (&row.version, &row.pending, &row.held, row.policy));
    groups.into_iter().filter_map(tile).collect()
}

/// In the order in which the keys first appear.
fn grouped<'a, K: Hash + Eq>(
    rows: impl IntoIterator<Item = &'a Row>,
    key: impl Fn(&'a Row) -> K,
) -> Vec<Vec<&'a Row>> {
    let (mut groups, mut known) = (Vec::new(), HashMap::new());
    for row in rows {
        let index = *known.entry(key(row)).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[index].push(row);
    }
    groups
}

impl Tile<'_> {
    /// The tag that it is about to get, or else the furthest that it could.
    pub fn ahead(&self) -> Option<&String> {
        self.first.pending.as_ref().or_else(|| self.first.newer.as_ref()?.last())
    }

    /// What tells it apart in its column, where there is little room.
    pub fn caption(&self, column: Option<&&str>) -> &str {
        let Row { deployment, object, cluster, .. } = self.first;
        match column {
            Some(column) if column == deployment => object,
            Some(_) if cluster.is_some() => deployment.rsplit([':', '/']).next().unwrap_or(object),
            _ => deployment,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From words such as `cluster:deployment=version`.
    fn overview(rows: &str) -> Overview {
        let row = |text: &str| {
            let (deployment, version) = text.split_once('=').unwrap();
            Row {
                name: "r.test/app".into(),
                version: version.into(),
                cluster: deployment.split_once(':').map(|(cluster, _)| cluster.into()),
                deployment: deployment.into(),
                object: "Deployment/app".into(),
                field: String::new(),
                pending: None,
                held: None,
                newer: None,
                story: Vec::new(),
                policy: None,
            }
        };
        Overview { rows: rows.split(' ').map(row).collect(), ..Overview::default() }
    }

    #[test]
    fn columns_are_clusters_or_else_a_few_deployments() {
        for (rows, columns, tiles) in [
            ("a:n/x=1 a:y=1 a:z=2 b:x=1", "a b", "x*2 z*1 | x*1"),
            ("a:x=1 y=1", "a in no cluster", "x*1 | y*1"),
            ("x=1 y=1", "x y", "Deployment/app*1 | Deployment/app*1"),
            ("a=1 b=1 c=2 d=1 e=1 f=1 g=1", "", "a*6 c*1"),
        ] {
            let overview = overview(rows);
            let grid = Grid::of(&overview);
            let cells = grid.lines[0].cells.iter().enumerate().map(|(at, cell)| {
                let column = grid.columns.get(at);
                let show = |tile: &Tile| format!("{}*{}", tile.caption(column), tile.more + 1);
                cell.iter().map(show).collect::<Vec<_>>().join(" ")
            });
            assert_eq!(grid.columns.join(" "), columns);
            assert_eq!(cells.collect::<Vec<_>>().join(" | "), tiles);
        }
    }
}
