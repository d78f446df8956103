use std::fmt;

use anyhow::Result;
use lanefold::{Device, Gpu, GpuOptions};
use lanefold_kernels::{Caps, Route};
use lanefold_wgpu::{Adapter, AdapterKind};
use serde::Serialize;

use crate::report::{Format, Origin, table};
use crate::target::Target;

#[derive(Serialize)]
struct Report {
    /// What the other commands would run on, unless it does not open.
    #[serde(flatten)]
    origin: Option<Origin>,
    adapters: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    index: usize,
    name: String,
    api: &'static str,
    kind: AdapterKind,
    driver: String,
    #[serde(flatten)]
    opened: Opened,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Opened {
    Works { caps: Caps, routes: Vec<RouteUse> },
    Fails { error: String },
}

/// The route of rows that get from `min_lanes` to `max_lanes` lanes.
#[derive(Serialize)]
struct RouteUse {
    route: Route,
    min_lanes: u32,
    max_lanes: u32,
}

pub(crate) fn main(target: &Target, format: Format) -> Result<()> {
    // When it does not open, the list is what a user needs most.
    let device = target.open();
    let chosen = device.as_ref().ok().and_then(Device::downcast::<Gpu>);
    let mut adapters = Vec::new();
    for (index, adapter) in pollster::block_on(lanefold_wgpu::adapters()).iter().enumerate() {
        // What an adapter will use is known only once it has opened and checked itself.
        let caps = match chosen.filter(|gpu| gpu.adapter().to_string() == adapter.to_string()) {
            Some(gpu) => Ok(gpu.caps().clone()),
            None if device.is_ok() && target.names_an_adapter() => continue,
            None => {
                let options = GpuOptions::new().adapter(index.to_string()).profile(target.profile);
                options.untuned().open_blocking().map(|gpu| gpu.caps().clone())
            }
        };
        adapters.push(Entry::new(index, adapter, caps));
    }
    let origin = device.as_ref().ok().map(|device| Origin::new(device, target.profile));
    if origin.is_some() || !adapters.is_empty() {
        format.print(&Report { origin, adapters })?;
    }
    Ok(device.map(drop)?)
}

impl Entry {
    fn new(index: usize, adapter: &Adapter, caps: lanefold::Result<Caps>) -> Self {
        let opened = match caps {
            Ok(caps) => Opened::Works { routes: routes(&caps), caps },
            Err(error) => Opened::Fails { error: error.to_string() },
        };
        let (name, api, kind) = (adapter.name().into(), adapter.api(), adapter.kind());
        Self { index, name, api, kind, driver: adapter.driver(), opened }
    }
}

fn routes(caps: &Caps) -> Vec<RouteUse> {
    let mut uses: Vec<RouteUse> = Vec::new();
    for lanes in (0..=caps.workgroup_lanes.max(1).ilog2()).map(|level| 1 << level) {
        let route = Route::preferred(caps, lanes);
        match uses.last_mut() {
            Some(last) if last.route == route => last.max_lanes = lanes,
            _ => uses.push(RouteUse { route, min_lanes: lanes, max_lanes: lanes }),
        }
    }
    uses
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.iter().try_for_each(|origin| writeln!(f, "using {origin}"))?;
        self.adapters.iter().try_for_each(|entry| write!(f, "\n{entry}"))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { index, name, api, kind, driver, opened } = self;
        writeln!(f, "{index}: {name} on {api}")?;
        let mut rows =
            vec![("kind", format!("{kind:?}").to_lowercase()), ("driver", driver.clone())];
        match opened {
            Opened::Works { caps, routes } => {
                rows.extend(describe(caps));
                let route =
                    |it: &RouteUse| format!("{} ({})", it.route, range(it.min_lanes, it.max_lanes));
                rows.push((
                    "routes, by lanes a row",
                    routes.iter().map(route).collect::<Vec<_>>().join(", "),
                ));
            }
            Opened::Fails { error } => rows.push(("error", error.clone())),
        }
        let rows = rows.into_iter().map(|(label, value)| [label.to_owned(), value]);
        writeln!(f, "{}", table().add_rows(rows).trim_fmt())
    }
}

fn describe(caps: &Caps) -> [(&'static str, String); 11] {
    let or_none = |text: Option<String>| text.unwrap_or_else(|| "none".into());
    let Caps {
        workgroup_lanes, workgroup_bytes, bindings, binding_bytes, binding_alignment, ..
    } = caps;
    let rounding = |exact, how: &str| if exact { how } else { "by integer arithmetic" }.into();
    [
        ("subgroups", or_none(caps.subgroups.map(|sizes| range(sizes.min(), sizes.max())))),
        ("f16 arithmetic", if caps.f16 { "yes" } else { "no" }.into()),
        ("fast math", if caps.fast_math { "guarded against" } else { "no" }.into()),
        ("f16 rounding", rounding(caps.exact_f16_pack, "native")),
        ("bf16 rounding", rounding(caps.exact_bf16_pack, "by multiply-adds")),
        ("matrices", or_none(caps.matrix_tile.map(|side| format!("{side} x {side}")))),
        ("immediates", format!("{} bytes", caps.immediate_bytes)),
        ("workgroup", format!("{workgroup_lanes} lanes, {workgroup_bytes} bytes")),
        ("grid", format!("{} workgroups an axis", caps.grid_axis)),
        (
            "bindings",
            format!("{bindings} of {binding_bytes} bytes, aligned to {binding_alignment}"),
        ),
        ("buffers", format!("{} bytes", caps.buffer_bytes)),
    ]
}

fn range(min: u32, max: u32) -> String {
    if min == max { min.to_string() } else { format!("{min} to {max}") }
}
