use crate::{Result, Tensor};

/// One axis or several: an `isize`, or an array or slice of them. A negative axis counts back from the last.
pub trait Axes: sealed::List {}

mod sealed {
    pub trait List {
        fn list(&self) -> &[isize];
    }
}

impl Axes for isize {}

impl sealed::List for isize {
    fn list(&self) -> &[isize] {
        std::slice::from_ref(self)
    }
}

impl<const N: usize> Axes for [isize; N] {}

impl<const N: usize> sealed::List for [isize; N] {
    fn list(&self) -> &[isize] {
        self
    }
}

impl<T: AsRef<[isize]> + ?Sized> Axes for &T {}

impl<T: AsRef<[isize]> + ?Sized> sealed::List for &T {
    fn list(&self) -> &[isize] {
        (*self).as_ref()
    }
}

impl Tensor {
    /// Resolves an axis of the input of `op`.
    pub(crate) fn axis(&self, op: &'static str, axis: isize) -> Result<usize> {
        let missing = |_| self.shape_error(op, format!("so axis {axis} is out of range"));
        self.layout().axis(axis).map_err(missing)
    }

    /// Resolves several, none of which may come twice.
    pub(crate) fn axes(&self, op: &'static str, axes: impl Axes) -> Result<Vec<usize>> {
        let mut resolved = Vec::with_capacity(self.rank());
        for &axis in axes.list() {
            let axis = self.axis(op, axis)?;
            if resolved.contains(&axis) {
                return Err(self.shape_error(op, format!("and axis {axis} is given twice")));
            }
            resolved.push(axis);
        }
        Ok(resolved)
    }
}
