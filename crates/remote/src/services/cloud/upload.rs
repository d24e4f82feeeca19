//! Uploading an object in parts, several at once. It appears when the last has arrived, or not at all.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;

use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutPayload};

use super::Cloud;
use crate::failure::Outcome;
use crate::network;

const AT_ONCE: usize = 4;

/// The next part. Later ones are larger, since an object has at most 10,000.
fn read_part(content: &mut dyn Read, number: usize) -> io::Result<(PutPayload, bool)> {
    let len = [8 << 20, 64 << 20, 512 << 20][(number / 3000).min(2)];
    let mut bytes = Vec::with_capacity(len);
    let is_full = content.take(len as u64).read_to_end(&mut bytes)? == len;
    Ok((bytes.into(), is_full))
}

/// The outer error is that of `content`.
pub fn upload(cloud: &Arc<Cloud>, path: &Path, content: &mut dyn Read) -> io::Result<Outcome<()>> {
    /// Starts one call, with its own copies of the names in brackets.
    macro_rules! start {
        ([$($own:ident),*], $api:ident => $call:expr) => {{
            let (cloud, $($own),*) = (cloud.clone(), $($own.clone()),*);
            network::start(async move {
                $(let $own = &$own;)*
                cloud.call(|$api| async move { $call.await }).await
            })
        }};
    }
    let (mut part, mut has_more) = read_part(content, 0)?;
    if !has_more {
        return Ok(start!([path, part], api => api.put(path, part.clone()))().map(drop));
    }
    let id = match start!([path], api => api.create_multipart(path))() {
        Ok(id) => id,
        Err(failure) => return Ok(Err(failure)),
    };
    let mut send = || {
        let (mut pending, mut sent) = (VecDeque::new(), Vec::<Outcome<PartId>>::new());
        for number in 0usize.. {
            pending.push_back(start!([path, id, part], api => api.put_part(path, id, number, part.clone())));
            sent.extend((pending.len() == AT_ONCE).then(|| pending.pop_front()).flatten().map(|wait| wait()));
            (part, has_more) = if has_more { read_part(content, number + 1)? } else { Default::default() };
            if part.content_length() == 0 || sent.last().is_some_and(Result::is_err) {
                break;
            }
        }
        let parts = sent.into_iter().chain(pending.into_iter().map(|wait| wait())).collect::<Outcome<Vec<_>>>();
        Ok(parts.and_then(|parts| {
            start!([path, id, parts], api => api.complete_multipart(path, id, parts.clone()))().map(drop)
        }))
    };
    let outcome = send();
    if !matches!(outcome, Ok(Ok(()))) {
        // Parts that are left behind cost money, and show in no listing.
        _ = start!([path, id], api => api.abort_multipart(path, id))();
    }
    outcome
}
