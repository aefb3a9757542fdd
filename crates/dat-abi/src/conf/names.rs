//! The IA names that our libdat2 gives to our provider when dat.conf does not serve them.

/// The names of this provider and their instance data, in the order for an MPI to try them.
pub const OWN: [(&str, &str); 4] = [
    ("ofa-v2-auto", "auto 1"),
    ("ofa-v2-auto-u", "auto 1 cm=ucm"),
    ("ofa-v2-shm", "shm 1"),
    ("ofa-v2-tcp", "auto 0 ofi=tcp"),
];

/// The stock names that follow no rule.
const IRREGULAR: [(&str, &str); 8] = [
    ("mcm-1", "mlx4_0 1"),
    ("mcm-2", "mlx4_0 2"),
    ("scif0", "scif0 1"),
    ("scif0-m", "scif0 1"),
    ("scif0-u", "scif0 1 cm=ucm"),
    ("mic0", "mic0:ib 1"),
    ("iwarp", "eth2 0"),
    ("ehca0-2", "ehca0 1"),
];

const UCM: &str = " cm=ucm";

/// What one of our own names, or a stock name, means when no line has it.
pub fn instance_data(name: &str) -> Option<String> {
    let own = OWN.iter().find(|it| it.0 == name);
    own.map(|it| it.1.into()).or_else(|| stock(name))
}

/// What a stock name means when its line, which has `written` as instance data, names a library
/// that does not load. The site's choice of port stays.
pub fn in_place_of(name: &str, written: &str) -> Option<String> {
    let lacks_protocol = !written.to_ascii_lowercase().contains("cm=");
    let needs_ucm = stock(name)?.ends_with(UCM) && lacks_protocol;
    Some(format!("{written}{}", if needs_ucm { UCM } else { "" }))
}

fn stock(name: &str) -> Option<String> {
    let name = name.strip_prefix("ofa-v2-")?;
    if let Some((_, data)) = IRREGULAR.iter().find(|it| it.0 == name) {
        return Some((*data).into());
    }
    // A blank or an `=` would let a name carry options.
    let is_word = |text: &str| {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.".contains(&byte);
        !text.is_empty() && text.bytes().all(is_plain)
    };
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let is_ipoib = |text: &&str| text.strip_prefix("ib").is_some_and(is_number);
    let interface = name.strip_prefix("cma-roe-");
    if let Some(interface) = interface.or(Some(name).filter(is_ipoib)) {
        return is_word(interface).then(|| format!("{interface} 0"));
    }
    let name = name.strip_prefix("scm-roe-").unwrap_or(name);
    let (device, end) = name.split_once('-')?;
    let port = end.strip_suffix(['u', 's', 'm']).unwrap_or(end);
    let protocol = if end.ends_with('u') { UCM } else { "" };
    (is_word(device) && is_number(port)).then(|| format!("{device} {port}{protocol}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conf::syntax;

    #[test]
    fn the_shipped_lines_say_what_is_built_in() {
        let stock = include_bytes!("../../../../dat.conf.d/10-stock-mcm.conf");
        let own = include_bytes!("../../../../dat.conf.d/20-daplomcm.conf");
        assert_eq!(syntax::parse(own).len(), OWN.len());
        for line in syntax::parse(&[&stock[..], own].concat()) {
            let entry = line.entry.unwrap();
            let built_in = instance_data(str::from_utf8(&entry.name).unwrap());
            assert_eq!(built_in.unwrap().as_bytes(), entry.instance_data);
        }
    }

    #[test]
    fn other_names_mean_nothing() {
        for end in [
            "",
            "typo",
            "ib",
            "-1",
            "a-",
            "a-u",
            "a-1x",
            "a-1uu",
            "a role=mfo-1",
            "cma-roe-",
        ] {
            assert_eq!(instance_data(&format!("ofa-v2-{end}")), None, "{end}");
        }
        assert_eq!(instance_data("mlx5_0-1"), None);
    }

    #[test]
    fn a_line_keeps_its_port_and_its_protocol() {
        let meaning = |written| in_place_of("ofa-v2-mlx4_0-1u", written).unwrap();
        assert_eq!(meaning("mlx5_2 2"), "mlx5_2 2 cm=ucm");
        assert_eq!(meaning("mlx5_2 2 cm=mcm"), "mlx5_2 2 cm=mcm");
        assert_eq!(in_place_of("ofa-v2-auto", "auto 1"), None);
    }
}
