"""Making the searcher that screens every row."""

from typing import Any

from nearwise._arrays import Array
from nearwise._core import engine_frame, engine_scan
from nearwise._metrics import Kind, Mapping, Metric
from nearwise.indexes._basis import find_basis
from nearwise.indexes._stock import NARROW_COLUMNS, Stock, Stored, to_store

# A small index builds its screen once its queries have cost about as much. Costs are in queries that
# measure every row, and are set by the small-jobs benchmarks.
_LEAST_EAGER_VALUES = 1 << 21  # a smaller screen takes about a millisecond at most
_SCREEN_COST = 24
_PACKING_COST = 6  # of float32 panels, made for one call
_TILE_COST = 1 / 8  # of each query against those
_SLOW_MEASURING = 4  # where rows are measured one by one

# In fewer, neighbours are too close for eight bits (benchmarks.sweep). Saved screens depend on it: see LAYOUT.
_LEAST_CODED_COLUMNS = 8
_MOST_SCREENED_COLUMNS = 32768  # products of codes must fit 32 bits


def is_coded(metric: Metric, columns: int) -> bool:
    has_products = (
        metric.kind in (Kind.EUCLIDEAN, Kind.SQEUCLIDEAN, Kind.INNER_PRODUCT) or metric.mapping != Mapping.UNMAPPED
    )
    return has_products and columns >= _LEAST_CODED_COLUMNS


class Scan:
    """Threads that race here may each build a scanner, and any of those gives the same answers."""

    algorithm = "brute"

    def __init__(self, stock: Stock, stored: Stored | None = None) -> None:
        self.final: engine_scan.Scanner | None = None
        self._stock = stock
        self._unscreened: engine_scan.Scanner | None = None
        self._frame: tuple[Array, float] | None = None
        self._cost_until_screen: float = _SCREEN_COST
        self._copies: Array | None = None
        self._basis: Array | None = None
        self._room = 0
        if stored is not None and stored.values["panel_layout"] == engine_scan.panel_layout(stock.kernels):
            self._restore(stored)
        elif stock.rows.size >= _LEAST_EAGER_VALUES:
            self.build_screen(stock.n_jobs)

    def searcher_for(self, queries: int, n_jobs: int | None) -> engine_scan.Scanner:
        if self.final is not None:
            return self.final
        stock, metric = self._stock, self._stock.metric
        queries *= _SLOW_MEASURING if metric.kind == Kind.MINKOWSKI or metric.mapping > Mapping.TO_UNIT_LENGTH else 1
        packed_cost = _PACKING_COST + queries * _TILE_COST
        self._cost_until_screen -= min(queries, packed_cost)
        if self._cost_until_screen <= 0 or (queries > packed_cost and stock.has_common_copies()):
            return self.build_screen(n_jobs)
        if self._unscreened is None or (self._frame is None and queries > packed_cost):
            frame = self._find_frame() if queries > packed_cost else None
            self._unscreened = engine_scan.Scanner(stock.kernels, stock.rows, stock.metric, None, frame)
        return self._unscreened

    def _find_frame(self) -> tuple[Array, float] | None:
        kernels, rows, metric = self._stock[:3]
        if self._frame is None and metric.image_columns(rows.shape[1]) <= _MOST_SCREENED_COLUMNS:
            self._frame = engine_frame.find_frame(kernels, rows, metric)
        return self._frame

    def build_screen(self, n_jobs: int | None = None) -> engine_scan.Scanner:
        stock, frame, columns = self._stock._replace(n_jobs=n_jobs), self._find_frame(), self._stock.rows.shape[1]
        copies, coded = stock.earlier_copies(), is_coded(stock.metric, columns)
        basis = find_basis(stock, frame) if coded and frame else None
        room = stock.spare_bytes(copies) if coded or columns < NARROW_COLUMNS else 0
        scanner = engine_scan.Scanner(*stock[:3], copies, frame, coded, basis, room, stock.n_jobs)
        self._copies, self._basis, self._room, self.final = copies, basis, room, scanner
        return scanner

    def _restore(self, stored: Stored) -> None:
        stock, columns = self._stock, self._stock.metric.image_columns(self._stock.rows.shape[1])
        coded, self._basis = is_coded(stock.metric, stock.rows.shape[1]), stored.parts("basis").get("basis")
        basis_fits = self._basis is None or (
            coded
            and self._basis.dtype == "f4"
            and self._basis.shape[1:] == (columns,)
            and 0 < len(self._basis) < columns // 2
        )
        if not basis_fits or columns > _MOST_SCREENED_COLUMNS:
            raise ValueError("its screen does not fit its rows")
        self._copies, self._frame, self._room = stored.earlier_copies(stock), stored.frame(stock), stored.values["room"]
        known = stored.parts("panels", "records"), float(stored.values["error_ratio"])
        self.final = engine_scan.Scanner(
            *stock[:3], self._copies, self._frame, coded, self._basis, self._room, None, known
        )

    def stored(self) -> tuple[dict[str, Any] | None, dict[str, Array]]:
        if self.final is None or self._frame is None:
            return None, {}
        layout = engine_scan.panel_layout(self._stock.kernels)
        values = {
            "algorithm": self.algorithm,
            "panel_layout": layout,
            "room": self._room,
            "error_ratio": self.final.error_ratio,
        }
        return to_store(values, self._frame, earlier_copies=self._copies, basis=self._basis, **self.final.parts)
