//! The link between a client and `mpxyd`.
