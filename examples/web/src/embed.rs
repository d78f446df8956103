use lanefold_models::checkpoint::Checkpoint;
use lanefold_models::encoder::Embedder;
use wasm_bindgen::prelude::*;

use crate::{Result, Session};

/// A model's files, as the page fetches them.
#[wasm_bindgen]
#[derive(Default)]
pub struct Files(Vec<(String, Vec<u8>)>);

#[wasm_bindgen]
impl Files {
    /// None yet.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Files {
        Self::default()
    }

    /// Adds one, by its path within the model.
    pub fn add(&mut self, name: String, bytes: Vec<u8>) {
        self.0.push((name, bytes));
    }
}

/// A sentence encoder on the GPU.
#[wasm_bindgen]
pub struct Model(Embedder);

#[wasm_bindgen]
impl Model {
    /// Uploads the weights. Errors call the model `name`.
    #[wasm_bindgen(constructor)]
    pub fn new(session: &Session, name: &str, files: Files) -> Result<Model> {
        Ok(Self(Embedder::load(&Checkpoint::from_files(name, files.0), &session.device)?))
    }

    /// A vector of unit length for each text, end to end.
    pub async fn embed(&self, texts: Vec<String>) -> Result<Vec<f32>> {
        Ok(self.0.embed(&texts).await?.values().into())
    }
}
