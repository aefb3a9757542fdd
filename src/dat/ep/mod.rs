//! An endpoint.

mod attributes;
mod channel;
mod connection;
mod datagram;
mod draining;
mod endpoint;
mod parts;
mod peers;
mod post;
mod poster;
mod state;

pub use endpoint::Ep;
pub use parts::Given;
pub use poster::Ticket;
