"""The picture of a learning curve."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kbref.figures import Shown
from kbref.files import replacing

# Colour, line and marker: told apart in grey and with any colour vision.
STYLES = {"given": ("#666666", "--", "."), "data": ("#D55E00", "-", "s"), "revised": ("#0072B2", "-", "o")}


def save_plot(curve: dict[str, Any], title: str, path: Path) -> None:
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes, points = figure.subplots(), curve["points"]
    sizes = [point["rows"] for point in points]
    is_error, show = curve["shows"] == "error", Shown(curve["metric"])
    is_share = is_error or not show.is_cost
    sign = 1 if is_share else -1
    for name, (colour, line, marker) in STYLES.items():
        heights = [sign * point[name][curve["shows"]] for point in points]
        lows, highs = ([sign * point[name]["interval"][end] for point in points] for end in (0, 1))
        axes.plot(sizes, heights, color=colour, linestyle=line, marker=marker, label=curve["series"][name])
        axes.fill_between(sizes, lows, highs, color=colour, alpha=0.15, linewidth=0 if len(sizes) > 1 else 6)
    axes.set_xscale("log")
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.minorticks_off()
    if (is_error or show.is_cost) and axes.dataLim.ymin >= 0:
        axes.set_ylim(bottom=0)
    if is_share:
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.set_xlabel(f"training rows (bands: {curve['confidence']:.0%} intervals over {curve['repeats']} repeats)")
    axes.set_ylabel(f"{'error' if is_error else show.name} on held-out rows")
    axes.set_title(title, loc="left", parse_math=False)
    axes.grid(axis="y", color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(STYLES), frameon=False, fontsize="small")
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=150)
