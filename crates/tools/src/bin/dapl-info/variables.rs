//! `dapl-info settings`: the variables in force, and the mistakes among them.

use std::fmt::{self, Display};

use fabric::settings::{Complaint, Settings, VARIABLES};
use serde::Serialize;

use crate::output::{Finding, GOOD, HEADING, Report};

/// A name this few edits from one of ours is taken for a misspelling.
const MOST_EDITS: usize = 3;

#[derive(Serialize)]
pub struct Listing {
    variables: Vec<Row>,
    pub warnings: Vec<Finding>,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    is_set: bool,
    value: String,
    default: String,
    accepts: String,
    meaning: &'static str,
}

pub fn list() -> Listing {
    let (settings, complaints) = Settings::read(std::env::var_os);
    let rows = VARIABLES.iter().map(|variable| Row {
        name: variable.name,
        is_set: std::env::var_os(variable.name).is_some(),
        value: variable.show(&settings),
        default: variable.default_value(),
        accepts: variable.accepts.to_string(),
        meaning: variable.meaning,
    });
    let bad_values = complaints.iter().map(|Complaint { variable, message }| {
        Finding::new(message, format!("correct it, or `unset {}`", variable.name))
    });
    let unknown_names =
        std::env::vars_os().filter_map(|(name, _)| unknown_name(&name.to_string_lossy()));
    Listing {
        variables: rows.collect(),
        warnings: bad_values.chain(unknown_names).collect(),
    }
}

/// A finding if `name` looks like one of our variables and is not.
fn unknown_name(name: &str) -> Option<Finding> {
    let known = VARIABLES.iter().map(|variable| variable.name);
    let upper = name.to_ascii_uppercase();
    if !upper.starts_with("DAPL_") || known.clone().any(|it| it == name) {
        return None;
    }
    let nearest = known.map(|it| (strsim::damerau_levenshtein(it, &upper), it));
    let fix = match nearest.min() {
        Some((edits, meant)) if edits <= MOST_EDITS => format!("did you mean {meant}?"),
        _ => "unset it, unless another provider reads it".into(),
    };
    let problem = format!("{name} is set, and is not a variable of this provider");
    Some(Finding::new(problem, fix))
}

impl Display for Listing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "{HEADING}{:26}{:12}DEFAULT{HEADING:#}",
            "VARIABLE", "VALUE"
        )?;
        for row in &self.variables {
            let style = if row.is_set { GOOD } else { Default::default() };
            // A default in words would not fit, and stands in the next column.
            let is_number = row.value.starts_with(|it: char| it.is_ascii_digit());
            let is_word = is_number && !row.value.contains(' ');
            let value = if is_word { &row.value } else { "-" };
            let Row { name, default, .. } = row;
            writeln!(out, "{style}{name:26}{value:12}{style:#}{default}")?;
        }
        self.warnings.iter().try_for_each(|it| it.fmt(out))
    }
}

impl Report for Listing {
    fn is_success(&self) -> bool {
        self.warnings.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_is_given_its_spelling() {
        for (typed, meant) in [
            ("DAPL_NETWORK_THRESHOLD", "DAPL_NETWORK_TRESHOLD"),
            ("DAPL_DEBUG_TYPE", "DAPL_DBG_TYPE"),
            ("dapl_ib_mtu", "DAPL_IB_MTU"),
        ] {
            assert!(unknown_name(typed).unwrap().fix.contains(meant), "{typed}");
        }
        assert!(
            unknown_name("DAPL_CM_ARP_RETRY_COUNT")
                .unwrap()
                .fix
                .starts_with("unset")
        );
        assert_eq!(unknown_name("DAPL_IB_MTU"), None);
        assert_eq!(unknown_name("I_MPI_DAPL_UD"), None);
    }
}
