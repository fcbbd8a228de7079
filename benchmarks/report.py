"""The tables of ratios, and their place in the documentation."""

import contextlib
import io
import re
from importlib import metadata
from pathlib import Path

import nearwise as nw
from benchmarks.stopwatch import FITS

DOCS = Path(__file__).parent.parent / "docs"
PEER_PACKAGES = (
    "scikit-learn-intelex",
    "faiss-cpu",
    "scikit-learn",
    "scipy",
    "flannrust",
    "napf",
    "pykdtree",
    "quitefastmst",
    "mlpack",
    "superkmeans",
)
INEXACT = "superkmeans"
FAR_BEHIND = 1.5


def duration(seconds):
    scale, unit = next((pair for pair in [(1, "s"), (1e-3, "ms")] if seconds >= pair[0]), (1e-6, "µs"))
    return f"{seconds / scale:.3g} {unit}"


def verdict(ratio, target):
    text = f"{ratio:.1f}x" if ratio >= 2 else f"{ratio:.2f}x"
    if target is None:
        return text
    return f"**{text}** ({target:g}x)" if ratio >= target else f"{text} (MISSES {target:g}x)"


def table(header, rows):
    rows = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def machine():
    from cpuinfo import get_cpu_info

    cpu = get_cpu_info()
    with contextlib.redirect_stdout(io.StringIO()) as config:
        nw.show_config()
    installed = {package.name.replace("_", "-"): package.version for package in metadata.distributions()}
    lines = [
        f"{cpu.get('brand_raw')} (family {cpu.get('family')}, model {cpu.get('model')})",
        *config.getvalue().splitlines(),
        ", ".join(f"{name} {installed[name]}" for name in PEER_PACKAGES if name in installed),
    ]
    return "\n".join(f"- {line}" for line in lines)


class Results:
    def __init__(self):
        self.cases, self.times, self.limits = {}, {}, []

    def add_race(self, case, contender, times, share_right):
        self.cases[case.name] = case
        label = contender if share_right == 1 else f"{contender} ({1 - share_right:.0%} wrong)"
        self.times.setdefault(case.name, {})[label] = times

    def add_limit(self, name, value, limit):
        if limit is None:
            self.limits.append([name, f"{value:.3g}", ""])
            return
        is_met = value <= limit if limit > 0 else value >= -limit
        bound = f"at most {limit:g}" if limit > 0 else f"at least {-limit:g}"
        self.limits.append([name, f"{value:.3g}", bound if is_met else f"MISSES {bound}"])

    def _peers(self, name):
        return {label: times for label, times in self.times.get(name, {}).items() if label not in ("nearwise", INEXACT)}

    def ours(self, case):
        return self.times.get(case.name, {}).get("nearwise")

    def is_far_behind(self, case, seconds):
        return any(seconds > max(FAR_BEHIND * times["both"], 0.5) for times in self._peers(case.name).values())

    def races(self):
        """Each case with our times, its fastest peer's name and time, and the two ratios."""
        for name, case in self.cases.items():
            ours, peers = self.times[name].get("nearwise"), self._peers(name)
            if ours and peers:
                fastest = min(peers, key=lambda label: peers[label]["query"])
                seconds, both = peers[fastest]["query"], min(times["both"] for times in peers.values())
                yield case, ours, fastest, seconds, seconds / ours["query"], both / ours["both"]

    def _fit_row(self, case, ours, peer, seconds, ratio):
        times = self.times[case.name]
        inertia = f"{ours['inertia'] / times[peer]['inertia'] - 1:+.2%}" if "inertia" in ours else ""
        if other := times.get(INEXACT):
            inertia += (
                f" ({INEXACT}, inexact: {duration(other['query'])}, {other['inertia'] / ours['inertia'] - 1:+.2%})"
            )
        return [case.name, duration(ours["query"]), f"{peer} {duration(seconds)}", verdict(ratio, case.target), inertia]

    def tables(self):
        rows, fits = [], []
        for case, ours, peer, seconds, ratio, with_build in self.races():
            if case.job in ("assign", *FITS):
                fits.append(self._fit_row(case, ours, peer, seconds, ratio))
                continue
            has_build, calls = (
                case.job in ("search", "radius", "self", "classify") and not case.one_at_a_time,
                200 if case.one_at_a_time else 1,
            )
            build = duration(max(ours["both"] - ours["query"], ours["build"])) if has_build else ""
            if case.target_of_build:
                builds = (
                    times["build"] for label, times in self._peers(case.name).items() if "quitefastmst" not in label
                )
                build = f"{duration(ours['build'])}, {verdict(min(builds) / ours['build'], case.target_of_build)}"
            rows.append(
                [
                    case.name,
                    build,
                    duration(ours["query"] / calls),
                    f"{peer} {duration(seconds / calls)}",
                    verdict(ratio, case.target),
                    verdict(with_build, case.target_with_build) if has_build else "",
                ]
            )
        header = ["case", "build", "call", "fastest peer", "ratio (target)", "with build"]
        parts = [
            machine(),
            rows and table(header, rows),
            fits and table(["k-means", "call", "fastest peer", "ratio (target)", "inertia over that peer's"], fits),
            self.limits and table(["what", "measured", "limit"], self.limits),
        ]
        return "\n\n".join(filter(None, parts))

    def update_docs(self):
        page = DOCS / "performance.md"
        between = r"(?s)(<!-- results -->\n).*(<!-- end of results -->)"
        text = re.sub(between, lambda found: f"{found[1]}{self.tables()}\n{found[2]}", page.read_text("utf-8"))
        page.write_text(text, "utf-8")
        self.draw_chart(DOCS / "performance.png")

    def draw_chart(self, path):
        from matplotlib.figure import Figure

        races = [race for race in self.races() if race[0].charted][::-1]
        figure = Figure((7.5, 1.2 + 0.45 * len(races)), dpi=110, layout="constrained")
        axes = figure.subplots()
        for shift, column, label, colour in [(0.2, 4, "query", "#1f5fa8"), (-0.2, 5, "build and query", "#9dbfe3")]:
            places, ratios = [i + shift for i in range(len(races))], [race[column] for race in races]
            axes.bar_label(axes.barh(places, ratios, 0.4, label=label, color=colour), fmt="%.1fx", padding=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(races)), [race[0].name.removesuffix(", float64, k=10") for race in races])
        axes.set(xlabel="times as fast as the fastest peer (the line)", title="Exact search for 10 neighbours")
        axes.margins(x=0.1)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="lower right")
        figure.savefig(path)
