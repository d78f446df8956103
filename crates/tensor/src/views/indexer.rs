use std::fmt;
use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive};
use std::ops::{RangeTo, RangeToInclusive};

pub(super) use sealed::{Pick, Span};

/// What [`Tensor::i`](crate::Tensor::i) takes: an integer, a range, or a tuple of up to eight of them.
///
/// The integers may be `usize`, `isize`, `i32` or `i64`.
pub trait Indexer: sealed::Picks {}

/// What [`Tensor::slice`](crate::Tensor::slice) takes: any range that an [`Indexer`] may be.
pub trait IndexRange: sealed::Spans {}

mod sealed {
    use std::ops::Bound;

    pub trait Picks {
        fn push_to(self, picks: &mut Vec<Pick>);
    }

    pub trait Spans {
        fn span(&self) -> Span;
    }

    /// An integer, held so wide that no arithmetic on it overflows.
    pub trait Position: Copy {
        fn widen(self) -> i128;
    }

    /// What to keep of one axis.
    #[derive(Clone, Copy)]
    pub enum Pick {
        One(i128),
        Many(Span),
    }

    #[derive(Clone, Copy)]
    pub struct Span(pub(super) Bound<i128>, pub(super) Bound<i128>);
}

impl Span {
    fn of<T: sealed::Position>(range: &impl RangeBounds<T>) -> Self {
        Self(range.start_bound().map(|at| at.widen()), range.end_bound().map(|at| at.widen()))
    }
}

impl Pick {
    /// The indices that it keeps of an axis, or `None` if the axis lacks some.
    pub(super) fn resolve(self, len: usize) -> Option<Range<usize>> {
        let len = len as i128;
        let place = |at: i128| if at < 0 { at + len } else { at };
        let Span(start, end) = match self {
            Self::One(at) => Span(Bound::Included(at), Bound::Included(at)),
            Self::Many(span) => span,
        };
        let start = match start {
            Bound::Included(at) => place(at),
            Bound::Excluded(at) => place(at) + 1,
            Bound::Unbounded => 0,
        };
        let end = match end {
            Bound::Included(at) => Some(place(at)).filter(|&last| last >= 0)? + 1,
            Bound::Excluded(at) => place(at),
            Bound::Unbounded => len,
        };
        (0 <= start && start <= end && end <= len).then_some(start as usize..end as usize)
    }
}

impl fmt::Display for Pick {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Span(start, end) = match self {
            Self::One(at) => return write!(f, "index {at}"),
            Self::Many(span) => span,
        };
        match start {
            Bound::Included(at) => write!(f, "{at}..")?,
            Bound::Excluded(at) => write!(f, "{}..", at + 1)?,
            Bound::Unbounded => write!(f, "..")?,
        }
        match end {
            Bound::Included(at) => write!(f, "={at}"),
            Bound::Excluded(at) => write!(f, "{at}"),
            Bound::Unbounded => Ok(()),
        }
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl sealed::Position for $type {
            fn widen(self) -> i128 {
                self as i128
            }
        }

        impl Indexer for $type {}

        impl sealed::Picks for $type {
            fn push_to(self, picks: &mut Vec<Pick>) {
                picks.push(Pick::One(self as i128));
            }
        }
    )*};
}

integers!(usize, isize, i32, i64);

macro_rules! ranges {
    ($($range:ident),*) => {$(
        impl<T: sealed::Position> Indexer for $range<T> {}

        impl<T: sealed::Position> IndexRange for $range<T> {}

        impl<T: sealed::Position> sealed::Spans for $range<T> {
            fn span(&self) -> Span {
                Span::of(self)
            }
        }

        impl<T: sealed::Position> sealed::Picks for $range<T> {
            fn push_to(self, picks: &mut Vec<Pick>) {
                picks.push(Pick::Many(Span::of(&self)));
            }
        }
    )*};
}

ranges!(Range, RangeFrom, RangeTo, RangeInclusive, RangeToInclusive);

impl Indexer for RangeFull {}

impl IndexRange for RangeFull {}

impl sealed::Spans for RangeFull {
    fn span(&self) -> Span {
        Span::of::<isize>(self)
    }
}

impl sealed::Picks for RangeFull {
    fn push_to(self, picks: &mut Vec<Pick>) {
        picks.push(Pick::Many(Span::of::<isize>(&self)));
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $first_type:ident $($rest:ident $rest_type:ident)*) => {
        impl<$first_type: Indexer, $($rest_type: Indexer),*> Indexer for ($first_type, $($rest_type),*) {}

        impl<$first_type: Indexer, $($rest_type: Indexer),*> sealed::Picks for ($first_type, $($rest_type),*) {
            fn push_to(self, picks: &mut Vec<Pick>) {
                let ($first, $($rest),*) = self;
                $first.push_to(picks);
                $($rest.push_to(picks);)*
            }
        }

        tuples!($($rest $rest_type)*);
    };
}

tuples!(a A b B c C d D e E f F g G h H);
