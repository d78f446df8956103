//! Which nodes Lanefold takes, in groups that can each run as one.

use std::collections::BTreeMap;

use crate::Graph;
use crate::ops::lower;

/// What [`partitions`] gives. Nodes are indices into [`Graph::nodes`].
#[derive(Debug, Default)]
pub struct Partitions {
    /// No path leaves a group and comes back to it.
    pub groups: Vec<Vec<usize>>,
    /// The rest, each with the reason.
    pub declined: Vec<(usize, String)>,
}

/// Takes every node that Lanefold supports.
pub fn partitions(graph: &Graph) -> Partitions {
    // A value's level counts the crossings from Lanefold to the host on the longest path to it.
    let mut sources = vec![(0, false); graph.edges.len()];
    let (mut groups, mut declined) = (BTreeMap::<usize, Vec<_>>::new(), Vec::new());
    for (index, node) in graph.nodes.iter().enumerate() {
        let verdict = lower(graph, node);
        let is_ours = verdict.is_ok();
        let crossed = |(level, was_ours): (usize, bool)| level + usize::from(was_ours && !is_ours);
        let level = node.reads().map(|edge| crossed(sources[edge])).max().unwrap_or(0);
        node.writes().for_each(|edge| sources[edge] = (level, is_ours));
        match verdict {
            Ok(_) => groups.entry(level).or_default().push(index),
            Err(reason) => declined.push((index, reason.0)),
        }
    }
    Partitions { groups: groups.into_values().collect(), declined }
}
