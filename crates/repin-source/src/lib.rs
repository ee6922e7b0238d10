//! Trees of files, text that knows its origin, splices and located errors.
//!
//! Everything else in repin stands on this crate. It knows nothing of YAML, images or Git.

mod diagnostic;
mod file;
mod folder;
mod memo;
mod path;
mod reads;
mod remote;
mod splice;
mod store;
mod text;
mod tree;

pub use diagnostic::{Details, Diagnostic, nearest};
pub use file::{File, Span};
pub use folder::{Folder, WriteError};
pub use memo::Memo;
pub use path::TreePath;
pub use reads::Reads;
pub use remote::{RemoteUrl, Scheme, UrlError, redact_urls};
pub use splice::{Edit, Splice, SpliceError};
pub use store::{Entry, EntryKind, MAX_FILE_BYTES, Memory, Store};
pub use text::{Part, Step, Text, TextBuilder, Writer};
pub use tree::{ReadError, Tree, TreeName};
