//! The files that are made from the source. `UPDATE=1 cargo test --test generated` rewrites them.

use fabric::settings::{OPTIONS, VARIABLES};
use mpxyd::config::{Config, KEYS};

const NOTICE: &str = "Generated from the tables in the source by tests/generated.rs.";

struct Section {
    title: &'static str,
    introduction: &'static str,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    accepts: String,
    default: String,
    meaning: &'static str,
}

fn options() -> Section {
    let rows = OPTIONS.iter().map(|option| Row {
        name: format!("{}=", option.key),
        accepts: option.accepts.into(),
        default: option.default.into(),
        meaning: option.meaning,
    });
    Section {
        title: "Instance data",
        introduction: "Field 7 of a dat.conf line is `\"DEVICE PORT key=value ...\"`. `DEVICE` is a \
            verbs device, a network interface, a local IPv4 address, `shm` or `auto`. A missing port \
            means 1. An unknown or bad option fails the open.",
        rows: rows.collect(),
    }
}

fn variables() -> Section {
    let rows = VARIABLES.iter().map(|variable| Row {
        name: variable.name.into(),
        accepts: variable.accepts.to_string(),
        default: variable.default_value(),
        meaning: variable.meaning,
    });
    Section {
        title: "Environment variables",
        introduction: "The log's variables are read once, and the others at each open. Numbers are \
            C integers: `0x` starts hex and `0` octal. A switch also takes on, off, yes, no, true and \
            false. A bad value draws one warning, and the default is used. `dapl-info settings` \
            shows the values in force.",
        rows: rows.collect(),
    }
}

fn keys() -> Section {
    // The real default follows TMPDIR.
    let defaults = Config {
        log_file: "/tmp/mpxyd.log".into(),
        ..Config::default()
    };
    let rows = KEYS.iter().map(|key| Row {
        name: key.name.into(),
        accepts: (key.accepts)(),
        default: (key.get)(&defaults).unwrap_or("unset".into()),
        meaning: key.meaning,
    });
    Section {
        title: "mpxyd.conf",
        introduction: "A line is `key value`. Keys ignore case, `#` starts a comment, and the last \
            line for a key wins. An unknown key draws a warning. A bad value stops the start and names \
            its line. The daemon reads the file only when it starts.",
        rows: rows.collect(),
    }
}

fn markdown(section: &Section) -> String {
    let mut text = format!(
        "\n## {}\n\n{}\n",
        section.title,
        wrapped("", section.introduction)
    );
    text += "| Name | Accepts | Default | Meaning |\n|---|---|---|---|\n";
    for Row {
        name,
        accepts,
        default,
        meaning,
    } in &section.rows
    {
        let accepts = accepts.trim_start_matches("a number from ");
        text += &format!("| `{name}` | {accepts} | {default} | {meaning} |\n");
    }
    text
}

fn manual_page(name: &str, chapter: u8, summary: &str, sections: &[Section]) -> String {
    let plain = |text: &str| {
        text.replace('`', "")
            .replace('-', "\\-")
            .replace('µ', "\\(mc")
    };
    let mut text = format!(
        ".\\\" {NOTICE}\n.TH {} {chapter} \"\" daplomcm\n",
        name.to_uppercase()
    );
    text += &format!(".SH NAME\n{name} \\- {summary}\n");
    for Section {
        title,
        introduction,
        rows,
    } in sections
    {
        text += &format!(".SH {}\n{}\n", title.to_uppercase(), plain(introduction));
        for Row {
            name,
            accepts,
            default,
            meaning,
        } in rows
        {
            let body = format!("{meaning}\nAccepts {accepts}.\nDefault: {default}.");
            text += &format!(".TP\n.B {name}\n{}\n", plain(&body));
        }
    }
    text + ".SH SEE ALSO\n.BR dapl\\-info (1),\n.BR dat.conf (5),\n.BR mpxyd (8)\n"
}

fn wrapped(margin: &str, text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 90 => *line += &format!(" {word}"),
            _ => lines.push(format!("{margin}{word}")),
        }
    }
    lines.join("\n") + "\n"
}

fn is_current(path: &str, text: &str) {
    let path = format!("{}/{path}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    let current = std::fs::read_to_string(&path).unwrap() == text;
    assert!(
        current,
        "{path} is stale: run `UPDATE=1 cargo test --test generated`"
    );
}

#[test]
fn the_settings_page() {
    let sections = [options(), variables(), keys()]
        .each_ref()
        .map(markdown)
        .concat();
    is_current(
        "docs/settings.md",
        &format!("# Settings\n\n<!-- {NOTICE} -->\n{sections}"),
    );
}

#[test]
fn the_manual_pages() {
    let summary = "settings of the MCM provider of uDAPL";
    let page = manual_page("daplomcm", 7, summary, &[options(), variables()]);
    is_current("packaging/man/daplomcm.7", &page);
    let page = manual_page(
        "mpxyd.conf",
        5,
        "settings of the MCM proxy daemon",
        &[keys()],
    );
    is_current("packaging/man/mpxyd.conf.5", &page);
}

#[test]
fn the_shipped_mpxyd_conf() {
    let Section {
        introduction, rows, ..
    } = keys();
    let mut text = wrapped(
        "# ",
        &format!("The settings of mpxyd, with their defaults. {introduction}"),
    );
    for Row {
        name,
        accepts,
        default,
        meaning,
    } in rows
    {
        let comment = wrapped("# ", &format!("{meaning} Accepts {accepts}."));
        let line = format!("#{name} {}", default.replace("unset", ""));
        text += &format!("\n{comment}{}\n", line.trim_end());
    }
    is_current("packaging/mpxyd.conf", &text);
}

#[test]
fn the_c_header() {
    let header = include_str!(concat!(env!("OUT_DIR"), "/daplomcm.h"));
    is_current("include/daplomcm.h", header);
}
