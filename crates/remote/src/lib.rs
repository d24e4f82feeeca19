//! Object stores, web servers and the Hugging Face Hub, as a [`Store`](forebay_core::storage::Store).
//!
//! Nothing here starts a thread or touches the cache before a URL is located.

mod bucket;
mod cache;
mod failure;
mod flights;
mod network;
mod object;
mod services;
mod stores;
mod url;

pub use cache::{Cache, Contents, PAGE};
pub use network::{Traffic, traffic};
pub use stores::Stores;
pub use url::without_secrets;
