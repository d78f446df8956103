//! Bad input gets an error that names the op and the operand, and the device stays usable.

mod calls;
mod engram;
mod indices;
mod methods;
mod products;
mod views;
