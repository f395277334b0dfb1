//! The frames between the daemon and a guest.

use cowork_guest::frame::{Frame, HEADER_LEN, Header};

/// The frames that `bytes` starts with.
pub fn decode_all(mut bytes: &[u8]) -> Vec<Frame> {
    let next = || {
        let (header, rest) = bytes.split_first_chunk::<HEADER_LEN>()?;
        let header = Header::parse(*header).ok()?;
        assert!(header.payload_len <= 1 << 20, "the reader allocates what a header asks for");
        let (payload, rest) = rest.split_at_checked(header.payload_len)?;
        bytes = rest;
        Frame::decode(&header, payload.to_vec()).ok()
    };
    std::iter::from_fn(next).collect()
}

/// Whatever decodes means the same when it is encoded again.
pub fn check(bytes: &[u8]) {
    // No mount point is empty, so the format need not tell an empty one from none.
    let is_sendable = |frame: &Frame| !matches!(frame, Frame::Guard(mounts) if mounts.contains(&String::new()));
    for frame in decode_all(bytes).into_iter().filter(is_sendable) {
        assert!(!matches!(&frame, Frame::Data { bytes, .. } if bytes.is_empty()), "empty data would use no window");
        assert_eq!(decode_all(&frame.encode()), [frame]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;
    use cowork_guest::frame::Command;
    use proptest::collection::vec;
    use proptest::prelude::*;

    #[test]
    fn any_kind_with_any_payload_is_refused_or_kept() {
        let payload = prop_oneof![Just(0usize), Just(1), Just(4), Just(8), Just(16), Just(32), 0..64usize];
        let payload = payload.prop_flat_map(|length| vec(any::<u8>(), length));
        for_all(2000, (0..25u8, any::<[u8; 4]>(), payload), |(kind, stream, payload)| {
            check(&[&[kind][..], &stream, &(payload.len() as u32).to_be_bytes(), &payload].concat());
        });
    }

    #[test]
    fn a_command_arrives_whole_or_not_at_all() {
        let text = || "(?s).{0,6}";
        let parts = (any::<u32>(), text(), vec(text(), 0..4), vec((text(), text()), 0..3));
        for_all(300, (parts, any::<prop::sample::Index>()), |((stream, cwd, argv, env), cut)| {
            let frame = Frame::Spawn { stream, command: Command { cwd, argv, env } };
            let bytes = frame.encode();
            check(&bytes);
            assert_eq!(decode_all(&bytes[..cut.index(bytes.len())]), []);
            assert_eq!(decode_all(&bytes), [frame]);
        });
    }
}
