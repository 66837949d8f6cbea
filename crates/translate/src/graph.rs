//! Computes reverse postorder, dominators and loops for a directed graph whose nodes are numbered from 0.

use smallvec::SmallVec;

pub type Edges = SmallVec<[usize; 2]>;

pub struct Graph {
    pub successors: Vec<Edges>,
    pub predecessors: Vec<Edges>,
}

impl Graph {
    pub fn new(successors: Vec<Edges>) -> Self {
        let mut predecessors = vec![Edges::new(); successors.len()];
        for (from, targets) in successors.iter().enumerate() {
            targets.iter().for_each(|&to| predecessors[to].push(from));
        }
        Self { successors, predecessors }
    }

    pub fn len(&self) -> usize {
        self.successors.len()
    }

    pub fn reversed(self) -> Self {
        Self { successors: self.predecessors, predecessors: self.successors }
    }

    /// The nodes that `root` reaches. Only an edge that closes a cycle leads to an earlier one.
    pub fn reverse_postorder(&self, root: usize) -> Vec<usize> {
        let mut seen = vec![false; self.len()];
        let mut order = Vec::with_capacity(self.len());
        let mut stack = vec![(root, 0)];
        seen[root] = true;
        while let Some((node, edge)) = stack.pop() {
            let Some(&next) = self.successors[node].get(edge) else {
                order.push(node);
                continue;
            };
            stack.push((node, edge + 1));
            if !std::mem::replace(&mut seen[next], true) {
                stack.push((next, 0));
            }
        }
        order.reverse();
        order
    }

    /// The position of each node in [`Self::reverse_postorder`], or `usize::MAX` if `root` does not reach it.
    pub fn ranks(&self, root: usize) -> Vec<usize> {
        let mut ranks = vec![usize::MAX; self.len()];
        self.reverse_postorder(root).into_iter().enumerate().for_each(|(rank, node)| ranks[node] = rank);
        ranks
    }
}

/// For each node, whether it is one of `starts` or follows one along `edges`.
pub fn reached(edges: &[Edges], starts: impl IntoIterator<Item = usize>) -> Vec<bool> {
    let mut seen = vec![false; edges.len()];
    flood(edges, starts, |node| !std::mem::replace(&mut seen[node], true));
    seen
}

/// Visits `starts` and what follows them along `edges`. `enter` is false for a node to stop at, or seen before.
pub fn flood(edges: &[Edges], starts: impl IntoIterator<Item = usize>, mut enter: impl FnMut(usize) -> bool) {
    let mut stack: Vec<usize> = starts.into_iter().collect();
    while let Some(node) = stack.pop() {
        if enter(node) {
            stack.extend(&edges[node]);
        }
    }
}

pub struct Dominators {
    ranks: Vec<usize>,
    parents: Vec<Option<usize>>,
    /// The preorder numbers of each node's subtree.
    subtrees: Vec<std::ops::Range<usize>>,
}

impl Dominators {
    /// The iterative algorithm of Cooper, Harvey and Kennedy.
    pub fn new(graph: &Graph, root: usize) -> Self {
        let order = graph.reverse_postorder(root);
        let mut tree =
            Self { ranks: graph.ranks(root), parents: vec![None; graph.len()], subtrees: vec![0..0; graph.len()] };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &node in &order[1..] {
                let placed = graph.predecessors[node].iter().copied();
                let placed = placed.filter(|&from| from == root || tree.parents[from].is_some());
                let parent = placed.reduce(|a, b| tree.common(a, b));
                changed |= std::mem::replace(&mut tree.parents[node], parent) != parent;
            }
        }
        tree.number(&order);
        tree
    }

    fn number(&mut self, order: &[usize]) {
        let mut sizes = vec![1; self.parents.len()];
        for &node in order.iter().rev() {
            if let Some(parent) = self.parents[node] {
                sizes[parent] += sizes[node];
            }
        }
        let mut next_free = vec![0; self.parents.len()];
        for &node in order {
            let start = self.parents[node].map_or(0, |parent| {
                next_free[parent] += sizes[node];
                next_free[parent] - sizes[node]
            });
            self.subtrees[node] = start..start + sizes[node];
            next_free[node] = start + 1;
        }
    }

    pub fn parent(&self, node: usize) -> Option<usize> {
        self.parents[node]
    }

    pub fn dominates(&self, upper: usize, lower: usize) -> bool {
        self.subtrees[upper].contains(&self.subtrees[lower].start)
    }

    /// The nearest node that dominates both.
    pub fn common(&self, mut a: usize, mut b: usize) -> usize {
        while a != b {
            let later = if self.ranks[a] > self.ranks[b] { &mut a } else { &mut b };
            *later = self.parents[*later].expect("only the root has no parent, and it has the lowest rank");
        }
        a
    }
}

pub struct Loop {
    pub header: usize,
    pub latch: usize,
    /// In ascending order.
    pub blocks: Vec<usize>,
}

impl Loop {
    /// The loops of a graph that is numbered in reverse postorder, and has at most one back edge to each node.
    pub fn all(graph: &Graph) -> Vec<Self> {
        let mut owner = vec![usize::MAX; graph.len()];
        let latch_of = |header: usize| graph.predecessors[header].iter().copied().find(|&from| from >= header);
        let back_edges = (0..graph.len()).filter_map(|header| Some((header, latch_of(header)?)));
        let collect = |(header, latch)| {
            let mut blocks = vec![header];
            flood(&graph.predecessors, [latch], |block| {
                let is_new = block > header && std::mem::replace(&mut owner[block], header) != header;
                blocks.extend(is_new.then_some(block));
                is_new
            });
            blocks.sort_unstable();
            Self { header, latch, blocks }
        };
        back_edges.map(collect).collect()
    }

    pub fn contains(&self, block: usize) -> bool {
        self.blocks.binary_search(&block).is_ok()
    }
}
