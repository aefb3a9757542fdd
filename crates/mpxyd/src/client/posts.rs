//! The requests and receives that a client posts.

use super::state::{Client, violation, within};
use crate::channel::{Data, Direction, Order};
use crate::counters::Counter;
use proxy::Kind;
use proxy::mix::{Flags, INLINE_BYTES, MOST_POSTED, Malformed, Message, Post};
use sys::error::Result;

impl Client {
    fn check_backlog(&self) -> Result<()> {
        // Each queue pair may still count a receive whose success went ahead of its copies.
        let backlog = self
            .resources
            .backlog
            .saturating_sub(self.queue_pairs.len());
        within(MOST_POSTED, backlog, "posted requests")
    }

    pub(super) fn post_shared(&mut self, request: &Message) -> Result<()> {
        self.check_backlog()?;
        let (post, with): (Post, _) = (request.body(), &mut self.resources);
        let number = post.queue_pair;
        let Some(lists) = with.shared_queues.lists(number) else {
            return violation(format!(
                "it posted to shared queue {number}, which it does not have"
            ));
        };
        lists.extend(post.segments()?)?;
        if !request.flags().contains(Flags::CONTINUED) {
            with.counters.count(Counter::ReceivePosted);
            with.backlog += 1;
            with.shared_queues.post(number, post.id);
        }
        Ok(())
    }

    /// Gives the receives of shared queues to the queue pairs that wait for them, one each in turn.
    pub(super) fn serve_waiting_queue_pairs(&mut self) {
        while let Some((id, posted)) = self.resources.shared_queues.next_to_serve() {
            if let Some(queue_pair) = self.queue_pairs.get_mut(&id) {
                queue_pair
                    .channel
                    .inbound
                    .iter_mut()
                    .for_each(|half| half.take_shared(posted));
                queue_pair.schedule(&mut self.ready);
            }
        }
    }

    pub(super) fn post(&mut self, request: &Message, direction: Direction) -> Result<()> {
        self.check_backlog()?;
        let (post, with): (Post, _) = (request.body(), &mut self.resources);
        let (id, number) = (post.id, post.queue_pair);
        let Some(queue_pair) = self
            .queue_pairs
            .get_mut(&number)
            .filter(|queue_pair| queue_pair.is_owned())
        else {
            return violation(format!(
                "it posted to queue pair {number}, which it does not have"
            ));
        };
        let Some(lists) = queue_pair.channel.lists(direction) else {
            return violation(
                "it posted a receive, but receives for itself or from a shared queue",
            );
        };
        let inline = request.inline_data();
        if inline.is_none() {
            lists.extend(post.segments()?)?;
            if request.flags().contains(Flags::CONTINUED) {
                return Ok(());
            }
        }
        if let Direction::Inbound = direction {
            with.counters.count(Counter::ReceivePosted);
            queue_pair.channel.receive(id, with);
            queue_pair.schedule(&mut self.ready);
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
        match (transfer.kind, inline) {
            (kind, None) if kind.has_result() && !with.link.is_scif => {
                if !kind.allows_length(transfer.length) {
                    return Err(Malformed::Length(transfer.length).into());
                }
            }
            (Kind::Read(_) | Kind::Atomic(..), _) => {
                return violation("it posted a read or an atomic with data, or over SCIF");
            }
            (Kind::Send, Some(_)) => with.counters.count(Counter::InlineSendTaken),
            (Kind::Send, None) => with.counters.count(Counter::SendTaken),
            (_, Some(_)) => with.counters.count(Counter::InlineWriteTaken),
            (_, None) => with.counters.count(Counter::WriteTaken),
        }
        log::debug!(target: "data", "{}: queue pair {number} posts {transfer:?}", with.link);
        queue_pair.channel.send(Order { id, transfer, data }, with);
        queue_pair.schedule(&mut self.ready);
        Ok(())
    }
}
