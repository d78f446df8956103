//! The mixture-of-experts block of gpt-oss.
