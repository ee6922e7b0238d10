//! Files that SOPS has sealed with a checksum, which an edit would break.

use repin_source::{File, Memo, Span, TreePath};

use crate::{Code, Finding};

/// Searches each file once, however many pins it holds.
#[derive(Default)]
pub(crate) struct Seals(Memo<TreePath, bool>);

impl Seals {
    /// `encrypted-file`, where the value is encrypted or the checksum covers the plain values too.
    pub(crate) fn over(&self, value: &Span) -> Option<Finding> {
        let is_sealed = value.as_str().contains("ENC[")
            || self.0.get_or(value.path(), || is_sealed(value.file()));
        is_sealed.then(|| {
            Code::EncryptedFile.at(
                value.clone(),
                "an edit here would break this SOPS file's checksum",
                "move the image to a file that is not encrypted, or encrypt with \
                 `mac_only_encrypted: true`",
            )
        })
    }
}

fn is_sealed(file: &File) -> bool {
    let has_line = |starts: &[&str]| {
        let mut lines = file.text().lines().map(str::trim_start);
        lines.any(|line| starts.iter().any(|start| line.starts_with(start)))
    };
    file.text().contains("ENC[AES256_GCM")
        && has_line(&["sops:", "\"sops\":", "sops_mac=", "[sops]"])
        && !has_line(&["mac_only_encrypted: true", "sops_mac_only_encrypted=true"])
}
