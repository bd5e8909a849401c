//! Events with the bytes that they were stored as, for what must verify away from the log.

use penstock_engine::{Record, Seq};

use super::History;
use super::envelope::Envelope;
use crate::Error;
use crate::codec::{self, FORMAT, HASH_BYTES, Hash};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub record: Record,
    /// The hash before it, then its envelope.
    bytes: Vec<u8>,
}

impl Stored {
    /// Checks the bytes against their own hash, and decodes them.
    pub(crate) fn open(bytes: Vec<u8>) -> Result<Self, String> {
        let whole = Envelope::open(&bytes).filter(|found| HASH_BYTES + found.size() == bytes.len());
        let Envelope { format, link, record } = whole.ok_or("its event fails its hash")?;
        if format != FORMAT {
            return Err(format!(
                "event {} is in format {format}, and this version of Penstock reads up to format \
                 {FORMAT}; run the version that wrote it, or a later one",
                link.seq
            ));
        }
        let undecodable = |cause| format!("event {} cannot be decoded ({cause})", link.seq);
        Ok(Self { record: codec::decode(record).map_err(undecodable)?, bytes })
    }

    /// The hash of the event before.
    pub fn previous(&self) -> Hash {
        *self.bytes.first_chunk().expect("it begins with a hash")
    }

    pub fn hash(&self) -> Hash {
        *self.bytes.last_chunk().expect("it ends with a hash")
    }

    /// The hash before it, then its envelope.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl History {
    /// Like [`records`](Self::records), with each one's bytes.
    pub fn stored(&self, from: Seq) -> impl Iterator<Item = Result<Stored, Error>> + Send + use<> {
        self.read_each(from, |record, reader| Stored { record, bytes: reader.bytes().to_vec() })
    }
}
