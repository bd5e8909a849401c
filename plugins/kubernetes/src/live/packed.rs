//! An object as a watch keeps it. Those of one kind are mostly alike, above all in their managed
//! fields, so each is compressed against the first that the watch saw.

use std::sync::Arc;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use serde_json::Value;

/// Each compression reads all of the sample.
const SAMPLE_BYTES_MAX: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Packer {
    sample: Option<Arc<[u8]>>,
}

/// Those of one [`Packer`] are equal if their objects are.
#[derive(PartialEq)]
pub(super) struct Packed {
    bytes: Box<[u8]>,
    sample: Arc<[u8]>,
}

impl Packer {
    pub(super) fn pack(&mut self, object: &Value) -> Packed {
        let text = object.to_string().into_bytes();
        let first = || text[..text.len().min(SAMPLE_BYTES_MAX)].into();
        let sample = Arc::clone(self.sample.get_or_insert_with(first));
        // Copied, since the allocator would not move a shrunken buffer to a smaller block.
        Packed { bytes: compress_prepend_size_with_dict(&text, &sample)[..].into(), sample }
    }
}

impl Packed {
    pub(super) fn unpack(&self) -> Value {
        let text = decompress_size_prepended_with_dict(&self.bytes, &self.sample);
        serde_json::from_slice(&text.expect("it was compressed here")).expect("it was JSON")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_like_the_first_takes_a_fraction_of_its_size_and_comes_back_whole() {
        let mut random = fastrand::Rng::with_seed(1);
        let shared = String::from_iter(std::iter::repeat_with(|| random.alphanumeric()).take(2000));
        let object = |name: &str| json!({"name": name, "spec": shared});
        let mut packer = Packer::default();
        for value in [object("first"), json!({}), json!({"large": shared.repeat(100)})] {
            assert_eq!(packer.pack(&value).unpack(), value);
        }
        let second = packer.pack(&object("second"));
        assert!(second.bytes.len() < 200, "{} bytes", second.bytes.len());
        assert!(
            second == packer.pack(&object("second")) && second != packer.pack(&object("third"))
        );
    }
}
