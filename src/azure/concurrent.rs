//! Runs calls side by side, bounded in number and in time.

use futures::StreamExt;
use tokio::time::Instant;

/// Starts `work` on the items in order, `width` at a time, and starts none after `start_by`.
/// Returns the results of those that started, in no order.
pub async fn run<T, F: Future>(
    items: impl IntoIterator<Item = T>,
    width: usize,
    start_by: Instant,
    work: impl FnMut(T) -> F,
) -> Vec<F::Output> {
    let in_time = items.into_iter().take_while(|_| Instant::now() <= start_by);
    futures::stream::iter(in_time).map(work).buffer_unordered(width).collect().await
}
