//! Every variable and option.
