//! The `ValueAddTransformer` plugin: writes one value into fields, or into the file paths that they hold.

use repin_source::{Diagnostic, Text, Writer};
use repin_yaml::{Mode, Scalar, Str, decode};
use serde::Deserialize;

use super::in_object;
use super::names::{Namespace, set};
use crate::cursor::{Cursor, Shape, scalar};
use crate::objects::Objects;
use crate::resource::Resource;
use crate::run::Run;
use crate::selector::{Selector, Target};
use crate::stamp::Stamp;
use crate::{Result, path};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ValueAdd {
    value: Str,
    targets: Vec<Field>,
    target_file_path: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Field {
    selector: Target,
    field_path: Str,
    /// Counted from 1. At 0 the value replaces the whole field.
    file_path_position: usize,
}

impl Run<'_> {
    pub(crate) fn add_value(
        &mut self,
        objects: &mut Objects,
        mut settings: ValueAdd,
    ) -> Result<()> {
        let value = match settings.value.trim() {
            "" => self.scope.folder.name().into(),
            value => settings.value.sub(value),
        };
        if !settings.target_file_path.is_empty() {
            let Some(file) = self.load_document(&settings.target_file_path)? else { return Ok(()) };
            settings.targets.extend(decode::<ValueAdd>(&file, Mode::GoLenient)?.targets);
        }
        if settings.targets.is_empty()
            || settings.targets.iter().any(|target| target.field_path.is_empty())
        {
            return Err(Diagnostic::new(
                "this transformer needs `targets`, each with a `fieldPath`",
            ));
        }
        for target in &settings.targets {
            for position in Selector::new(&target.selector)?.select(objects)? {
                objects.edit(position, |resource| {
                    target.write(resource, &value).map_err(|error| in_object(error, resource))
                })?;
            }
        }
        Ok(())
    }
}

impl Field {
    fn write(&self, resource: &mut Resource, value: &Text) -> Result<()> {
        if *self.field_path == "metadata/namespace" {
            return Namespace::new(value, &[]).move_one(resource);
        }
        let mut at = Cursor::new(&mut resource.node);
        if !path::follow(&mut at, &path::split(&self.field_path, '/'), Some(Shape::Scalar))? {
            return Ok(());
        }
        let mut new = value.clone();
        if let Some(position) = self.file_path_position.checked_sub(1) {
            let old = scalar(at.node())?.as_str();
            let mut names: Vec<_> =
                old.split('/').filter(|name| !name.is_empty()).map(String::from).collect();
            names.insert(position.min(names.len()), value.to_string());
            names.insert(0, if old.starts_with('/') { "/" } else { "" }.into());
            new = Text::derived(path::clean(&names), value);
        }
        set(&mut at, &Scalar::plain(new), &Stamp::new(Writer::Transformer, self.field_path.span()))
    }
}
