"""Exact derivatives of a graph, as further nodes of it."""

from collections.abc import Sequence

from quincunx.expressions import operations as op
from quincunx.expressions.graph import ONE, ZERO, Graph
from quincunx.expressions.symbols import Symbol, Tracer


class Derivatives:
    """The chain rule from the leaves up, with every result remembered."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self._tracer = graph, Tracer(graph)
        self._known: dict[tuple[int, int], int] = {}
        self._partials: dict[int, Sequence[int]] = {}

    def __call__(self, result: int, parameter: int) -> int:
        """The node of a result's derivative in one parameter."""
        graph, known, bit = self.graph, self._known, 1 << parameter
        waiting = [result] if graph.depends[result] & bit else []
        while waiting:
            node = waiting[-1]
            missing = [
                i
                for i in graph.operands(node)
                if graph.depends[i] & bit and (i, parameter) not in known
            ]
            if missing:
                waiting += missing
            elif (waiting.pop(), parameter) not in known:
                known[node, parameter] = self._chain_rule(node, parameter)
        return known.get((result, parameter), ZERO)

    def _chain_rule(self, node: int, parameter: int) -> int:
        graph = self.graph
        operation, *operands = graph.nodes[node]
        if operation is op.PARAMETER:
            return ONE
        if operation is op.RESULT:
            index, part, parameters, _ = operands
            return graph.result_of(index, part, parameters, 1 + parameters.index(parameter))
        slopes = [self._known.get((i, parameter), ZERO) for i in operands]
        if operation is op.TOTAL:
            return graph.total(slopes[0], graph.nodes[operands[2]][1], operands[1])
        total = ZERO
        for partial, slope in zip(self._partials_of(node), slopes):
            total = graph.apply(op.ADD, total, graph.apply(op.CHAIN, partial, slope))
        return total

    def _partials_of(self, node: int) -> Sequence[int]:
        if node not in self._partials:
            operation, *operands = self.graph.nodes[node]
            symbols = (Symbol(self._tracer, i) for i in (node, *operands))
            partials = operation.partials(*symbols) if operation.partials else ()
            self._partials[node] = [self._tracer.node(partial) for partial in partials]
        return self._partials[node]

    def gradient(self, result: int, leaves: Sequence[int]) -> list[int]:
        """The derivatives in many leaves, by one pass down from a result that has no totals."""
        graph, slopes = self.graph, {result: ONE}
        for node in reversed(graph.ancestors([result])):
            if node in slopes and graph.operands(node):
                for operand, partial in zip(graph.operands(node), self._partials_of(node)):
                    term = graph.apply(op.CHAIN, partial, slopes[node])
                    slopes[operand] = graph.apply(op.ADD, slopes.get(operand, ZERO), term)
        return [slopes.get(leaf, ZERO) for leaf in leaves]

    def linear_parameters(self, result: int, parameters: Sequence[int]) -> list[int]:
        """Some parameters in which a result is jointly linear, as amplitudes and baselines are."""
        linear: list[int] = []
        for p in parameters:
            slope = self(result, p)
            if slope != ZERO and not any(self.graph.depends[slope] >> q & 1 for q in (*linear, p)):
                linear += [p] * (not self._is_stepped(result, p))
        return linear

    def _is_stepped(self, result: int, parameter: int) -> bool:
        graph = self.graph
        return any(
            graph.depends[i] >> parameter & 1 and not graph.nodes[i][0].smooth
            for i in graph.ancestors([result])
        )
