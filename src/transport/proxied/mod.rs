//! The transport of a client of `mpxyd`.
