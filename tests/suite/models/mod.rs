mod checkpoints;
mod decoders;
mod encoders;
mod experts;
mod search;
