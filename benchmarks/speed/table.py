"""The rows of the table. Every figure is a median."""

from collections.abc import Callable
from statistics import median

HEAD = "| Measure | Hutch | Compared with | Ratio to the fastest | Target |\n|---|---|---|---|---|"


def duration(seconds: float) -> str:
    if seconds >= 10:
        return f"{seconds:.1f} s"
    return f"{1000 * seconds:,.{2 if seconds < 0.001 else 1 if seconds < 0.1 else 0}f} ms"


def row(
    measure: str,
    ours: list[float],
    peers: dict[str, list[float]],
    target: float | None,
    unit: Callable[[float], str] = duration,
) -> None:
    ratio = median(ours) / min(map(median, peers.values()))
    beside = "; ".join(f"{name} {unit(median(values))}" for name, values in peers.items())
    met = f"{target}×, {'met' if ratio <= target else 'missed'}" if target else ""
    print(f"| {measure} | {unit(median(ours))} | {beside} | {ratio:.2f}× | {met} |", flush=True)


def limit_row(measure: str, ours: float, limit: float, unit: Callable[[float], str]) -> None:
    print(f"| {measure} | {unit(ours)} | | | {unit(limit)}, {'met' if ours <= limit else 'missed'} |", flush=True)
