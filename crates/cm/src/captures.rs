//! The original's traffic in `tests/captures/`, for the tests of the codecs.

pub const FILES: [&str; 6] = [
    "ucm",
    "mcm-hst-hst",
    "mcm-hst-mss",
    "mcm-hst-mfo",
    "mcm-hst-mfo-4k",
    "mcm-mfo-mfo",
];

pub struct CapturedMessage {
    /// `client`, `server` or `daemon`.
    pub sender: String,
    pub bytes: Vec<u8>,
    fields: Vec<(String, String)>,
}

impl CapturedMessage {
    /// The value of `key=`, in decimal or with `0x`. `imm` is hexadecimal without it.
    pub fn number(&self, key: &str) -> u64 {
        let (_, value) = self.fields.iter().find(|(name, _)| name == key).unwrap();
        match value.strip_prefix(if key == "imm" { "" } else { "0x" }) {
            Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
            None => value.parse().unwrap(),
        }
    }
}

/// The lines of one of [`FILES`] whose kind is `datagram`, `write_imm` or `mix`.
pub fn read(file: &str, kind: &str) -> Vec<CapturedMessage> {
    let path = format!(
        "{}/../../tests/captures/{file}.txt",
        env!("CARGO_MANIFEST_DIR")
    );
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().filter_map(|line| parse(line, kind)).collect()
}

fn parse(line: &str, wanted: &str) -> Option<CapturedMessage> {
    let words: Vec<_> = line.split(' ').collect();
    let [sender, kind, fields @ .., hex] = &words[..] else {
        panic!("not a captured message: {line}");
    };
    let fields = fields.iter().map(|field| field.split_once('=').unwrap());
    (*kind == wanted).then(|| CapturedMessage {
        sender: sender.to_string(),
        bytes: hex::decode(hex).unwrap(),
        fields: fields.map(|(k, v)| (k.into(), v.into())).collect(),
    })
}
