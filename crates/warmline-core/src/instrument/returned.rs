//! A call that goes on in the future or the stream that its function returned.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::call::{Call, Scope};
use crate::timeline::{Ending, Outcome};

/// Derives the call's ending from a value. Only the macro's expansion knows whether the value is a
/// `Result`.
type EndingOf<S, Value> = fn(&mut Call<S>, &Value) -> Ending;

pin_project_lite::pin_project! {
    #[derive(Debug)]
    pub struct Returned<T, S: Scope, Value> {
        #[pin]
        inner: T,
        call: Option<Call<S>>,
        ending_of: EndingOf<S, Value>,
    }
}

impl<S: Scope> Call<S> {
    /// Keeps the call open until `future` is ready.
    pub fn through_future<F: Future>(
        self,
        future: F,
        ending_of: EndingOf<S, F::Output>,
    ) -> Returned<F, S, F::Output> {
        Returned { inner: future, call: Some(self), ending_of }
    }

    /// Keeps the call open until `stream` ends, or gives an `Err`.
    pub fn through_stream<T: Stream>(
        self,
        stream: T,
        ending_of: EndingOf<S, T::Item>,
    ) -> Returned<T, S, T::Item> {
        Returned { inner: stream, call: Some(self), ending_of }
    }
}

impl<F: Future<Output = Value>, S: Scope, Value> Future for Returned<F, S, Value> {
    type Output = Value;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Value> {
        let this = self.project();
        let Some(call) = this.call else {
            return this.inner.poll(context);
        };
        let output = ready!(call.run(|| this.inner.poll(context)));
        let ending = (this.ending_of)(call, &output);
        call.finish(ending);
        *this.call = None;
        Poll::Ready(output)
    }
}

impl<T: Stream<Item = Value>, S: Scope, Value> Stream for Returned<T, S, Value> {
    type Item = Value;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Value>> {
        let this = self.project();
        let Some(call) = this.call else {
            return this.inner.poll_next(context);
        };
        let item = ready!(call.run(|| this.inner.poll_next(context)));
        let ending = item.as_ref().map_or(Outcome::Ok.into(), |item| (this.ending_of)(call, item));
        if item.is_none() || ending.outcome != Outcome::Ok {
            call.finish(ending);
            *this.call = None;
        }
        Poll::Ready(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.inner.size_hint()
    }
}
