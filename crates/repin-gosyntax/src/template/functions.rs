//! The functions that templates can call: Go's own, and those of Sprig that need no clock,
//! randomness, network or cryptography. Each takes its arguments as strictly as Go does.

/// A [`Function`] with a fixed number of arguments, each read by the method of [`Value`] that
/// stands in the place of its type.
macro_rules! function {
    (|$($name:ident: $read:ident),*| $body:expr) => {
        |arguments| {
            let [$($name),*] = super::exactly(arguments)?;
            $(let $name = $name.$read()?;)*
            Ok(Value::from($body))
        }
    };
}

mod encoding;
mod lists;
mod logic;
mod maps;
mod numbers;
mod patterns;
mod strings;

use std::collections::BTreeMap;

use repin_source::Text;

use super::{Function, MAX_BYTES, Value};

/// Sprig's other functions, so that a template which calls one is not taken for a broken one.
const LEFT_OUT: &str = "abbrevboth adler32sum ago b32dec b32enc bcrypt buildCustomCert date \
    dateInZone dateModify date_in_zone date_modify decryptAES derivePassword duration \
    durationRound encryptAES genCA genCAWithKey genPrivateKey genSelfSignedCert \
    genSelfSignedCertWithKey genSignedCert genSignedCertWithKey hello htmlDate htmlDateInZone \
    htpasswd mustDateModify mustToDate must_date_modify now randAlpha randAlphaNum randAscii \
    randBytes randInt randNumeric seq sha1sum shuffle swapcase toDate toDecimal typeIsLike \
    unixEpoch untitle urlJoin urlParse uuidv4 wrap wrapWith call";

pub(super) fn named(name: &str) -> Option<Function> {
    // `mustFirst` differs from `first` only in how it fails.
    let plain = name.strip_prefix("must").and_then(|rest| rest.split_at_checked(1));
    let plain = plain.map(|(first, rest)| first.to_ascii_lowercase() + rest);
    let families = [
        logic::named,
        strings::named,
        lists::named,
        maps::named,
        numbers::named,
        patterns::named,
        encoding::named,
    ];
    families.iter().find_map(|family| family(name).or_else(|| family(plain.as_deref()?)))
}

pub(super) fn is_left_out(name: &str) -> bool {
    LEFT_OUT.split(' ').any(|known| known == name)
}

pub(super) fn too_large() -> String {
    format!("the template makes more than {} MiB", MAX_BYTES >> 20)
}

/// For functions that could make far more than they are given.
pub(super) fn within_limit(bytes: usize) -> Result<(), String> {
    if bytes > MAX_BYTES { Err(too_large()) } else { Ok(()) }
}

fn exactly<const N: usize>(arguments: &[Value]) -> Result<&[Value; N], String> {
    arguments.try_into().map_err(|_| format!("it takes {N} argument(s), not {}", arguments.len()))
}

/// The first `N` arguments, and the rest.
fn at_least<const N: usize>(arguments: &[Value]) -> Result<(&[Value; N], &[Value]), String> {
    arguments.split_first_chunk().ok_or_else(|| format!("it takes at least {N} argument(s)"))
}

/// Readers of arguments.
impl Value {
    fn expected<T>(&self, what: &str) -> Result<T, String> {
        Err(format!("it needs {what}, and got {}", self.described()))
    }

    fn any(&self) -> Result<&Self, String> {
        Ok(self)
    }

    fn string(&self) -> Result<&Text, String> {
        if let Self::String(text) = self { Ok(text) } else { self.expected("a string") }
    }

    fn boolean(&self) -> Result<bool, String> {
        if let Self::Bool(value) = self { Ok(*value) } else { self.expected("a boolean") }
    }

    fn int(&self) -> Result<i64, String> {
        if let Self::Int(number, _) = self { Ok(*number) } else { self.expected("an integer") }
    }

    fn count(&self) -> Result<usize, String> {
        self.int()?.try_into().map_err(|_| "it needs a number that is not negative".to_owned())
    }

    fn items(&self) -> Result<&[Self], String> {
        if let Self::List(items) = self { Ok(items) } else { self.expected("a list") }
    }

    /// A missing value counts as an empty map.
    fn entries(&self) -> Result<&BTreeMap<Text, Self>, String> {
        static EMPTY: BTreeMap<Text, Value> = BTreeMap::new();
        match self {
            Self::Map(map) => Ok(map),
            Self::Nil => Ok(&EMPTY),
            _ => self.expected("a map"),
        }
    }
}
