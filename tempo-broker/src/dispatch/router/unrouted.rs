//! Messages that go to no subscriber, and what their publisher is told.

use std::sync::Arc;

use super::Router;
use crate::hub::Subscription;
use crate::job::{Context, cost};
use crate::protocol::{Publish, reply};
use crate::system::{self, Access};

impl<'t> Router<'t> {
    /// Deals with a message on one of the broker's own subjects, unless it is to be routed.
    #[cold]
    pub(super) fn intercept(&mut self, message: &Publish<'t>, cx: &mut Context) -> bool {
        cx.spend(cost::RECEIVER + message.len());
        match system::access(self.publisher, message.subject) {
            Access::Publish => return false,
            Access::Denied => self.nobody_heard(message, 1, cx),
            Access::Forbidden => {
                self.unmatched += 1;
                self.turn_away(message, system::FORBIDDEN, cx);
            }
            Access::Request => match self.hub.mailbox.post(self.publisher, message) {
                Ok(()) => self.routed += 1,
                Err(answer) => {
                    cx.topic.count_turned_away(self.publisher, cx.now);
                    self.turn_away(message, answer, cx);
                }
            },
        }
        true
    }

    fn turn_away(&mut self, request: &Publish<'t>, answer: &str, cx: &mut Context) {
        if let Some(inbox) = request.reply {
            self.notify(inbox, None, &[answer.as_bytes(), b"\r\n"].concat(), 1, cx);
        }
    }

    /// Counts messages that reached nobody, and tells a publisher that asked to know.
    #[inline(never)]
    pub(super) fn nobody_heard(
        &mut self,
        message: &Publish<'t>,
        messages: usize,
        cx: &mut Context,
    ) {
        self.unmatched += messages;
        if let Some(inbox) = message.reply.filter(|_| self.options.no_responders) {
            let body = reply::no_responders_body(message.subject);
            self.notify(inbox, Some(body.len() - "\r\n".len()), &body, messages, cx);
        }
    }

    /// Answers a request, so many `times`, on the publisher's own subscription to `inbox`.
    fn notify(
        &mut self,
        inbox: &'t [u8],
        header_len: Option<usize>,
        body: &[u8],
        times: usize,
        cx: &mut Context,
    ) {
        self.route.find(inbox, self.hub, self.pin, cx);
        // The publisher may not be allowed to use this route.
        self.forget_route();
        cx.spend(self.route.fan_out * cost::COPY);
        let is_own = |sub: &&Arc<Subscription>| Arc::ptr_eq(&sub.subscriber, self.publisher);
        let Some(own) = self.route.plain().filter(is_own).find(|sub| !sub.is_spent()) else {
            return;
        };
        let notice = Publish { line: &[], subject: inbox, reply: None, header_len, body };
        let mut frame = Vec::new();
        notice.write_line(&own.sid, true, &mut frame);
        frame.extend_from_slice(body);
        (0..times).for_each(|_| self.answer(&frame, cx));
    }
}
