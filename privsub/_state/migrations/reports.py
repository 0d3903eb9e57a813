"""Migrations of reports. Every figure and sentence that one saved stays as it was."""

from privsub._state.migrations.types import Migrations, State


def _from_format_1(state: State) -> State:
    """Format 1 made no checks but the mean, and had two measures, told apart by their chance."""

    def measured(record: State) -> State:
        return {**record, "measure": "balanced accuracy" if record["chance"] else "R squared"}

    def judged(record: State) -> State:
        outcome = "inconclusive" if record["leaked_before"] is False else "none found"
        if record["leaks"]:
            outcome = "leaks" if record["low"] > (record["label_leakage"] or 0) else "label only"
        summary = state["verdict"] if record["label"] == state["label"] else ""
        return measured(record) | {
            "at_most": record["high"],
            "outcome": outcome,
            "passed": None,
            "summary": summary,
        }

    old = state["tables"]
    tables = old | {
        "attacks": [measured(record) | {"train_rows": None} for record in old["attacks"]],
        "labels": [judged(record) for record in old["labels"]],
        "utility": [record | {"task": "y"} for record in old["utility"]],
        "measures": [],
    }
    certificate = state["certificate"] and {"unit": "row", **state["certificate"]}
    new = ("outcome", "passed", "max_leakage", "advice", "audited", "date", "privsub_version")
    return dict.fromkeys(new) | state | {"tables": tables, "certificate": certificate}


def _from_format_2(state: State) -> State:
    if "measures" not in state["tables"]:
        # Release 0.2 stamped a report of format 1 that it saved again, and left its tables alone.
        state = _from_format_1(state)

    def allows_release(record: State) -> bool:
        # Its limit ignored exposed rows, and y excused even a label that is read in every row.
        clean = record["outcome"] in ("label only", "none found") and record["privacy"] > 0.2
        return clean and record["passed"] is not False

    def titled(record: State) -> State:
        title = record["check"] + ("" if record["rows"] is None else f" ({record['rows']})")
        return record | {"title": title, "decides": record["check"] != "linkage of groups"}

    old = state["tables"]
    tables = old | {
        "labels": [x | {"allows_release": allows_release(x)} for x in old["labels"]],
        "measures": [titled(record) for record in old["measures"]],
        "pooling": [record | {"label_leakage": None} for record in old["pooling"]],
        "proxies": [],
    }
    source: State = {
        "files": [],
        "left_out": {},
        "fitted_on_rows": False if state["rows"]["fit"] else None,
    }
    return state | {"tables": tables, "source": source, "beyond_certificate": None}


MIGRATIONS: Migrations = {
    "PrivacyReport": {1: _from_format_1, 2: _from_format_2},
}
