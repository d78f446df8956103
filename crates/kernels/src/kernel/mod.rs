mod interface;
mod link;
mod render;

pub(crate) use interface::{Binding, Interface, Param, Port};

use std::any::Any;
use std::fmt::{self, Debug};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use lanefold_core::{Error, Result};
use minijinja::value::{Serde, Value};
use rustc_hash::FxBuildHasher;
use serde::Serialize;

/// All that a template is rendered from, beside its [`Interface`].
///
/// The same struct is the kernel's cache key, so a key cannot miss a field.
pub(crate) trait Spec: Serialize + Hash + Eq + Debug + Send + Sync + 'static {
    /// The path under `templates/wgsl/`, without its extension.
    const TEMPLATE: &str;

    /// A programmer's own template, which is rendered after that one.
    fn guest(&self) -> Option<&'static str> {
        None
    }
}

trait AnySpec: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
    fn context(&self) -> Value;
}

impl<S: Spec> AnySpec for S {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn context(&self) -> Value {
        Serde(self).into()
    }
}

/// One specialisation of a template. It is cheap to clone, hash and compare, and is its pipeline's key.
#[derive(Clone)]
pub struct Kernel(Arc<Parts>);

struct Parts {
    template: &'static str,
    guest: Option<&'static str>,
    interface: Interface,
    spec: Box<dyn AnySpec>,
    hash: u64,
}

impl Kernel {
    pub(crate) fn new<S: Spec>(interface: Interface, spec: S) -> Self {
        let hash = FxBuildHasher.hash_one((S::TEMPLATE, &interface, &spec));
        let (template, guest) = (S::TEMPLATE, spec.guest());
        Self(Arc::new(Parts { template, guest, interface, spec: Box::new(spec), hash }))
    }

    /// The template's name, such as `engram/gate`.
    pub fn name(&self) -> &'static str {
        self.0.template
    }

    /// Renders the shader, whose entry point is `main`.
    pub fn wgsl(&self) -> Result<String> {
        let Parts { template, guest, interface, spec, .. } = &*self.0;
        render::render(template, *guest, interface, spec.context()).map_err(|error| match guest {
            Some(_) => Error::Invalid(format!("cannot render the custom kernel: {error}")),
            None => Error::Device(format!("cannot render {template}: {error}")),
        })
    }

    /// Whether it is a programmer's own. Any other needs no runtime checks, and no zeroing of workgroup memory.
    pub fn is_custom(&self) -> bool {
        self.0.guest.is_some()
    }

    /// Whether it uses cooperative matrices, which only Vulkan and Metal have.
    #[doc(hidden)]
    pub fn uses_matrices(&self) -> bool {
        self.0.interface.enable_matrices
    }

    /// Whether parameters go by immediates. If not, they are a uniform bound after the storage bindings.
    pub fn takes_immediates(&self) -> bool {
        self.0.interface.immediates
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || self.0.interface == other.0.interface && self.0.spec.equals(&*other.0.spec)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.spec.fmt(f)
    }
}
