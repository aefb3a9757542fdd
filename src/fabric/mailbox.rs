//! The datagram service that carries connection messages on any fabric.
