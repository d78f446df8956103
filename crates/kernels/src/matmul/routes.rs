//! Which lines of the input go to which expert, as a list that a product's kernel reads.

use lanefold_core::{DType, Result};
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{Axis, LaunchBuilder, Operand, Planner};
use crate::rows::{Addressing, Fold};

/// A tile's expert, its first line and its number of lines, padded to one load.
const TILE_WORD: u32 = 4;

pub(super) struct Routes {
    /// With its items across.
    list: Operand,
    experts: u32,
}

/// For `experts/routes`.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Routing {
    /// The register type of the list, if that is the index itself and not a list of tiles.
    index: Option<&'static str>,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Group {
    index: &'static str,
    workgroup: u32,
    addressing: Addressing,
}

impl Spec for Group {
    const TEMPLATE: &str = "experts/group";
}

impl Routes {
    /// Each line by itself, where `index` has one axis.
    pub(super) fn by_line(index: &Operand, experts: u32) -> Self {
        Self { list: index.read_as("routes").index_along(0, &[1]), experts }
    }

    /// Tiles of up to `height` lines. Also gives each line's place, once they are in order of expert.
    pub(super) fn by_tile(
        planner: &mut Planner<'_>,
        index: &Operand,
        experts: u32,
        height: u32,
    ) -> Result<(Self, Operand)> {
        let (lines, count) = (index.len(), experts as usize);
        let places = planner.temporary(DType::U32, &[lines])?;
        let tiles = [lines / height as usize + count, TILE_WORD as usize];
        let tiles = planner.temporary(DType::U32, &tiles)?.in_words(TILE_WORD);
        let operands = vec![
            Operand::counter("expert", &[count, 1], |_| true),
            index.read_as("index").index_along(0, &[count, 1]),
            places.written_as("places").index_along(0, &[count, 1]),
            tiles.written_as("tiles").index_along(0, &[count]),
        ];
        let workgroup = Fold::large_workgroup(planner.caps);
        planner.launch_rows(operands, 1, lines, |launch, addressing| {
            launch.param("lines", lines as u32);
            launch.param("experts", experts);
            launch.param("height", height);
            launch.may_fault();
            Group { index: index.register(), workgroup, addressing }
        })?;
        Ok((Self { list: tiles.read_as("routes").index_along(0, &[]), experts }, places))
    }

    /// The lines or the tiles.
    pub(super) fn items(&self) -> usize {
        self.list.across.len
    }

    /// What a launch needs beside its own operands, whose outer axes have these lengths.
    pub(super) fn operands(&self, outer: &[usize]) -> [Operand; 2] {
        let spread = |mut operand: Operand| {
            operand.axes.splice(..0, outer.iter().copied().map(Axis::repeat));
            operand
        };
        [self.list.clone(), Operand::position("height", 0, vec![Axis::UNIT])].map(spread)
    }

    pub(super) fn describe(&self, launch: &mut LaunchBuilder) -> Routing {
        let index = (self.list.word != TILE_WORD).then(|| self.list.register());
        launch.param("items", self.items() as u32);
        if index.is_some() {
            launch.param("experts", self.experts);
            launch.may_fault();
        }
        Routing { index }
    }
}
