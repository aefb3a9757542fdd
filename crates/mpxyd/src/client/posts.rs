//! The requests and receives that a client posts.

use super::state::{Client, violation, within};
use crate::channel::{Data, Direction, Order};
use crate::counters::Counter;
use proxy::Kind;
use proxy::mix::{Flags, INLINE_BYTES, MOST_POSTED, Message, Post};
use sys::error::Result;

impl Client {
    pub(super) fn post(&mut self, request: &Message, direction: Direction) -> Result<()> {
        let (post, with): (Post, _) = (request.body(), &mut self.resources);
        let (id, number) = (post.id, post.pair);
        // Each pair may still count a receive whose success went ahead of its copies.
        let backlog = with.backlog.saturating_sub(self.pairs.len());
        within(MOST_POSTED, backlog, "posted requests")?;
        let Some(pair) = self.pairs.get_mut(&number).filter(|pair| pair.is_owned()) else {
            return violation(format!(
                "it posted to queue pair {number}, which it does not have"
            ));
        };
        let Some(lists) = pair.channel.lists(direction) else {
            return violation("it posted a receive, but receives for itself");
        };
        let inline = request.inline_data();
        if inline.is_none() {
            lists.extend(&post.segments()?)?;
            if request.flags().contains(Flags::CONTINUED) {
                return Ok(());
            }
        }
        if !std::mem::replace(&mut pair.is_ready, true) {
            self.ready.push_back(number);
        }
        if let Direction::Inbound = direction {
            with.counters.count(Counter::ReceivePosted);
            pair.channel.receive(id, with);
            return Ok(());
        }

        let mut transfer = post.transfer()?;
        let data = if let Some(given) = inline {
            let mut bytes = [0; INLINE_BYTES];
            bytes[..given.len()].copy_from_slice(given);
            Data::Inline(bytes)
        } else {
            let list = lists.close();
            transfer.length = list.length;
            Data::InClient(list)
        };
        with.counters.count(match (transfer.kind, inline) {
            (Kind::Send, Some(_)) => Counter::InlineSendTaken,
            (Kind::Send, None) => Counter::SendTaken,
            (_, Some(_)) => Counter::InlineWriteTaken,
            (_, None) => Counter::WriteTaken,
        });
        log::debug!(target: "data", "{}: queue pair {number} posts {transfer:?}", with.link);
        pair.channel.send(Order { id, transfer, data }, with);
        Ok(())
    }
}
