use lanefold::Device;
use lanefold_conformance::{Case, Outcome, cases, quick_cases};
use serde_json::json;
use wasm_bindgen::prelude::*;

use crate::{Result, Session};

/// The conformance suite, a case at a time.
#[wasm_bindgen]
pub struct Suite {
    device: Device,
    cases: Vec<Case>,
}

#[wasm_bindgen]
impl Suite {
    /// All the cases, or the quick sample.
    #[wasm_bindgen(constructor)]
    pub fn new(session: &Session, quick: bool) -> Result<Suite> {
        let cases = if quick { quick_cases()? } else { cases()? };
        Ok(Self { device: session.device.clone(), cases })
    }

    /// How many cases there are.
    pub fn count(&self) -> usize {
        self.cases.len()
    }

    /// Runs one, and gives its row of the report that `lanefold check --json` prints.
    pub async fn check(&self, index: usize) -> Result<String> {
        let case = self.cases.get(index).ok_or_else(|| JsError::new("there is no such case"))?;
        let mut row = match case.prepare()?.run(self.device.backend()).await {
            Outcome::Passed(error) => json!({ "status": "passed", "relative_error": error }),
            Outcome::Failed(reason) => json!({ "status": "failed", "error": reason }),
            Outcome::Unsupported(reason) => json!({ "status": "unsupported", "error": reason }),
        };
        row["name"] = case.name().into();
        Ok(row.to_string())
    }
}
