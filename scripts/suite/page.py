"""The suite's report as a page."""

from collections.abc import Callable, Iterator

from suite.loads import LOADS
from suite.markup import colour, facts, heading, page, panels, paragraph, picture, table
from suite.plan import PUBLISHED_LATENCY_MS, Section
from suite.results import Report, Result

PERCENTILES = {"p50": "p50", "p99": "p99", "p999": "p99.9"}


def render(report: Report) -> str:
    return page("The classic Kafka benchmark", _parts(report))


def _parts(report: Report) -> Iterator[str]:
    yield paragraph(
        "The tests of Jay Kreps's 2014 benchmark. The published figures are for Kafka 0.8.1 on three "
        "machines with six cores, six disks and 1 Gb Ethernet each. Here each test ran once."
    )
    if not report.is_finished:
        yield paragraph("This run did not finish, so some results are missing.")
    if report.failures:
        yield heading("Failures") + facts(report.failures)
    for load in LOADS:
        yield heading(f"Records of 100 bytes, with {load}") + _rates(report, load)
    yield paragraph(
        "Kafka's tools fill their own core before a broker does, so with them the brokers' CPU says more "
        "than the rate. A ratio above 1 favours Penstock."
    )
    yield heading("Throughput by record size")
    yield _lines(report, "sizes", "bytes in a record", lambda result: result.test.record_bytes)
    yield heading("Throughput by stored data")
    yield _lines(report, "stored", "GB stored", _stored_gigabytes)
    yield heading("End-to-end latency") + _latency(report)
    yield paragraph("Kafka's tool rounds down to whole milliseconds.")
    yield heading("Settings") + facts(report.settings)
    yield heading("This machine") + facts(report.machine)


def _stored_gigabytes(result: Result) -> float:
    return result.step * result.test.records * result.test.record_bytes / 1e9


def _by_broker(report: Report, section: Section, load: str) -> dict[str, list[Result]]:
    found: dict[str, list[Result]] = {}
    for result in report.results:
        if (result.test.section, result.load) == (section, load):
            found.setdefault(result.broker, []).append(result)
    return found


def _rates(report: Report, load: str) -> str:
    brokers = _by_broker(report, "rates", load)
    ratio = ["Ratio"] if list(brokers) == ["Penstock", "Kafka"] else []
    rows = []
    for test in dict.fromkeys(result.test for results in brokers.values() for result in results):
        found = [next((each for each in results if each.test == test), None) for results in brokers.values()]
        rates = [result.records_per_second if result else None for result in found]
        costs = [result.cpu_ns_per_record if result else None for result in found]
        row = [test.title, _whole(test.published), *map(_whole, rates), *(_ratio(*rates) for _ in ratio)]
        rows.append([*row, *map(_whole, costs), *(_ratio(*costs[::-1]) for _ in ratio)])
    header = ["Test", "Published, records/s", *(f"{name}, records/s" for name in brokers), *ratio]
    return table([*header, *(f"{name}, CPU ns/record" for name in brokers), *ratio], rows)


def _whole(number: float | None) -> str:
    return "-" if number is None else f"{number:,.0f}"


def _ratio(above: float | None, below: float | None) -> str:
    return f"{above / below:.2f}" if above and below else "-"


def _lines(report: Report, section: Section, label: str, place: Callable[[Result], float]) -> str:
    figure, all_axes = panels(list(LOADS))
    for load, axes in zip(LOADS, all_axes, strict=True):
        axes.set(xlabel=label, ylabel="MB/s of values", xscale="log" if section == "sizes" else "linear")
        if section == "stored":
            axes.locator_params(axis="x", nbins=5)
        for broker, results in _by_broker(report, section, load).items():
            rates = [result.megabytes_per_second or 0 for result in results]
            axes.plot([place(result) for result in results], rates, "o-", label=broker, color=colour(broker))
    return picture(figure, f"Throughput against {label}")


def _latency(report: Report) -> str:
    figure, all_axes = panels(list(LOADS))
    for load, axes in zip(LOADS, all_axes, strict=True):
        measured = _by_broker(report, "latency", load)
        series = {broker: results[0].latency_ms or {} for broker, results in measured.items()}
        series["Published"] = PUBLISHED_LATENCY_MS
        width = 0.8 / len(series)
        for number, (broker, times) in enumerate(series.items()):
            places = [group - 0.4 + width * (number + 0.5) for group in range(len(PERCENTILES))]
            heights = [times[name] for name in PERCENTILES]
            axes.bar_label(axes.bar(places, heights, width, label=broker, color=colour(broker)), fmt="%.3g")
        axes.set_xticks(range(len(PERCENTILES)), list(PERCENTILES.values()))
        axes.set_ylabel("ms")
    return picture(figure, "Percentiles of the time from producer to consumer")
