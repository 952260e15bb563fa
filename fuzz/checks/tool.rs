//! A server's definitions: checked, repaired, and adapted to each client.

use bytes::Bytes;

use crate::{
    agents::tool_rules::KNOWN,
    discovery::{Entry, List},
    wire::Object,
};

pub fn check(input: &[u8]) {
    let Ok(sent) = Object::parse(&Bytes::copy_from_slice(input)) else { return };
    for list in List::ALL {
        let Some(key) = sent.str(list.key()).filter(|key| !key.is_empty()) else { continue };
        let Ok(entry) = Entry::check(list, &key, sent.clone(), false) else { continue };
        entry.notes();
        for mirror in &entry.mirrors {
            assert!(mirror.value(&sent).is_none_or(|value| mirror.agrees(&sent, Some(&value))));
        }
        for rules in KNOWN {
            let Some(adapted) = entry.definition_for(rules) else { continue };
            let adapted = Object::parse(&adapted.to_bytes()).expect("a repaired definition is JSON");
            let again = Entry::check(list, &key, adapted, false).expect("a repaired definition is sound");
            assert!(again.repairs.is_empty(), "it still needs repairs: {:?}", again.repairs);
        }
    }
}
