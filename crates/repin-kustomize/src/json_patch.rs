//! JSON patches, applied to the tree so that origins survive, with the liberties that Kustomize takes.

use repin_source::Diagnostic;
use repin_yaml::{Node, Scalar, check_json, to_json};

use crate::cursor::expected;
use crate::stamp::{Stamp, check_copy};
use crate::{Result, convert};

/// A list of operations. Kustomize looks inside them only when it has an object to apply them to.
pub(crate) struct JsonPatch(Vec<Node>);

impl JsonPatch {
    pub(crate) fn new(list: &Node) -> Result<Self> {
        let list = convert::reread(&convert::from_1_1(list))?;
        match list.items().iter().find(|item| item.as_map().is_none() && !item.is_null()) {
            Some(other) => Err(expected("an operation with `op` and `path`", other)),
            None => Ok(Self(list.items().to_vec())),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn apply(&self, object: &Node, stamp: &Stamp) -> Result<Node> {
        check_json(object)?;
        let mut object = convert::reread(object)?;
        for operation in &self.0 {
            run(&mut object, operation, stamp).map_err(|error| error.at(operation.span()))?;
        }
        Ok(object)
    }
}

fn run(object: &mut Node, operation: &Node, stamp: &Stamp) -> Result<()> {
    let field = |key| {
        operation
            .str_at(&[key])
            .ok_or_else(|| Diagnostic::new(format!("this operation has no `{key}`")))
    };
    let (name, path) = (field("op")?, field("path")?);
    let null = Node::null();
    let given = operation.get("value").unwrap_or(&null);
    let put = |object: &mut Node, value: &Node, inserts| {
        check_copy(value, path.matches('/').count())?;
        Slot::at(object, path)?.put(value, inserts, stamp)
    };
    match name {
        "add" => put(object, given, true),
        "replace" if path.is_empty() && given.as_map().is_some() => {
            *object = stamp.node(given, Some(object));
            Ok(())
        }
        "replace" => put(object, given, false),
        "remove" => Slot::at(object, path)?.take().map(drop),
        "move" => {
            let value = Slot::at(object, field("from")?)?.take()?;
            put(object, &value, true)
        }
        "copy" => {
            let value = Slot::at(object, field("from")?)?.get()?.unwrap_or(&null).clone();
            put(object, &value, true)
        }
        "test" => {
            let found = if path.is_empty() {
                object.clone()
            } else {
                Slot::at(object, path)?.get()?.unwrap_or(&null).clone()
            };
            if to_json(&found)? == to_json(given)? {
                return Ok(());
            }
            Err(Diagnostic::new(format!("`{path}` does not have the value that this tests for"))
                .with_related(found.span(), "its value"))
        }
        _ => Err(Diagnostic::new(format!("unknown operation `{name}`"))
            .with_help("use add, remove, replace, move, copy or test")),
    }
}

/// The last step of a path, and the map or list in which it is taken.
struct Slot<'a> {
    parent: &'a mut Node,
    key: String,
    path: &'a str,
}

impl<'a> Slot<'a> {
    /// Whatever stands before the first slash is ignored.
    fn at(object: &'a mut Node, path: &'a str) -> Result<Self> {
        let mut keys = path.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));
        let key = keys
            .next()
            .ok_or_else(|| Diagnostic::new(format!("the path `{path}` does not start with `/`")))?;
        keys.try_fold(Self { parent: object, key, path }, |slot, key| {
            let (missing, index) = (slot.missing(), slot.index(0));
            let parent = match slot.parent {
                Node::Map(map) => map.value_mut(&slot.key),
                Node::Seq(seq) => seq.get_mut(index?),
                Node::Scalar(_) => None,
            };
            Ok(Self {
                parent: parent.filter(|parent| parent.as_scalar().is_none()).ok_or(missing)?,
                key,
                path,
            })
        })
    }

    fn missing(&self) -> Diagnostic {
        Diagnostic::new(format!(
            "the object has no `{}` on the way along `{}`",
            self.key, self.path
        ))
        .with_help(
            "check the path against the object as earlier patches left it; write a `/` within a \
             key as `~1`",
        )
    }

    /// The key as a position in a list that has `room` more items. A negative one counts from the end.
    fn index(&self, room: usize) -> Result<usize> {
        let length = self.parent.items().len() + room;
        let index = match self.key.parse::<isize>() {
            Ok(index) if index < 0 => length.checked_add_signed(index),
            Ok(index) => Some(index.unsigned_abs()),
            Err(_) => (self.key == "-" && room > 0).then(|| length - 1),
        };
        index.filter(|index| *index < length).ok_or_else(|| self.missing())
    }

    fn get(&self) -> Result<Option<&Node>> {
        match &*self.parent {
            Node::Seq(seq) => Ok(seq.get(self.index(0)?)),
            parent => Ok(parent.get(&self.key)),
        }
    }

    fn take(self) -> Result<Node> {
        let (missing, index) = (self.missing(), self.index(0));
        match self.parent {
            Node::Seq(seq) => Ok(seq.remove(index?)),
            parent => parent.as_map_mut().and_then(|map| map.take(&self.key)).ok_or(missing),
        }
    }

    fn put(self, value: &Node, inserts: bool, stamp: &Stamp) -> Result<()> {
        let index = self.index(usize::from(inserts));
        match self.parent {
            Node::Seq(seq) if inserts => seq.insert(index?, stamp.node(value, None)),
            Node::Seq(seq) => {
                let old = &mut seq[index?];
                *old = stamp.node(value, Some(old));
            }
            Node::Map(map) => match map.value_mut(&self.key) {
                Some(old) => *old = stamp.node(value, Some(old)),
                None => map.push((Scalar::string(self.key), stamp.node(value, None))),
            },
            Node::Scalar(_) => return Err(self.missing()),
        }
        Ok(())
    }
}
