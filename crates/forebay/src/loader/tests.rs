//! The scheduler, on a source that is made for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use forebay_core::{Context, DType, Error, Field, Fingerprint, Output, Result, Schema, Source};

use super::{Loader, LoaderOptions};
use crate::Dataset;

/// Sample `i` is the number `i`, which idle threads help to write.
struct Counting {
    len: u64,
    bad: Vec<u64>,
    reads: AtomicU64,
    schema: Schema,
}

impl Source for Counting {
    fn count(&self) -> u64 {
        self.len
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.reads.fetch_add(1, Relaxed);
        if self.bad.contains(&index) {
            return Err(Error::damaged("it is bad"));
        }
        let Some(slot) = out.slot(0, DType::U64, &[])? else {
            return out.scalar(0, DType::U64, &index.to_ne_bytes(), cx);
        };
        let sum = AtomicU64::new(0);
        if let Some(helpers) = cx.helpers.as_ref().filter(|_| index.is_multiple_of(5)) {
            helpers.share(&|| _ = sum.fetch_add(1, Relaxed));
            assert!(sum.load(Relaxed) > 0);
        }
        slot.copy_from_slice(&index.to_ne_bytes());
        Ok(())
    }

    fn fingerprint(&self, _: &mut Fingerprint) -> Result<()> {
        Ok(())
    }
}

fn counting(len: u64, bad: &[u64]) -> Arc<Counting> {
    let schema = Schema::new(vec![Field::array("n", DType::U64, &[])]).unwrap();
    Arc::new(Counting { len, bad: bad.to_vec(), reads: 0.into(), schema })
}

fn loader(source: &Arc<Counting>, batch_size: usize, change: impl FnOnce(&mut LoaderOptions)) -> Loader {
    let mut options = LoaderOptions::new(batch_size);
    change(&mut options);
    Loader::new(Dataset::from_source(source.clone()), options).unwrap()
}

fn numbers(batch: Result<crate::Batch>) -> Vec<u64> {
    batch.unwrap().array("n").unwrap().as_slice().unwrap().to_vec()
}

#[cfg(not(feature = "shuttle"))]
mod on_real_threads {
    use forebay_core::random::Rng;
    use forebay_core::{Array, BatchStep};

    use super::*;

    fn shuffled(threads: usize, (rank, world_size): (usize, usize)) -> impl FnOnce(&mut LoaderOptions) {
        move |options| {
            (options.shuffle, options.num_workers, options.rank, options.world_size) =
                (true, Some(threads), rank, world_size)
        }
    }

    #[test]
    fn batches_do_not_depend_on_the_threads() {
        let epoch = |threads| {
            loader(&counting(5000, &[]), 64, shuffled(threads, (0, 1))).iter().map(numbers).collect::<Vec<_>>()
        };
        assert!([1, 2, 7, 32].into_iter().all(|threads| epoch(threads) == epoch(0)));
    }

    #[test]
    fn the_ranks_share_each_step_of_one_loader() {
        let source = counting(96, &[]);
        let whole: Vec<_> = loader(&source, 12, shuffled(1, (0, 1))).iter().map(numbers).collect();
        let ranks: Vec<Vec<_>> =
            (0..3).map(|rank| loader(&source, 4, shuffled(1, (rank, 3))).iter().map(numbers).collect()).collect();
        assert_eq!(
            whole,
            (0..8).map(|step| ranks.iter().flat_map(|rank| rank[step].clone()).collect()).collect::<Vec<Vec<_>>>()
        );
    }

    #[test]
    fn every_sample_comes_once_for_any_sizes() {
        for (len, batch, world) in
            (0..14).flat_map(|len| (1..5).flat_map(move |batch| (1..5).map(move |world| (len, batch, world))))
        {
            let of_rank = |rank| {
                let loader = loader(&counting(len, &[]), batch, |options| {
                    shuffled(0, (rank, world))(options);
                    options.even = false;
                });
                let (count, batches) = (loader.batch_count(None), loader.iter().map(numbers).collect::<Vec<_>>());
                assert_eq!(count, batches.len() as u64);
                batches.concat()
            };
            let mut seen: Vec<_> = (0..world).flat_map(of_rank).collect();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len), "{len} samples, batches of {batch}, {world} ranks");
        }
    }

    #[test]
    fn a_state_goes_on_under_another_batch_size() {
        let source = counting(100, &[]);
        let (first, second) = (loader(&source, 7, shuffled(2, (0, 1))), loader(&source, 11, shuffled(3, (0, 1))));
        let mut batches = first.iter();
        let mut seen: Vec<_> = batches.by_ref().take(3).flat_map(numbers).collect();
        second.restore(first.state());
        seen.extend(second.iter().flat_map(numbers));
        assert_eq!(seen, loader(&source, 100, shuffled(0, (0, 1))).iter().flat_map(numbers).collect::<Vec<_>>());
    }

    #[test]
    fn no_more_is_read_ahead_than_was_asked_for() {
        let source = counting(10_000, &[]);
        let loader = loader(&source, 10, |options| (options.num_workers, options.prefetch_factor) = (Some(4), Some(3)));
        let mut batches = loader.iter();
        batches.by_ref().take(5).for_each(drop);
        std::thread::sleep(std::time::Duration::from_millis(50));
        assert!((50..=80).contains(&source.reads.load(Relaxed)));
    }

    #[test]
    fn a_substitute_does_not_depend_on_the_threads() {
        let epoch = |threads| {
            let loader = loader(&counting(200, &[3, 77]), 16, |options| {
                (options.num_workers, options.skip_errors) = (Some(threads), true)
            });
            (
                loader.iter().flat_map(numbers).collect::<Vec<_>>(),
                loader.errors().iter().filter_map(Error::index).collect::<Vec<_>>(),
            )
        };
        assert_eq!(epoch(0), epoch(5));
        assert!(epoch(0).1 == [3, 77] && !epoch(0).0.contains(&3));
    }

    #[derive(Debug)]
    struct Rotate;

    impl BatchStep for Rotate {
        fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
            Ok(vec![schema.position("n")?])
        }

        fn apply(&self, _: &[&Field], arrays: &mut [Array], rng: &mut Rng) -> Result<()> {
            arrays[0] = Array::filled(DType::U64, arrays[0].shape(), |to| {
                to.copy_from_slice(arrays[0].bytes());
                to.rotate_left(8 * rng.below(8) as usize);
                Ok(())
            })?;
            Ok(())
        }
    }

    #[test]
    fn a_batch_step_has_draws_of_its_own_for_each_batch() {
        let firsts = |threads| {
            let loader = loader(&counting(160, &[]), 8, |options| {
                (options.num_workers, options.batch_steps) = (Some(threads), vec![Arc::new(Rotate) as _])
            });
            loader.iter().map(|batch| numbers(batch)[0] % 8).collect::<Vec<_>>()
        };
        assert_eq!(firsts(0), firsts(3));
        assert!(firsts(0).into_iter().collect::<std::collections::HashSet<_>>().len() > 3);
    }
}

/// A wait never times out here, so a lost wake-up is a deadlock, as is a thread that outlives its loader.
#[cfg(feature = "shuttle")]
mod in_chosen_orders {
    use super::*;

    fn explore(test: impl Fn() + Clone + Send + Sync + 'static) {
        use shuttle::scheduler::{PctScheduler, RandomScheduler};
        let mut config = shuttle::Config::new();
        (config.stack_size, config.silence_warnings) = (1 << 20, true);
        shuttle::Runner::new(RandomScheduler::new_from_seed(1, 1500), config.clone()).run(test.clone());
        shuttle::Runner::new(PctScheduler::new_from_seed(2, 4, 1500), config).run(test);
    }

    #[test]
    fn every_batch_arrives_whole_and_in_turn() {
        for threads in 1..=3 {
            explore(move || {
                let loader = loader(&counting(7, &[]), 3, |options| options.num_workers = Some(threads));
                (0..2).for_each(|_| assert!(loader.iter().flat_map(numbers).eq(0..7)));
            });
        }
    }

    #[test]
    fn the_first_bad_sample_is_the_error() {
        explore(|| {
            let loader = loader(&counting(8, &[5, 6]), 4, |options| options.num_workers = Some(3));
            let mut batches = loader.iter();
            assert_eq!(numbers(batches.next().unwrap()), [0, 1, 2, 3]);
            assert_eq!(batches.next().unwrap().unwrap_err().index(), Some(5));
        });
    }

    #[test]
    fn an_epoch_that_is_dropped_leaves_the_next_whole() {
        explore(|| {
            let loader = loader(&counting(8, &[]), 2, |options| options.num_workers = Some(2));
            assert_eq!(loader.iter().next().map(numbers), Some(vec![0, 1]));
            assert!(loader.iter().flat_map(numbers).eq(0..8));
        });
    }
}
