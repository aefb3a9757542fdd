//! An error is a sentence for the user.

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
