//! Reads a mapping whose keys are ours. Asking for a key is what makes it known, so there is no
//! second list of keys to keep in step with the code.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::field::Field;
use crate::problem::{Result, closest};

pub(crate) struct Section<'a> {
    field: Field<'a>,
    members: Vec<(&'a str, Field<'a>)>,
    known: RefCell<Vec<&'static str>>,
}

impl<'a> Field<'a> {
    /// Reads this mapping, then warns of each key that `read` did not ask for. An unset field
    /// reads as an empty mapping, so defaults are written once.
    pub(crate) fn section<T>(&self, read: impl FnOnce(&Section<'a>) -> Result<T>) -> Result<T> {
        let section =
            Section { field: self.clone(), members: self.members()?, known: RefCell::default() };
        section.refuse_two_spellings()?;
        let value = read(&section)?;
        for (key, field) in section.unknown() {
            match closest(key, section.known.borrow().iter().copied()) {
                Some(known) => {
                    field.warn(format!("is unknown and ignored; did you mean `{known}`?"))
                }
                None => field.warn("is unknown and ignored"),
            }
        }
        Ok(value)
    }
}

impl<'a> Section<'a> {
    /// The field under `key`, in any case.
    pub(crate) fn get(&self, key: &'static str) -> Field<'a> {
        self.known.borrow_mut().push(key);
        match self.members.iter().find(|(written, _)| written.eq_ignore_ascii_case(key)) {
            Some((_, field)) => field.clone(),
            None => self.field.child(key, None),
        }
    }

    pub(crate) fn require(&self, key: &'static str) -> Result<Field<'a>> {
        let field = self.get(key);
        if field.is_set() {
            return Ok(field);
        }
        Err(match self.unknown().find(|(written, _)| closest(written, [key]).is_some()) {
            Some((_, misspelt)) => misspelt.problem(format!("is unknown; did you mean `{key}`?")),
            None => field.problem("is required"),
        })
    }

    /// The one of these alternatives that is set, with its key; the first if none is.
    pub(crate) fn one_among<const N: usize>(
        &self,
        keys: [&'static str; N],
    ) -> Result<(&'static str, Field<'a>)> {
        let fields = keys.map(|key| (key, self.get(key)));
        let mut set = fields.iter().filter(|(_, field)| field.is_set());
        match (set.next(), set.next()) {
            (Some((first, _)), Some((_, second))) => {
                Err(second.problem(format!("cannot be set together with `{first}`; keep one")))
            }
            (chosen, _) => Ok(chosen.unwrap_or(&fields[0]).clone()),
        }
    }

    /// Accepts keys that PipeCD defines and Penstock does not act on, and says so.
    pub(crate) fn without_effect(&self, keys: &[&'static str]) {
        for field in keys.iter().map(|key| self.get(key)).filter(Field::is_set) {
            field.warn("has no effect in this version of Penstock");
        }
    }

    /// Refuses a key that Penstock does not act on and cannot safely ignore.
    pub(crate) fn unsupported(&self, key: &'static str, if_ignored: &str) -> Result<()> {
        let field = self.get(key);
        if field.is_set() {
            return Err(field.problem(format!(
                "is not supported in this version of Penstock, and ignoring it would {if_ignored}"
            )));
        }
        Ok(())
    }

    fn unknown(&self) -> impl Iterator<Item = &(&'a str, Field<'a>)> {
        let is_known = |key: &str| self.known.borrow().iter().any(|k| k.eq_ignore_ascii_case(key));
        // `x-` is the customary home of anchors.
        self.members.iter().filter(move |(key, _)| !is_known(key) && !key.starts_with("x-"))
    }

    fn refuse_two_spellings(&self) -> Result<()> {
        let mut seen = HashMap::new();
        for (key, field) in &self.members {
            if let Some(first) = seen.insert(key.to_ascii_lowercase(), field.path()) {
                return Err(field.problem(format!("repeats {first}; keep one")));
            }
        }
        Ok(())
    }
}
