use super::*;

fn read(text: &str) -> Config {
    let mut config = Config::default();
    assert_eq!(config.apply(text).unwrap(), [""; 0]);
    config
}

#[test]
fn a_file_as_people_type_it_means_the_same_as_a_clean_one() {
    let expected = Config {
        mcm_depth: 16,
        log_file: "/var/log/Run#1 a.log".into(),
        ..Config::default()
    };
    for text in [
        "mcm_depth 16\nlog_file /var/log/Run#1 a.log\n",
        "\u{feff}MCM_Depth\t0x10\r\n\r\n  # note\r\n\tLOG_FILE  /var/log/Run#1 a.log \r\n",
        "mcm_depth 16# note\rlog_file /var/log/Run#1 a.log\t# note",
        "mcm_depth 1\nmcm_depth=16\nlog_file = \"/var/log/Run#1 a.log\" # note",
    ] {
        assert_eq!(read(text), expected, "{text:?}");
    }
}

#[test]
fn an_unknown_key_warns_and_the_rest_applies() {
    let mut config = Config::default();
    let warnings = config.apply("\nmcm_dept 5\nproxy_inline 0").unwrap();
    assert_eq!(warnings, ["line 2: unknown key \"mcm_dept\" is ignored"]);
    assert!(!config.proxy_inline);
}

#[test]
fn a_bad_value_names_its_line() {
    for line in [
        "mcm_rw_signal_rate 0",
        "mcm_depth",
        "mcm_depth # none",
        "mcm_depth -1",
        "mcm_depth 5 6",
        "buffer_pool_mb 32M",
        "buffer_pool_mb 99999999999999999999",
        "mcm_affinity 3",
        "log_file",
        "log_file \"a.log",
        "socket_mode 0680",
        "socket_group no-such-group",
    ] {
        let error = Config::default().apply(&format!("# a\r\n\r\n{line}"));
        let expected = format!("line 3: {} ", line.split(' ').next().unwrap());
        assert!(error.unwrap_err().to_string().starts_with(&expected));
    }
}

#[test]
fn sizes_are_rounded_and_capped() {
    let config = read("buffer_segment_size 5000\nproxy_tx_depth 100\nproxy_rx_depth 3");
    assert_eq!(config.buffer_segment_size, 8192);
    assert_eq!((config.proxy_tx_depth, config.proxy_rx_depth), (128, 4));
    assert_eq!(
        read("buffer_segment_size 0x7fffffff").buffer_segment_size,
        8 << 20
    );
    assert_eq!(
        read("buffer_inline_threshold 999").buffer_inline_threshold,
        256
    );
    assert_eq!(read("mcm_ib_inline 1").mcm_ib_inline, 256);
    assert_eq!(read("mcm_ib_inline 0").mcm_ib_inline, 0);
}

#[test]
fn affinity_2_polls_until_a_later_line_says_otherwise() {
    assert!(read("mcm_op_poll 0\nmcm_affinity 2").mcm_op_poll);
    assert!(!read("mcm_affinity 2\nmcm_op_poll 0\nmcm_depth 9").mcm_op_poll);
    assert!(!read("mcm_affinity 2\nmcm_affinity 0").mcm_op_poll);
    assert!(read("mcm_op_poll 1\nmcm_affinity 2\nmcm_affinity 0").mcm_op_poll);
}

#[test]
fn a_group_is_a_name_or_a_number() {
    assert_eq!(read("socket_group root").socket_group, Some(0));
    assert_eq!(read("socket_group 4321").socket_group, Some(4321));
}

#[test]
fn every_default_reads_back() {
    let defaults = Config::default();
    let line = |key: &Key| Some(format!("{} {}\n", key.name, (key.get)(&defaults)?));
    assert_eq!(
        read(&KEYS.iter().filter_map(line).collect::<String>()),
        defaults
    );
}
